#ifndef KILN_COMPILER_GLOW_PROFILER_H_
#define KILN_COMPILER_GLOW_PROFILER_H_

#include "absl/status/status.h"
#include "compiler/glow/flags.h"
#include "compiler/graph/graph.h"
#include "compiler/importer/importer.h"

namespace kiln::glow {

// Runs the graph on the flags' datasets, and writes their profile.
absl::Status WriteProfile(Graph graph, const ModelFacts& facts,
                          const Flags& flags);

}  // namespace kiln::glow

#endif  // KILN_COMPILER_GLOW_PROFILER_H_
