#ifndef KILN_COMPILER_GLOW_PROFILER_H_
#define KILN_COMPILER_GLOW_PROFILER_H_

#include <filesystem>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "compiler/glow/flags.h"
#include "compiler/graph/graph.h"
#include "compiler/importer/importer.h"

namespace kiln::glow {

// The files in a dataset's folder or list.
absl::StatusOr<std::vector<std::filesystem::path>> PathsOf(
    const Dataset& dataset);

// Runs the graph on the flags' datasets, and writes their profile.
absl::Status WriteProfile(Graph graph, const ModelFacts& facts,
                          const Flags& flags);

}  // namespace kiln::glow

#endif  // KILN_COMPILER_GLOW_PROFILER_H_
