#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/ops/cast.h"
#include "compiler/importer/ops/interpolation.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/ops/operators.h"
#include "compiler/importer/ops/resize_geometry.h"
#include "compiler/support/status.h"

namespace kiln::importer {
namespace {

using Axes = absl::Span<const ResizedAxis>;

enum class Rounding : uint8_t {
  kHalfDown,
  kHalfUp,
  kFloor,
  kCeil,
  kByScale,  // before opset 11: down when enlarging, and up when shrinking
};

// Whether each element is simply repeated `factor` times.
bool Repeats(const ResizedAxis& axis, Rounding rounding) {
  if (!axis.factor) return false;
  if (axis.coordinates <= Coordinates::kPytorchHalfPixel) {
    return rounding <= Rounding::kHalfUp;
  }
  const bool floors = rounding == Rounding::kFloor ||
                      rounding == Rounding::kByScale ||
                      (rounding == Rounding::kHalfDown && axis.factor == 2);
  return axis.coordinates == Coordinates::kAsymmetric && floors;
}

Expr NearestIndex(const ResizedAxis& axis, Rounding rounding, Dim out) {
  Expr x = axis.Source(out);
  // A scale such as 0.6 is itself rounded, which must not move a whole result.
  if (axis.scale_is_f32) x = Cast(DType::kF32, x);
  const Expr rounded[] = {Ceil(x - 0.5), Floor(x + 0.5), Floor(x), Ceil(x),
                          Select(Lt(axis.scale(), 1), Ceil(x), Floor(x))};
  return ClampIndex(Cast(DType::kI64, rounded[static_cast<int>(rounding)]),
                    axis.input);
}

absl::StatusOr<Value> Nearest(OpContext& op, const Value& x, Axes axes) {
  Rounding rounding = Rounding::kByScale;
  if (op.opset() >= 11 && op.op_type() == "Resize") {
    KILN_ASSIGN_OR_RETURN(
        rounding, Choice<Rounding>(op, "nearest_mode",
                                   {"round_prefer_floor", "round_prefer_ceil",
                                    "floor", "ceil"}));
  }
  Shape shape = x.shape();
  std::vector<Value> tables(x.rank());
  for (const ResizedAxis& axis : axes) {
    shape[axis.axis] = axis.output;
    if (Repeats(axis, rounding)) continue;
    tables[axis.axis] = op.b.Map(
        DType::kI64, {axis.output},
        [&](const Index& i) { return NearestIndex(axis, rounding, i[0]); });
  }
  return op.b.Map(x.dtype(), shape, [&](const Index& i) {
    std::vector<Expr> index(i.begin(), i.end());
    for (const ResizedAxis& axis : axes) {
      const Value& table = tables[axis.axis];
      const Dim out = i[axis.axis];
      index[axis.axis] =
          table ? table(out) : Expr(FloorDiv(out, axis.factor.value_or(1)));
    }
    return x(index);
  });
}

// For each tap and each element of the output along an axis.
struct Taps {
  Value indices;
  Value weights;
};

Taps MakeTaps(OpContext& op, DType dtype, const ResizedAxis& axis,
              const Filter& filter) {
  const bool antialias = op.Int("antialias", 0) != 0;
  const bool exclude_outside = op.Int("exclude_outside", 0) != 0;
  // To shrink without aliasing, the filter is stretched over more taps.
  Expr squeeze = Expr::Float(DType::kF64, 1);
  Dim reach = filter.radius();
  if (antialias) {
    squeeze = Min(axis.scale(), 1);
    const Expr stretched = Cast(DType::kI64, Ceil(filter.radius() / squeeze));
    const Dim limit = (axis.input + 1) * 2 * reach;
    reach = op.b.ToDim(Max(Min(stretched, Expr(limit)), 1), 1);
  }
  const Shape shape = {reach * 2, axis.output};
  const auto place = [&](const Index& i) {
    return Floor(axis.Source(i[1])) + Cast(DType::kF64, i[0] + 1 - reach);
  };
  const Value indices = op.b.Map(DType::kI64, shape, [&](const Index& i) {
    return ClampIndex(Cast(DType::kI64, place(i)), axis.input);
  });
  const Value weights = op.b.Map(dtype, shape, [&](const Index& i) {
    const Expr weight = filter.Weight((place(i) - axis.Source(i[1])) * squeeze);
    if (!exclude_outside) return weight;
    return Select(InRange(Cast(DType::kI64, place(i)), axis.input), weight,
                  Like(weight, 0));
  });
  if (!antialias && !exclude_outside) return {indices, weights};

  const Value total = op.b.Reduce(
      dtype, {axis.output}, {shape[0]}, Combiner::kSum,
      [&](const Index& i, const Index& r) { return weights(r[0], i[0]); });
  return {indices, op.b.Map(dtype, shape, [&](const Index& i) {
            return Select(Eq(total(i[1]), 0), weights(i),
                          weights(i) / total(i[1]));
          })};
}

Value InterpolateAxis(GraphBuilder& b, const Value& x, const ResizedAxis& axis,
                      const Taps& taps) {
  const DType dtype = taps.weights.dtype();
  const Shape shape = Replaced(x.shape(), axis.axis, axis.output);
  const auto term = [&](const Index& i, Dim tap) {
    std::vector<Expr> index(i.begin(), i.end());
    index[axis.axis] = taps.indices(tap, i[axis.axis]);
    return Weighted(taps.weights(tap, i[axis.axis]), x(index));
  };
  constexpr int64_t kMostUnrolled = 4;
  const Dim count = taps.weights.dim(0);
  if (!count.is_constant() || count.constant() > kMostUnrolled) {
    return b.Reduce(
        dtype, shape, {count}, Combiner::kSum,
        [&](const Index& i, const Index& r) { return term(i, r[0]); });
  }
  return b.Map(dtype, shape, [&](const Index& i) {
    Expr sum = term(i, 0);
    for (int tap = 1; tap < count.constant(); ++tap) sum = sum + term(i, tap);
    return sum;
  });
}

absl::StatusOr<Value> Interpolate(OpContext& op, const Value& x, Axes axes,
                                  Interpolation kind) {
  if (!IsFloat(x.dtype()) && !IsInteger(x.dtype())) {
    return Invalid("cannot interpolate ", x.TypeString());
  }
  const DType real =
      ByteSize(x.dtype()) <= 2 ? DType::kF32 : RealType(x.dtype());
  const Filter filter = {kind, op.Float("cubic_coeff_a", -0.75)};
  Value y = x;
  for (const ResizedAxis& axis : axes) {
    y = InterpolateAxis(op.b, y, axis, MakeTaps(op, real, axis, filter));
  }
  if (IsFloat(x.dtype()) || y == x) return op.b.Cast(x.dtype(), y);
  return MapElements(op.b, x.dtype(), y, [&](const Expr& element) {
    return SaturatingCast(x.dtype(), Round(element));
  });
}

// Fills what a crop takes from outside the input.
Value Extrapolate(OpContext& op, const Value& y, Axes axes) {
  std::vector<Value> outside;
  for (const ResizedAxis& axis : axes) {
    outside.push_back(
        op.b.Map(DType::kBool, {axis.output}, [&](const Index& i) {
          const Expr source = axis.Source(i[0]);
          return Lt(source, 0) | Gt(source, Cast(DType::kF64, axis.input - 1));
        }));
  }
  const Expr fill =
      y.dtype() == DType::kString
          ? ZeroElement(op.b, y.dtype())
          : Expr::Float(y.dtype(), op.Float("extrapolation_value", 0));
  return op.b.Map(y.dtype(), y.shape(), [&](const Index& i) {
    Expr any = Expr::Bool(false);
    for (size_t k = 0; k < axes.size(); ++k) {
      any = any | outside[k](i[axes[k].axis]);
    }
    return Select(any, fill, y(i));
  });
}

absl::Status LowerResize(OpContext& op) {
  const Value x = op.input(0);
  KILN_ASSIGN_OR_RETURN(const Interpolation kind,
                        ReadInterpolation(op, Interpolation::kNearest));
  KILN_ASSIGN_OR_RETURN(const auto axes, ReadResizedAxes(op));
  if (axes.empty()) return op.SetOutput(0, x);
  KILN_ASSIGN_OR_RETURN(const Value y, kind == Interpolation::kNearest
                                           ? Nearest(op, x, axes)
                                           : Interpolate(op, x, axes, kind));
  const bool crops = axes[0].coordinates == Coordinates::kCropAndResize;
  return op.SetOutput(0, crops ? Extrapolate(op, y, axes) : y);
}

}  // namespace

absl::Span<const Operator> ResizeOperators() {
  static constexpr Operator kOperators[] = {
      {"Resize", LowerResize},
      {"Upsample", LowerResize},
  };
  return kOperators;
}

}  // namespace kiln::importer
