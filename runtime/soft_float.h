// IEEE arithmetic on the bits of floats, rounded to nearest, for CPUs that lack
// the instructions. Each operation is defined as NAME_f32 and NAME_f64.
#ifndef KILN_RUNTIME_SOFT_FLOAT_H_
#define KILN_RUNTIME_SOFT_FLOAT_H_

#include <stdint.h>

#define KILN_UNORDERED 2  // from a comparison with a NaN

#define WORD uint32_t
#define HALF_WORD uint16_t
#define MANTISSA_BITS 23
#define LEADING_ZEROS __builtin_clz
#define NAME(name) name##_f32
#include "runtime/soft_float_format.h"

#define WORD uint64_t
#define HALF_WORD uint32_t
#define MANTISSA_BITS 52
#define LEADING_ZEROS __builtin_clzll
#define NAME(name) name##_f64
#include "runtime/soft_float_format.h"

// What the exponents' biases, and the positions of the leading bits, differ by.
enum { KILN_BIAS_GAP = 1023 - 127, KILN_MANTISSA_GAP = 52 - 23 };

static inline uint64_t widen_f32(uint32_t a) {
  const uint64_t sign = (uint64_t)(a >> 31) << 63;
  a &= INT32_MAX;
  if (a == 0) return sign;
  if (a >= infinity_f32) {
    return sign | infinity_f64 | (uint64_t)a << KILN_MANTISSA_GAP;
  }
  int exponent;
  const uint64_t significand = unpack_f32(a, &exponent);
  return sign + ((uint64_t)(exponent + KILN_BIAS_GAP - 1) << 52) +
         (significand << KILN_MANTISSA_GAP);
}

static inline uint32_t narrow_f64(uint64_t a) {
  const uint32_t sign = (uint32_t)(a >> 63) << 31;
  a &= INT64_MAX;
  if (a == 0) return sign;
  if (a > infinity_f64) return sign | nan_f32;
  int exponent;
  const uint64_t significand = unpack_f64(a, &exponent);
  return round_f32(sign, exponent - KILN_BIAS_GAP,
                   (uint32_t)shift_sticky_f64(significand, 52 - 30));
}

#endif  // KILN_RUNTIME_SOFT_FLOAT_H_
