#include "compiler/importer/ops/axes.h"

#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/sizes.h"

namespace kiln::importer {

absl::StatusOr<std::vector<Dim>> DistinctAxes(OpContext& op,
                                              absl::Span<const Dim> axes,
                                              int rank) {
  if (std::ssize(axes) > rank) {
    return Invalid(axes.size(), " axes are too many for rank ", rank);
  }
  std::vector<Dim> result;
  Expr distinct = Expr::Bool(true);
  for (const Dim given : axes) {
    KILN_ASSIGN_OR_RETURN(const Dim axis, op.Axis(given, rank));
    for (const Dim earlier : result) distinct = distinct & Ne(earlier, axis);
    result.push_back(axis);
  }
  KILN_RETURN_IF_ERROR(op.b.Require(distinct, "an axis is given twice"));
  return result;
}

absl::StatusOr<std::vector<Dim>> AxesOrFirst(OpContext& op, int input, int rank,
                                             int count) {
  KILN_ASSIGN_OR_RETURN(std::optional<std::vector<Dim>> axes,
                        op.DimsFrom("axes", input));
  if (!axes) {
    axes.emplace();
    for (int axis = 0; axis < count; ++axis) axes->emplace_back(axis);
  }
  return DistinctAxes(op, *axes, rank);
}

std::vector<Dim> Spread(GraphBuilder& b, absl::Span<const Dim> axes,
                        absl::Span<const Dim> values,
                        std::vector<Dim> defaults) {
  for (int axis = 0; axis < std::ssize(defaults); ++axis) {
    for (size_t k = 0; k < axes.size(); ++k) {
      defaults[axis] =
          Pick(b, IsEqual(axes[k], axis), values[k], defaults[axis]);
    }
  }
  return defaults;
}

Value Narrow(GraphBuilder& b, const Value& x, int axis, Dim start, Dim size) {
  if (size == x.dim(axis)) return x;
  return b.Map(x.dtype(), Replaced(x.shape(), axis, size), [&](const Index& i) {
    return x(Replaced(i, axis, i[axis] + start));
  });
}

Value TakeAt(GraphBuilder& b, const Value& x, int axis, Dim position) {
  const Shape shape = Join(Before(x.shape(), axis), From(x.shape(), axis + 1));
  return b.Map(x.dtype(), shape, [&](const Index& i) {
    return x(Join(Before(i, axis), position, From(i, axis)));
  });
}

Value MoveAxis(GraphBuilder& b, const Value& x, int from, int to) {
  if (from == to) return x;
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return b.Transpose(x, order);
}

absl::StatusOr<Value> Concatenate(OpContext& op, std::vector<Value> parts,
                                  int64_t given_axis) {
  const Value first = parts.front();
  KILN_ASSIGN_OR_RETURN(const int axis, op.Axis(given_axis, first.rank()));
  Shape common = first.shape();
  for (const Value& part : parts) {
    Expr fits = Expr::Bool(part.rank() == first.rank());
    for (int k = 0; k < first.rank() && k < part.rank(); ++k) {
      if (k == axis) continue;
      fits = fits & Eq(common[k], part.dim(k));
      common[k] = Simpler(common[k], part.dim(k));
    }
    if (fits == Expr::Bool(true)) continue;
    KILN_RETURN_IF_ERROR(op.b.Require(
        fits, absl::StrCat("cannot concatenate ", first.TypeString(), " with ",
                           part.TypeString(), " along axis ", axis)));
  }
  for (Value& part : parts) {
    const Shape shape = Replaced(common, axis, part.dim(axis));
    // Passes see through a Reshape cheaply only if one dimension is renamed.
    const int renamed =
        std::inner_product(shape.begin(), shape.end(), part.shape().begin(), 0,
                           std::plus(), std::not_equal_to());
    part = renamed <= 1 ? op.b.Reshape(part, shape)
                        : op.b.Map(part.dtype(), shape,
                                   [&](const Index& i) { return part(i); });
  }
  return op.b.Concat(parts, axis);
}

absl::StatusOr<std::vector<Value>> SplitBySizes(OpContext& op, const Value& x,
                                                int axis,
                                                absl::Span<const Dim> sizes) {
  Expr fits = Expr::Bool(true);
  Dim total = 0;
  for (const Dim size : sizes) {
    fits = fits & Ge(size, 0) & Le(size, x.dim(axis));
    total = total + size;
  }
  KILN_RETURN_IF_ERROR(
      op.b.Require(fits & Eq(total, x.dim(axis)),
                   absl::StrCat("cannot split axis ", axis, " of ",
                                x.TypeString(), " into ", ToString(sizes))));
  std::vector<Value> parts;
  Dim start = 0;
  for (const Dim size : sizes) {
    parts.push_back(Narrow(op.b, x, axis, start,
                           size.has_runtime_symbols() ? Max(size, 0) : size));
    start = start + size;
  }
  return parts;
}

}  // namespace kiln::importer
