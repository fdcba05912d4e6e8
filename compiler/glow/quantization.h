#ifndef KILN_COMPILER_GLOW_QUANTIZATION_H_
#define KILN_COMPILER_GLOW_QUANTIZATION_H_

#include "absl/status/status.h"
#include "compiler/glow/flags.h"
#include "compiler/graph/graph.h"

namespace kiln::glow {

// Runs the graph on the flags' datasets, and writes their profile.
absl::Status WriteProfile(Graph graph, const Flags& flags);

// Quantises the layers that the flags' profile covers, and warns of the others.
absl::Status ApplyProfile(Graph& graph, const Flags& flags);

}  // namespace kiln::glow

#endif  // KILN_COMPILER_GLOW_QUANTIZATION_H_
