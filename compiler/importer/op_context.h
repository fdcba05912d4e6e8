#ifndef KILN_COMPILER_IMPORTER_OP_CONTEXT_H_
#define KILN_COMPILER_IMPORTER_OP_CONTEXT_H_

// What an operator's lowering sees. Nothing here depends on protobuf.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "compiler/builder/builder.h"
#include "compiler/graph/expr.h"
#include "compiler/support/status.h"

namespace kiln::importer {

class NodeView;

// One ONNX node being written in primitives. Before a lowering runs, the node
// has been checked against ONNX's schema, if it has one: the number and types
// of its inputs, and its attributes' types. Ranks and values have not. A
// lowering's error gets the file and the node put in front of it.
class OpContext {
 public:
  OpContext(GraphBuilder& builder, NodeView& node) : b(builder), node_(node) {}

  GraphBuilder& b;  // NOLINT(misc-non-private-member-variables-in-classes)

  std::string_view op_type() const;
  int opset() const;  // the model's, for this node's domain

  int input_count() const;
  int output_count() const;
  bool has_input(int i) const;   // false past the end and for an empty name
  bool has_output(int i) const;  // likewise
  Value input(int i) const;      // null unless has_input(i)
  std::vector<Value> inputs() const;
  // Ignored unless has_output(i). Always OK, so that a lowering can return it.
  absl::Status SetOutput(int i, const Value& value);

  bool has_attribute(std::string_view name) const;
  int64_t Int(std::string_view name, int64_t fallback) const;
  double Float(std::string_view name, double fallback) const;
  std::string String(std::string_view name, std::string_view fallback) const;
  // Empty when absent.
  std::vector<int64_t> Ints(std::string_view name) const;
  std::vector<double> Floats(std::string_view name) const;
  std::vector<std::string> Strings(std::string_view name) const;
  absl::StatusOr<Tensor> TensorAttribute(std::string_view name) const;
  // An attribute that holds one of ONNX's element type numbers.
  absl::StatusOr<DType> Type(std::string_view name, DType fallback) const;

  // The elements of an integer tensor of constant size, known now or read at
  // run time.
  absl::StatusOr<std::vector<Dim>> Dims(const Value& value);
  // For what is an attribute in old opsets and an input in new ones: whichever
  // the node has, or nothing.
  absl::StatusOr<std::optional<std::vector<Dim>>> DimsFrom(
      std::string_view attribute, int input);
  // An axis in [-rank, rank) as one in [0, rank).
  absl::StatusOr<int> Axis(int64_t axis, int rank);
  absl::StatusOr<Dim> Axis(Dim axis, int rank);  // checked at run time
  // NumPy's broadcast of the values' shapes.
  absl::StatusOr<Shape> BroadcastShapes(absl::Span<const Value> values);
  absl::StatusOr<Shape> BroadcastShapes(const Shape& a, const Shape& b);
  // Requires that `value` broadcasts to `shape` in one direction.
  absl::Status RequireBroadcastsTo(const Value& value, const Shape& shape);
  absl::Status RequireRank(const Value& value, int rank) const;
  absl::Status RequireEqual(Dim a, Dim b, std::string_view what);

  // Subgraphs, and inputs and outputs that are not tensors.
  NodeView& node() const { return node_; }

 private:
  NodeView& node_;
};

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

using Lowering = absl::Status (*)(OpContext& op);

// A row of the operator table, which also generates docs/operators.md. An
// operator without a row is imported through its ONNX function body.
struct Operator {
  std::string_view name;
  Lowering lower;
  std::string_view limits = "";  // what valid uses it refuses, if any
  std::string_view domain = "";  // empty for ai.onnx
  // Whether inputs may be sequences, optionals or maps.
  bool takes_containers = false;
};

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OP_CONTEXT_H_
