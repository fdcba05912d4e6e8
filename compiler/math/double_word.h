#ifndef KILN_COMPILER_MATH_DOUBLE_WORD_H_
#define KILN_COMPILER_MATH_DOUBLE_WORD_H_

// Sums and products of f64s together with their rounding errors. None relies on
// a fused multiply-add, which relaxed SIMD does not promise.

#include <cstdint>

#include "compiler/graph/expr.h"

namespace kiln::math {

struct DoubleWord {
  Expr high;
  Expr low;
};

// Into 26 and 27 significant bits.
inline DoubleWord Split(const Expr& x) {
  const Expr high =
      Bitcast(DType::kF64, Bitcast(DType::kU64, x) & (~uint64_t{0} << 27));
  return {high, x - high};
}

inline DoubleWord ExactSum(const Expr& a, const Expr& b) {
  const Expr sum = a + b;
  const Expr b_part = sum - a;
  return {sum, (a - (sum - b_part)) + (b - b_part)};
}

// Exact to 2^-75 or so.
inline DoubleWord PreciseProduct(const Expr& a, const Expr& b) {
  const Expr product = a * b;
  const DoubleWord x = Split(a);
  const DoubleWord y = Split(b);
  return {product,
          MulAdd(x.low, b,
                 MulAdd(x.high, y.low, MulAdd(x.high, y.high, -product)))};
}

inline DoubleWord operator*(const DoubleWord& a, const DoubleWord& b) {
  const DoubleWord product = PreciseProduct(a.high, b.high);
  return {product.high,
          MulAdd(a.high, b.low, MulAdd(a.low, b.high, product.low))};
}

inline DoubleWord operator+(const DoubleWord& a, const DoubleWord& b) {
  const DoubleWord sum = ExactSum(a.high, b.high);
  return {sum.high, sum.low + (a.low + b.low)};
}

}  // namespace kiln::math

#endif  // KILN_COMPILER_MATH_DOUBLE_WORD_H_
