#ifndef KILN_COMPILER_MATH_FUNCTIONS_H_
#define KILN_COMPILER_MATH_FUNCTIONS_H_

// Each function as branch-free arithmetic on f32 or f64, right whether or not a
// MulAdd is fused. docs/math.md has the error bounds.

#include "compiler/graph/expr.h"

namespace kiln::math {

Expr ExpandExp(const Expr& x);
Expr ExpandExpm1(const Expr& x);
Expr ExpandSigmoid(const Expr& x);
Expr ExpandTanh(const Expr& x);
Expr ExpandErf(const Expr& x);
Expr ExpandLog(const Expr& x);
Expr ExpandLog1p(const Expr& x);
Expr ExpandPow(const Expr& x, const Expr& y);
Expr ExpandSin(const Expr& x);
Expr ExpandCos(const Expr& x);
Expr ExpandAtan(const Expr& x);

// A cast between any two numeric types, with no cast of a narrow one left.
Expr ExpandCast(DType type, const Expr& x);

}  // namespace kiln::math

#endif  // KILN_COMPILER_MATH_FUNCTIONS_H_
