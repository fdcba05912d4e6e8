#ifndef KILN_COMPILER_INTERPRETER_INTERPRETER_H_
#define KILN_COMPILER_INTERPRETER_INTERPRETER_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/graph/graph.h"
#include "compiler/graph/tensor.h"

namespace kiln {

struct Interpretation {
  std::vector<Tensor> results;  // of the graph's body
  // The shape of each output port's tensors, which differs for packed types.
  std::vector<std::vector<int64_t>> shapes;
};

// Runs a graph, given a value for each of its symbols. A failed Check is
// kInvalidArgument and names its node; a load out of range is kInternal.
absl::StatusOr<Interpretation> Interpret(const Graph& graph,
                                         absl::Span<const int64_t> symbols,
                                         absl::Span<const Tensor> arguments,
                                         uint64_t seed = 0);

// The outputs of a node that reads only constants, needs and defines no symbol
// and gives no strings. Nothing if it is not such a node, or if it fails.
std::optional<std::vector<Tensor>> Fold(const Node& node);
// The constant that a primitive makes, where that cannot fail.
Value Folded(Node::Primitive primitive, DType type, const Shape& shape);
// The results of a region that needs nothing from outside. Nothing if it fails,
// or would take more work than computing `budget` elements.
std::optional<std::vector<Tensor>> Fold(const Region& region, int64_t budget);

}  // namespace kiln

#endif  // KILN_COMPILER_INTERPRETER_INTERPRETER_H_
