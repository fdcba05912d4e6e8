// The routines that LLVM calls for instructions that a CPU lacks, under
// libgcc's names. An object gets a private copy of each that it needs.
#include <stdint.h>

#include "runtime/soft_float.h"
#include "runtime/soft_integer.h"

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses)

#define COMPARISON(name, type, format, if_unordered)                        \
  int name(type a, type b) {                                                \
    const int order = compare_##format(bits_##format(a), bits_##format(b)); \
    return order == KILN_UNORDERED ? if_unordered : order;                  \
  }

#define ARITHMETIC(name, type, format, operation)                  \
  type name(type a, type b) {                                      \
    return value_##format(                                         \
        operation##_##format(bits_##format(a), bits_##format(b))); \
  }

#define CONVERSIONS(f, i, type, format, bits)                      \
  uint##bits##_t __fix##f##i(type a) {                             \
    return to_int##bits##_##format(bits_##format(a));              \
  }                                                                \
  uint##bits##_t __fixuns##f##i(type a) { return __fix##f##i(a); } \
  type __float##i##f(int##bits##_t a) {                            \
    return value_##format(from_signed_##format(a));                \
  }                                                                \
  type __floatun##i##f(uint##bits##_t a) {                         \
    return value_##format(from_unsigned_##format(a));              \
  }

#define FLOAT_HELPERS(f, type, word, format)                               \
  typedef union {                                                          \
    type value;                                                            \
    word bits;                                                             \
  } format;                                                                \
  static word bits_##format(type a) { return (format){a}.bits; }           \
  static type value_##format(word a) { return (format){.bits = a}.value; } \
  ARITHMETIC(__add##f##3, type, format, add)                               \
  ARITHMETIC(__mul##f##3, type, format, multiply)                          \
  ARITHMETIC(__div##f##3, type, format, divide)                            \
  type __sub##f##3(type a, type b) { return __add##f##3(a, -b); }          \
  COMPARISON(__eq##f##2, type, format, 1)                                  \
  COMPARISON(__ne##f##2, type, format, 1)                                  \
  COMPARISON(__lt##f##2, type, format, 1)                                  \
  COMPARISON(__le##f##2, type, format, 1)                                  \
  COMPARISON(__gt##f##2, type, format, -1)                                 \
  COMPARISON(__ge##f##2, type, format, -1)                                 \
  int __unord##f##2(type a, type b) {                                      \
    return compare_##format(bits_##format(a), bits_##format(b)) ==         \
           KILN_UNORDERED;                                                 \
  }                                                                        \
  CONVERSIONS(f, si, type, format, 32)                                     \
  CONVERSIONS(f, di, type, format, 64)

FLOAT_HELPERS(sf, float, uint32_t, f32)
FLOAT_HELPERS(df, double, uint64_t, f64)

double __extendsfdf2(float a) { return value_f64(widen_f32(bits_f32(a))); }
float __truncdfsf2(double a) { return value_f32(narrow_f64(bits_f64(a))); }

#define DIVISIONS(i, bits)                                          \
  uint##bits##_t __div##i##3(int##bits##_t a, int##bits##_t b) {    \
    return divide_i##bits(a, b).quotient;                           \
  }                                                                 \
  uint##bits##_t __mod##i##3(int##bits##_t a, int##bits##_t b) {    \
    return divide_i##bits(a, b).remainder;                          \
  }                                                                 \
  uint##bits##_t __udiv##i##3(uint##bits##_t a, uint##bits##_t b) { \
    return divide_u##bits(a, b).quotient;                           \
  }                                                                 \
  uint##bits##_t __umod##i##3(uint##bits##_t a, uint##bits##_t b) { \
    return divide_u##bits(a, b).remainder;                          \
  }

DIVISIONS(si, 32)
DIVISIONS(di, 64)

uint64_t __ashldi3(uint64_t a, int n) { return shift_left_u64(a, n); }
uint64_t __lshrdi3(uint64_t a, int n) { return shift_right_u64(a, n); }
uint64_t __ashrdi3(int64_t a, int n) { return shift_right_i64(a, n); }

// For RISC-V without the M extension, by shifts and sums.
#define MULTIPLICATION(name, type)                             \
  type name(type a, type b) {                                  \
    type product = 0;                                          \
    for (; b != 0; a <<= 1, b >>= 1) product += b & 1 ? a : 0; \
    return product;                                            \
  }

MULTIPLICATION(__mulsi3, uint32_t)
MULTIPLICATION(__muldi3, uint64_t)

int __clzsi2(uint32_t a) {
  int count = 0;
  for (int step = 16; step > 0; step >>= 1) {
    if (a >> (32 - step) != 0) continue;
    a <<= step;
    count += step;
  }
  return count + (a == 0);
}

int __clzdi2(uint64_t a) {
  return a >> 32 ? __clzsi2((uint32_t)(a >> 32)) : 32 + __clzsi2((uint32_t)a);
}

// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)
