#ifndef KILN_COMPILER_GLOW_PROFILE_NAMES_H_
#define KILN_COMPILER_GLOW_PROFILE_NAMES_H_

#include "compiler/graph/graph.h"
#include "compiler/importer/importer.h"
#include "compiler/quantize/ranges.h"

namespace kiln::glow {

// Renames the entries of a profile that Glow wrote after the ONNX nodes of an
// imported graph. Glow makes several nodes of one, as NAME, NAME__1 and so on,
// and keeps those that its optimiser leaves.
quantize::Profile ByOnnxNames(const quantize::Profile& profile,
                              const Graph& graph, const ModelFacts& facts);

}  // namespace kiln::glow

#endif  // KILN_COMPILER_GLOW_PROFILE_NAMES_H_
