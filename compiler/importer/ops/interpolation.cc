#include "compiler/importer/ops/interpolation.h"

#include <string>

#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/support/status.h"

namespace kiln::importer {

Expr Filter::Weight(const Expr& distance) const {
  const Expr d = Abs(distance);
  if (kind != Interpolation::kCubic) return Max(1 - d, 0);
  // Keys' cubic, factored so that it is exactly 0 at whole distances.
  const double a = cubic_coefficient;
  const Expr inner = (d - 1) * ((d * (a + 2) - 1) * d - 1);
  const Expr outer = (d - 1) * (d - 2) * (d - 2) * a;
  return Select(Ge(d, 2), Like(d, 0), Select(Le(d, 1), inner, outer));
}

absl::StatusOr<Interpolation> ReadInterpolation(const OpContext& op,
                                                Interpolation fallback) {
  if (!op.has_attribute("mode")) return fallback;
  const std::string mode = op.String("mode", "");
  if (mode == "nearest") return Interpolation::kNearest;
  if (mode == "linear" || mode == "bilinear") return Interpolation::kLinear;
  if (mode == "cubic" || mode == "bicubic") return Interpolation::kCubic;
  return Invalid("attribute mode cannot be \"", mode, "\"");
}

Expr Weighted(const Expr& weight, const Expr& value) {
  return Select(Eq(weight, 0), weight, weight * Cast(weight.dtype(), value));
}

Expr ClampIndex(const Expr& index, Dim extent) {
  return Max(Min(index, Expr(extent - 1)), 0);
}

}  // namespace kiln::importer
