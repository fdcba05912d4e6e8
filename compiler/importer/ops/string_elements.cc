#include "compiler/importer/ops/string_elements.h"

#include <string>
#include <string_view>
#include <vector>

#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "runtime/ops/table.h"

namespace kiln::importer {
namespace {

int NumberKind(DType type) {
  if (type == DType::kF64) return KILN_NUMBER_DOUBLE;
  if (IsFloat(type)) return KILN_NUMBER_FLOAT;
  return IsSignedInteger(type) ? KILN_NUMBER_SIGNED : KILN_NUMBER_UNSIGNED;
}

DType Widest(DType type) {
  return IsFloat(type) ? DType::kF64 : IntegerType(64, IsSignedInteger(type));
}

}  // namespace

absl::StatusOr<Value> ParseNumbers(GraphBuilder& b, const Value& strings,
                                   DType to) {
  if (to == DType::kBool) to = DType::kF64;
  const std::vector<Value> parsed =
      b.Call("parse_numbers", {strings}, {strings.size(), NumberKind(to)},
             {Value(Widest(to), strings.shape()), Value(DType::kBool, {})});
  KILN_RETURN_IF_ERROR(b.Require(parsed[1](Index{}),
                                 "a string is not a number, or does not fit"));
  return parsed[0];
}

Value FormatNumbers(GraphBuilder& b, const Value& numbers) {
  return b.Call("format_numbers", {b.Cast(Widest(numbers.dtype()), numbers)},
                {numbers.size(), NumberKind(numbers.dtype())},
                {Value(DType::kString, numbers.shape())})[0];
}

absl::Status CombineStrings(OpContext& op, const std::string& function,
                            DType result) {
  std::vector<Value> inputs = op.inputs();
  KILN_ASSIGN_OR_RETURN(const Shape shape, op.BroadcastShapes(inputs));
  for (Value& x : inputs) {
    x = op.b.Map(DType::kString, shape,
                 [&](const Index& i) { return LoadBroadcast(x, i, shape); });
  }
  return op.SetOutput(0, op.b.Call(function, inputs, {Product(shape)},
                                   {Value(result, shape)})[0]);
}

Expr StringConstant(GraphBuilder& b, std::string_view text) {
  Tensor scalar(DType::kString, {});
  scalar.SetString(0, text);
  return b.Constant(scalar)(Index{});
}

Value TextBytes(GraphBuilder& b, std::string_view text) {
  Tensor bytes(DType::kU8, {std::ssize(text) + 1});
  text.copy(reinterpret_cast<char*>(bytes.mutable_data()), text.size());
  return b.Constant(bytes);
}

}  // namespace kiln::importer
