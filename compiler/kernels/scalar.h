#ifndef KILN_COMPILER_KERNELS_SCALAR_H_
#define KILN_COMPILER_KERNELS_SCALAR_H_

#include "absl/functional/function_ref.h"
#include "compiler/graph/expr.h"
#include "compiler/loops/builder.h"
#include "compiler/target/target.h"

namespace kiln {

// Emits an expression without axes, or a Dim, for code outside kernels.
// `symbol` gives a symbol's i64 and `address` a value's pointer; both may emit
// code, and may be called inside a branch. A Dim comes out as an i64.
loops::Reg EmitScalar(loops::LoopBuilder& b, const Target& target,
                      const Expr& expr,
                      absl::FunctionRef<loops::Reg(Dim)> symbol,
                      absl::FunctionRef<loops::Reg(const Value&)> address);

}  // namespace kiln

#endif  // KILN_COMPILER_KERNELS_SCALAR_H_
