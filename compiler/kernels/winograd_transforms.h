#ifndef KILN_COMPILER_KERNELS_WINOGRAD_TRANSFORMS_H_
#define KILN_COMPILER_KERNELS_WINOGRAD_TRANSFORMS_H_

#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/loops/builder.h"

namespace kiln::kernels {

// The matrices of analysis/winograd.h, factored, and applied to registers.
class WinogradTransforms {
 public:
  using Line = std::vector<loops::Reg>;

  explicit WinogradTransforms(loops::LoopBuilder& b) : b_(b) {}

  Line Input(const Line& patch);
  Line Weights(const Line& window, const Tensor& matrix);  // of 3 floats
  Line Output(const Line& patch, int tile);

 private:
  // `sum` may be null.
  loops::Reg AddScaled(loops::Reg sum, double factor, loops::Reg x);
  // Of a monic polynomial's coefficients with the elements from `first` on.
  loops::Reg Dot(const std::vector<double>& roots, const Line& line, int first);

  loops::LoopBuilder& b_;
};

// The factor of a transform's term that is not a coefficient.
Expr TransformedData(const Reduce& reduce, Dim channel);

}  // namespace kiln::kernels

#endif  // KILN_COMPILER_KERNELS_WINOGRAD_TRANSFORMS_H_
