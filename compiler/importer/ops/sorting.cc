#include "compiler/importer/ops/sorting.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/ops/operators.h"
#include "compiler/importer/ops/scalars.h"
#include "compiler/support/status.h"

namespace kiln::importer {
namespace {

DType KeyType(DType type) {
  return ByteSize(type) == 8 ? DType::kI64 : DType::kI32;
}

std::vector<Dim> Without(const std::vector<Dim>& dims, int axis) {
  return Join(Before(dims, axis), From(dims, axis + 1));
}

std::vector<Dim> Inserted(const std::vector<Dim>& dims, int axis, Dim dim) {
  return Join(Before(dims, axis), dim, From(dims, axis));
}

// Picks `count` elements along an axis; `position` takes the result's index.
Value Take(GraphBuilder& b, const Value& x, int axis, Dim count,
           GraphBuilder::IndexFn position) {
  return b.Map(x.dtype(), Replaced(x.shape(), axis, count),
               [&](const Index& i) {
                 std::vector<Expr> index(i.begin(), i.end());
                 index[axis] = position(i);
                 return Load(x, index);
               });
}

absl::Status LowerTopK(OpContext& op) {
  const Value x = op.input(0);
  KILN_ASSIGN_OR_RETURN(const int axis, op.Axis(op.Int("axis", -1), x.rank()));
  const Dim length = x.dim(axis);
  Dim asked = op.Int("k", 0);
  if (op.has_input(1)) {
    KILN_ASSIGN_OR_RETURN(asked, OnlyDim(op, op.input(1), "K"));
  }
  KILN_RETURN_IF_ERROR(op.b.Require(Ge(asked, 0) & Le(asked, length),
                                    absl::StrCat("k must be from 0 to ", length,
                                                 ", the size of axis ", axis)));
  const Dim k = Max(asked, 0);
  const Value positions =
      ExtremePositions(op.b, x, axis, k, op.Int("largest", 1) != 0);
  const auto position = [&](const Index& i) {
    return positions(Join(Without(i, axis), i[axis]));
  };
  const Value values = Take(op.b, x, axis, k, position);
  KILN_RETURN_IF_ERROR(op.SetOutput(0, values));
  return op.SetOutput(1, op.b.Map(DType::kI64, values.shape(), position));
}

absl::Status LowerUnique(OpContext& op) {
  Value x = op.input(0);
  if (!op.has_attribute("axis")) x = op.b.Reshape(x, {x.size()});
  KILN_ASSIGN_OR_RETURN(const int axis, op.Axis(op.Int("axis", 0), x.rank()));
  const bool strings = x.dtype() == DType::kString;
  const Dim count = x.dim(axis);
  const Shape slice = Without(x.shape(), axis);
  const Value rows = op.b.Map(strings ? x.dtype() : DType::kI64,
                              Join(count, slice), [&](const Index& i) {
                                const Expr element =
                                    x(Inserted(From(i, 1), axis, i[0]));
                                return strings ? element : OrderKey(element);
                              });
  const auto list = [](Dim size) { return Value(DType::kI64, {size}); };
  const std::vector<Value> found = op.b.Call(
      "unique", {rows},
      {count, Product(slice), strings ? 1 : 0, op.Int("sorted", 1)},
      {list(1), list(count), list(count), list(count), list(2 * count)});
  const Dim distinct = op.b.ToDim(found[0](0), 0, count.upper());
  const auto front = [&](const Value& all) {
    return op.b.Map(DType::kI64, {distinct},
                    [&](const Index& i) { return all(i); });
  };
  KILN_RETURN_IF_ERROR(op.SetOutput(1, front(found[1])));
  KILN_RETURN_IF_ERROR(op.SetOutput(2, found[2]));
  KILN_RETURN_IF_ERROR(op.SetOutput(3, front(found[3])));
  return op.SetOutput(0, Take(op.b, x, axis, distinct, [&](const Index& i) {
                        return found[1](i[axis]);
                      }));
}

}  // namespace

Expr OrderKey(const Expr& x) {
  const DType key = KeyType(x.dtype());
  if (IsFloat(x.dtype())) {
    const Expr highest(Scalar::Highest(key));
    const Expr bits = Bitcast(key, Widen(x));
    return Select(IsNan(x), highest,
                  Select(Lt(bits, 0), -(bits & highest), bits));
  }
  if (IsSignedInteger(x.dtype()) || ByteSize(x.dtype()) < ByteSize(key)) {
    return Cast(key, x);
  }
  return Cast(key, x) ^ Expr(Scalar::Lowest(key));
}

Value ExtremePositions(GraphBuilder& b, const Value& x, int axis, Dim k,
                       bool largest) {
  const Shape rows = Without(x.shape(), axis);
  const Value keys =
      b.Map(KeyType(x.dtype()), Join(rows, x.dim(axis)), [&](const Index& i) {
        const Expr key = OrderKey(x(Inserted(Before(i, -1), axis, i.back())));
        return largest ? Not(key) : key;
      });
  return b.Call(
      "least_keys", {keys},
      {Product(rows), x.dim(axis), k, ByteSize(keys.dtype())},
      {Value(DType::kI64, Join(rows, k)), Value(DType::kI64, {4 * k, 2})})[0];
}

absl::Span<const Operator> SortingOperators() {
  static constexpr Operator kOperators[] = {
      {"TopK", LowerTopK},
      {"Unique", LowerUnique},
  };
  return kOperators;
}

}  // namespace kiln::importer
