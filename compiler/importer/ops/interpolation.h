#ifndef KILN_COMPILER_IMPORTER_OPS_INTERPOLATION_H_
#define KILN_COMPILER_IMPORTER_OPS_INTERPOLATION_H_

#include <cstdint>

#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/support/status.h"

namespace kiln::importer {

enum class Interpolation : uint8_t { kNearest, kLinear, kCubic };

// A kernel that weighs the elements around a fractional position.
struct Filter {
  Interpolation kind;
  double cubic_coefficient = -0.75;

  // How far the kernel reaches on each side.
  int radius() const { return kind == Interpolation::kCubic ? 2 : 1; }
  Expr Weight(const Expr& distance) const;
};

// The node's `mode`, under any of the names that opsets have given it.
absl::StatusOr<Interpolation> ReadInterpolation(const OpContext& op,
                                                Interpolation fallback);

// weight * value, where a weight of 0 hides even an infinity or a NaN.
Expr Weighted(const Expr& weight, const Expr& value);
// The nearest index to an i64 that is in [0, extent).
Expr ClampIndex(const Expr& index, Dim extent);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_INTERPOLATION_H_
