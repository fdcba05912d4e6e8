#include "compiler/importer/ops/window.h"

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/support/status.h"

namespace kiln::importer {
namespace {

// Large enough for any model, and small enough that products do not overflow.
constexpr int64_t kLargestAttribute = std::numeric_limits<int32_t>::max();

absl::StatusOr<std::vector<int64_t>> PerAxis(const OpContext& op,
                                             std::string_view name,
                                             size_t count, int64_t least) {
  std::vector<int64_t> values = op.Ints(name);
  if (values.empty()) values.assign(count, least);
  if (values.size() != count) {
    return Invalid("attribute ", name, " must have ", count, " values, not ",
                   values.size());
  }
  for (const int64_t value : values) {
    if (value < least || value > kLargestAttribute) {
      return Invalid("attribute ", name, " cannot hold ", value);
    }
  }
  return values;
}

Shape Gather(const std::vector<WindowAxis>& axes, Dim WindowAxis::* member) {
  Shape shape;
  for (const WindowAxis& axis : axes) shape.push_back(axis.*member);
  return shape;
}

void CountWindows(WindowAxis& axis, bool round_up) {
  const Dim room = axis.input + axis.pad_begin + axis.pad_end - axis.span();
  axis.output = FloorDiv(room, axis.stride) + 1;
  if (!round_up) return;
  // A window that would start in the padding at the end is left out.
  const Dim rounded = CeilDiv(room, axis.stride) + 1;
  const Dim starts = CeilDiv(axis.input + axis.pad_begin, axis.stride);
  const Dim count = Max(Min(rounded, starts), rounded - 1);
  axis.overhangs = count != axis.output;
  axis.output = count;
}

}  // namespace

void WindowAxis::SplitPadding(Dim total, AutoPad auto_pad) {
  total = Max(total, 0);
  pad_begin =
      auto_pad == AutoPad::kSameUpper ? FloorDiv(total, 2) : CeilDiv(total, 2);
  pad_end = total - pad_begin;
}

Expr WindowAxis::Contains(Dim position) const {
  if (pad_begin == Dim(0) && pad_end == Dim(0) && !overhangs) {
    return Expr::Bool(true);
  }
  return InRange(position, input);
}

Shape Window::input() const { return Gather(axes, &WindowAxis::input); }
Shape Window::kernel() const { return Gather(axes, &WindowAxis::kernel); }
Shape Window::output() const { return Gather(axes, &WindowAxis::output); }

Index Window::Position(const Index& out, const Index& taps) const {
  Index position;
  for (int k = 0; k < rank(); ++k) {
    position.push_back(axes[k].Position(out[k], taps[k]));
  }
  return position;
}

Expr Window::Contains(const Index& position) const {
  Expr inside = Expr::Bool(true);
  for (int k = 0; k < rank(); ++k) {
    inside = inside & axes[k].Contains(position[k]);
  }
  return inside;
}

absl::StatusOr<Window> ReadWindowAttributes(OpContext& op, const Shape& input,
                                            const Shape& kernel) {
  const size_t rank = input.size();
  if (kernel.size() != rank) {
    return Invalid("the kernel ", ToString(kernel),
                   " does not match the spatial dimensions ", ToString(input));
  }
  Window window;
  if (!op.String("auto_pad", "").empty()) {
    KILN_ASSIGN_OR_RETURN(
        window.auto_pad,
        Choice<AutoPad>(op, "auto_pad",
                        {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
  }
  KILN_ASSIGN_OR_RETURN(const auto strides, PerAxis(op, "strides", rank, 1));
  KILN_ASSIGN_OR_RETURN(const auto dilations,
                        PerAxis(op, "dilations", rank, 1));
  KILN_ASSIGN_OR_RETURN(const auto pads, PerAxis(op, "pads", 2 * rank, 0));
  const bool padded = window.auto_pad == AutoPad::kNotSet;
  for (size_t k = 0; k < rank; ++k) {
    KILN_RETURN_IF_ERROR(
        op.b.Require(Gt(kernel[k], 0) & Le(kernel[k], kLargestAttribute),
                     "the kernel's size is out of range"));
    window.axes.push_back({.input = input[k],
                           .kernel = Max(kernel[k], 0),
                           .stride = strides[k],
                           .dilation = dilations[k],
                           .pad_begin = padded ? pads[k] : 0,
                           .pad_end = padded ? pads[rank + k] : 0});
  }
  return window;
}

absl::StatusOr<Window> SlidingWindow(OpContext& op, const Shape& input,
                                     const Shape& kernel) {
  KILN_ASSIGN_OR_RETURN(Window window, ReadWindowAttributes(op, input, kernel));
  for (WindowAxis& axis : window.axes) {
    if (window.auto_pad >= AutoPad::kSameUpper) {
      axis.output = CeilDiv(axis.input, axis.stride);
      axis.SplitPadding(
          (axis.output - 1) * axis.stride + axis.span() - axis.input,
          window.auto_pad);
    } else {
      CountWindows(axis, op.Int("ceil_mode", 0) != 0);
    }
    KILN_RETURN_IF_ERROR(op.b.Require(
        Ge(axis.output, 0),
        absl::StrCat("the kernel ", ToString(kernel),
                     " is larger than the padded input ", ToString(input))));
    axis.output = Max(axis.output, 0);
  }
  return window;
}

}  // namespace kiln::importer
