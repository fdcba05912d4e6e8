#ifndef KILN_COMPILER_IMPORTER_OPS_WINDOW_H_
#define KILN_COMPILER_IMPORTER_OPS_WINDOW_H_

#include <cstdint>
#include <vector>

#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/support/status.h"

namespace kiln::importer {

enum class AutoPad : uint8_t { kNotSet, kValid, kSameUpper, kSameLower };

// How a kernel slides along one spatial axis.
struct WindowAxis {
  Dim input;
  Dim kernel;
  Dim output;
  int64_t stride = 1;
  int64_t dilation = 1;
  Dim pad_begin;
  Dim pad_end;
  bool overhangs = false;  // whether the last window may pass the padding

  Dim span() const { return (kernel - 1) * dilation + 1; }
  Dim Position(Dim out, Dim tap) const {
    return out * stride + tap * dilation - pad_begin;
  }
  // Shares out `total`, or nothing if it is negative, between the two ends.
  void SplitPadding(Dim total, AutoPad auto_pad);
  // Whether a Position is an element of the input, and not padding.
  Expr Contains(Dim position) const;
};

struct Window {
  std::vector<WindowAxis> axes;
  AutoPad auto_pad = AutoPad::kNotSet;

  int rank() const { return static_cast<int>(axes.size()); }
  Shape input() const;
  Shape kernel() const;
  Shape output() const;
  // Only the first rank() of `taps` count.
  Index Position(const Index& out, const Index& taps) const;
  Expr Contains(const Index& position) const;
};

// The node's strides, dilations and pads, with no output size worked out.
absl::StatusOr<Window> ReadWindowAttributes(OpContext& op, const Shape& input,
                                            const Shape& kernel);
// The window of a convolution or a pooling over spatial dimensions `input`.
absl::StatusOr<Window> SlidingWindow(OpContext& op, const Shape& input,
                                     const Shape& kernel);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_WINDOW_H_
