#ifndef KILN_COMPILER_GRAPH_TEXT_H_
#define KILN_COMPILER_GRAPH_TEXT_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"

namespace kiln {

// Values are numbered in order of appearance. The elements of large constants
// are left out.
std::string Print(const Graph& graph);
absl::StatusOr<Graph> ParseGraph(std::string_view text);

// Checks that values and symbols are defined before use and that types agree.
absl::Status Verify(const Graph& graph);

}  // namespace kiln

#endif  // KILN_COMPILER_GRAPH_TEXT_H_
