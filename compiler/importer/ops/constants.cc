// Operators that make a tensor from attributes, shapes or a few scalars.

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/importer/node_view.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/ops/operators.h"
#include "compiler/importer/packing.h"
#include "compiler/importer/sizes.h"

namespace kiln::importer {
namespace {

Tensor ToTensor(const Attribute& attribute) {
  const size_t count = attribute.ints.size() + attribute.floats.size() +
                       attribute.strings.size();
  std::vector<int64_t> shape;
  if (attribute.kind.ends_with('S')) shape = {static_cast<int64_t>(count)};
  if (attribute.kind.starts_with("INT")) {
    return Tensor::FromInts(DType::kI64, shape, attribute.ints);
  }
  if (attribute.kind.starts_with("FLOAT")) {
    return Tensor::FromDoubles(DType::kF32, shape, attribute.floats);
  }
  Tensor tensor(DType::kString, shape);
  for (int64_t k = 0; k < tensor.size(); ++k) {
    tensor.SetString(k, attribute.strings[k]);
  }
  return tensor;
}

absl::Status Constant(OpContext& op) {
  std::vector<const Attribute*> values;
  for (const auto& [name, attribute] : op.node().attributes()) {
    if (!name.starts_with('_')) values.push_back(attribute);
  }
  if (values.size() != 1)
    return Invalid("it needs exactly one value attribute");
  if (!values[0]->tensor) {
    return op.SetOutput(0, op.b.Constant(ToTensor(*values[0])));
  }
  KILN_ASSIGN_OR_RETURN(const Value value, Unpack(op.b, *values[0]->tensor));
  return op.SetOutput(0, value);
}

absl::Status ConstantOfShape(OpContext& op) {
  Tensor value(DType::kF32, {});
  if (op.has_attribute("value")) {
    KILN_ASSIGN_OR_RETURN(value, op.TensorAttribute("value"));
  }
  if (value.size() != 1 || value.dtype() == DType::kString) {
    return Invalid("its value must be one number");
  }
  KILN_ASSIGN_OR_RETURN(Shape shape, op.Dims(op.input(0)));
  KILN_ASSIGN_OR_RETURN(shape, ValidShape(op.b, shape));
  return op.SetOutput(0, op.b.Fill(shape, Expr(value.Get(0))));
}

absl::Status ShapeOf(OpContext& op) {
  const Shape shape = op.input(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto bound = [&](int64_t at) {
    return static_cast<int>(
        std::clamp<int64_t>(at < 0 ? at + rank : at, 0, rank));
  };
  const int start = bound(op.Int("start", 0));
  const int end = std::max(start, bound(op.Int("end", rank)));
  return op.SetOutput(0, op.b.Vector(Between(shape, start, end)));
}

absl::Status Size(OpContext& op) {
  return op.SetOutput(0, op.b.Fill({}, op.input(0).size()));
}

absl::Status EyeLike(OpContext& op) {
  const Value x = op.input(0);
  KILN_RETURN_IF_ERROR(op.RequireRank(x, 2));
  KILN_ASSIGN_OR_RETURN(const DType dtype, op.Type("dtype", x.dtype()));
  if (dtype == DType::kString) return Invalid("its dtype cannot be string");
  const Dim offset = Tame(op.Int("k", 0));
  return op.SetOutput(0, op.b.Map(dtype, x.shape(), [&](const Index& i) {
    return Eq(i[0] + offset, i[1]);
  }));
}

// The number of elements, which may come out negative. Where the operands are
// shape arithmetic it is too, whatever their type.
absl::StatusOr<Dim> RangeLength(OpContext& op,
                                const std::array<Expr, 3>& operands) {
  const auto& [start, limit, delta] = operands;
  std::vector<Dim> dims;
  for (const Expr& operand : operands) {
    KILN_ASSIGN_OR_RETURN(const std::optional<Dim> dim,
                          AsShapeArithmetic(op.b, operand));
    if (dim) dims.push_back(*dim);
  }
  if (dims.size() == operands.size())
    return CeilDiv(dims[1] - dims[0], dims[2]);
  if (IsFloat(start.dtype())) {
    return op.b.ToDim(Cast(DType::kI64, Ceil((limit - start) / delta)));
  }
  // The distance is taken without sign, in which it cannot wrap.
  const auto wide = [](const Expr& x) {
    return Cast(DType::kU64, Cast(DType::kI64, x));
  };
  const Expr up = Gt(delta, 0);
  const Expr distance = wide(Max(start, limit)) - wide(Min(start, limit));
  const Expr steps = (distance - 1) / Select(up, wide(delta), 0 - wide(delta));
  const Expr length = Cast(DType::kI64, Min(steps, 2 * kMaxElements) + 1);
  return op.b.ToDim(
      Select(Select(up, Lt(start, limit), Gt(start, limit)), length, Dim(0)), 0,
      2 * kMaxElements + 1);
}

absl::Status Range(OpContext& op) {
  std::array<Expr, 3> operands;
  for (int k = 0; k < std::ssize(operands); ++k) {
    KILN_ASSIGN_OR_RETURN(operands[k],
                          OnlyElement(op, op.input(k), "each input"));
  }
  const Expr& start = operands[0];
  const Expr& delta = operands[2];
  KILN_RETURN_IF_ERROR(op.b.Require(Ne(delta, 0), "delta must not be 0"));
  KILN_ASSIGN_OR_RETURN(const Dim length, RangeLength(op, operands));
  KILN_ASSIGN_OR_RETURN(const Shape shape, ValidShape(op.b, {Max(length, 0)}));
  return op.SetOutput(0, op.b.Map(start.dtype(), shape, [&](const Index& i) {
    return start + Cast(ComputeType(start.dtype()), i[0]) * delta;
  }));
}

constexpr Operator kOperators[] = {
    {"Constant", Constant}, {"ConstantOfShape", ConstantOfShape},
    {"EyeLike", EyeLike},   {"Range", Range},
    {"Shape", ShapeOf},     {"Size", Size},
};

}  // namespace

absl::Span<const Operator> ConstantOperators() { return kOperators; }

}  // namespace kiln::importer
