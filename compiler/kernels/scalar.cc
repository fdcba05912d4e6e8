#include "compiler/kernels/scalar.h"

#include "compiler/kernels/emitter.h"
#include "compiler/kernels/frame.h"

namespace kiln {

loops::Reg EmitScalar(loops::LoopBuilder& b, const Target& target,
                      const Expr& expr,
                      absl::FunctionRef<loops::Reg(Dim)> symbol,
                      absl::FunctionRef<loops::Reg(const Value&)> address) {
  kernels::Frame frame(b, target);
  frame.SetFallbacks(address, symbol);
  return kernels::Emitter(frame).Emit(frame.Lower(expr));
}

}  // namespace kiln
