#ifndef KILN_COMPILER_PASSES_COMPRESS_H_
#define KILN_COMPILER_PASSES_COMPRESS_H_

#include "compiler/graph/graph.h"
#include "compiler/passes/pipeline.h"

namespace kiln::passes {

// Stores the large f32 constants of products and lookups in a narrower format,
// behind the Maps that the importer writes for a quantised model. Unlike the
// other passes, it changes the results.
void CompressWeights(Graph& graph, WeightFormat format);

}  // namespace kiln::passes

#endif  // KILN_COMPILER_PASSES_COMPRESS_H_
