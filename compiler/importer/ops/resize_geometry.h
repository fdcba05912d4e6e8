#ifndef KILN_COMPILER_IMPORTER_OPS_RESIZE_GEOMETRY_H_
#define KILN_COMPILER_IMPORTER_OPS_RESIZE_GEOMETRY_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/support/status.h"

namespace kiln::importer {

enum class Coordinates : uint8_t {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kCropAndResize,
  kTfHalfPixel,
};

// How one axis of Resize's output lies over its input. Expressions are f64.
struct ResizedAxis {
  int axis = 0;
  Coordinates coordinates = Coordinates::kHalfPixel;
  Dim input;
  Dim output;
  // The scale, as a fraction so that whole quotients come out exactly.
  Expr numerator;
  Expr denominator;
  bool scale_is_f32 = false;  // whether the model gave it, and not a size
  // The scale, if it is known to be a whole number.
  std::optional<int64_t> factor;
  Expr crop_begin;
  Expr crop_end;

  Expr scale() const { return numerator / denominator; }
  // The place in the input of element `out` of the output.
  Expr Source(Dim out) const;
};

// The axes that a Resize or Upsample node may change, innermost first.
absl::StatusOr<std::vector<ResizedAxis>> ReadResizedAxes(OpContext& op);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_RESIZE_GEOMETRY_H_
