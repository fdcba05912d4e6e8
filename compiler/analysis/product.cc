#include "compiler/analysis/product.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "compiler/analysis/access.h"

namespace kiln {

std::optional<ProductForm> MatchProduct(const Node& node) {
  const Reduce* reduce = node.As<Reduce>();
  if (reduce == nullptr || reduce->combiner != Combiner::kSum ||
      reduce->body.op() != Op::kMul || node.output().rank() == 0 ||
      (reduce->schedule != Reduce::Schedule::kLoops &&
       reduce->schedule != Reduce::Schedule::kProduct)) {
    return std::nullopt;
  }
  Index axes = Axes(node.output().shape());
  ProductForm form{
      .left = reduce->body.operand(0),
      .right = reduce->body.operand(1),
      .column = axes.back(),
      .depth = ProperAxes(Axes(reduce->extents, node.output().rank()))};
  if (Uses(form.left, form.column)) std::swap(form.left, form.right);
  if (Uses(form.left, form.column) || !Uses(form.right, form.column) ||
      !form.left.has_loads() || !form.right.has_loads() ||
      !UsesAny(form.left, form.depth) || !UsesAny(form.right, form.depth)) {
    return std::nullopt;
  }
  axes.pop_back();
  for (Dim axis : ProperAxes(axes)) {
    (Uses(form.right, axis) ? form.batch : form.rows).push_back(axis);
  }
  return form;
}

bool HasLoneRow(const ProductForm& form) {
  return Evaluate(Product(Extents(form.rows)), [](Dim) { return 1; }) <= 1;
}

Padded SplitPadding(const Expr& operand) {
  if (operand.op() == Op::kCast) {
    Padded inner = SplitPadding(operand.operand(0));
    inner.inside = Cast(operand.dtype(), inner.inside);
    return inner;
  }
  if (operand.op() != Op::kGuard || !IsZero(operand.operand(2)) ||
      operand.operand(0).has_loads()) {
    return {.inside = operand};
  }
  Padded inner = SplitPadding(operand.operand(1));
  inner.condition = inner.condition ? operand.operand(0) & inner.condition
                                    : operand.operand(0);
  return inner;
}

std::optional<OffsetByte> MatchOffsetByte(const Expr& expr) {
  const auto widens_byte = [](const Expr& e) {
    return e.op() == Op::kCast && (e.operand(0).dtype() == DType::kI8 ||
                                   e.operand(0).dtype() == DType::kU8);
  };
  if (expr.dtype() != DType::kI32) return std::nullopt;
  if (widens_byte(expr)) return OffsetByte{expr.operand(0), Like(expr, 0)};
  if (expr.op() != Op::kSub || !widens_byte(expr.operand(0)))
    return std::nullopt;
  const Expr& zero = expr.operand(1);
  const std::optional<Scalar> known = zero.AsConstant();
  if (known ? known->ToInt() < INT8_MIN || known->ToInt() > UINT8_MAX
            : !widens_byte(zero)) {
    return std::nullopt;
  }
  return OffsetByte{expr.operand(0).operand(0), zero};
}

Expr NibbleAt(const Expr& word, Dim step) {
  return (word >> Cast(DType::kI32, Mod(step, kNibblesPerWord) * 4)) & 15;
}

int TileRows(const Target& target, int vectors) {
  // Each row may need its own address register.
  constexpr int kMostRows = 8;
  return std::clamp(target.tile_rows * target.tile_vectors / vectors, 1,
                    kMostRows);
}

}  // namespace kiln
