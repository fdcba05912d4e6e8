#ifndef KILN_COMPILER_PIPELINE_STATE_H_
#define KILN_COMPILER_PIPELINE_STATE_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/graph/graph.h"
#include "compiler/pipeline/compile.h"

namespace kiln {

// For each of the graph's results, the argument that it is paired with. The
// graph's caches are reordered.
absl::StatusOr<std::vector<std::optional<int>>> PairState(
    Graph& graph, absl::Span<const StatePair> pairs);

}  // namespace kiln

#endif  // KILN_COMPILER_PIPELINE_STATE_H_
