#ifndef KILN_COMPILER_MATH_EXPAND_H_
#define KILN_COMPILER_MATH_EXPAND_H_

#include "compiler/graph/expr.h"
#include "compiler/target/target.h"

namespace kiln {

// The type that holds a `dtype` in the loop IR: an unsigned integer of the same
// size for narrow floats and strings, and a byte for narrow integers.
DType StorageType(DType dtype);

// Rewrites an expression into operations that the loop IR has: transcendental
// functions become polynomials, and casts of narrow types become integer
// arithmetic. Afterwards a narrow or string type is only the type of a load, a
// constant, a bitcast, a select or a guard, all of which can treat it as its
// StorageType; and, where the target converts f16, of a cast to or from f32.
Expr ExpandMath(const Expr& expr, const Target& target);

}  // namespace kiln

#endif  // KILN_COMPILER_MATH_EXPAND_H_
