// The routines that LLVM calls on 32-bit Arm for instructions that a CPU lacks.
// Floats travel in integer registers, whatever the float ABI.
#ifdef __arm__

#include <stdint.h>

#include "runtime/soft_float.h"
#include "runtime/soft_integer.h"

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses)

#define FLOAT_HELPERS(f, word, format)                                      \
  word __aeabi_##f##add(word a, word b) { return add_##format(a, b); }      \
  word __aeabi_##f##sub(word a, word b) {                                   \
    return add_##format(a, b ^ ~((word) - 1 >> 1));                         \
  }                                                                         \
  word __aeabi_##f##mul(word a, word b) { return multiply_##format(a, b); } \
  word __aeabi_##f##div(word a, word b) { return divide_##format(a, b); }   \
  COMPARISON(f##cmpeq, word, format, order == 0)                            \
  COMPARISON(f##cmplt, word, format, order < 0)                             \
  COMPARISON(f##cmple, word, format, order <= 0)                            \
  COMPARISON(f##cmpgt, word, format, order == 1)                            \
  COMPARISON(f##cmpge, word, format, order == 0 || order == 1)              \
  COMPARISON(f##cmpun, word, format, order == KILN_UNORDERED)               \
  uint32_t __aeabi_##f##2iz(word a) { return to_int32_##format(a); }        \
  uint32_t __aeabi_##f##2uiz(word a) { return to_int32_##format(a); }       \
  uint64_t __aeabi_##f##2lz(word a) { return to_int64_##format(a); }        \
  uint64_t __aeabi_##f##2ulz(word a) { return to_int64_##format(a); }       \
  word __aeabi_i2##f(int32_t a) { return from_signed_##format(a); }         \
  word __aeabi_l2##f(int64_t a) { return from_signed_##format(a); }         \
  word __aeabi_ui2##f(uint32_t a) { return from_unsigned_##format(a); }     \
  word __aeabi_ul2##f(uint64_t a) { return from_unsigned_##format(a); }

#define COMPARISON(name, word, format, condition) \
  int __aeabi_##name(word a, word b) {            \
    const int order = compare_##format(a, b);     \
    return condition;                             \
  }

FLOAT_HELPERS(f, uint32_t, f32)
FLOAT_HELPERS(d, uint64_t, f64)

uint64_t __aeabi_f2d(uint32_t a) { return widen_f32(a); }
uint32_t __aeabi_d2f(uint64_t a) { return narrow_f64(a); }

uint64_t __aeabi_lmul(uint64_t a, uint64_t b) { return multiply_u64(a, b); }
uint64_t __aeabi_llsl(uint64_t a, int n) { return shift_left_u64(a, n); }
uint64_t __aeabi_llsr(uint64_t a, int n) { return shift_right_u64(a, n); }
uint64_t __aeabi_lasr(int64_t a, int n) { return shift_right_i64(a, n); }

uint32_t __aeabi_idiv(int32_t a, int32_t b) {
  return divide_i32(a, b).quotient;
}
uint32_t __aeabi_uidiv(uint32_t a, uint32_t b) {
  return divide_u32(a, b).quotient;
}
uint64_t __aeabi_idivmod(int32_t a, int32_t b) {
  const division32 result = divide_i32(a, b);
  return join_words(result.remainder, result.quotient);
}
uint64_t __aeabi_uidivmod(uint32_t a, uint32_t b) {
  const division32 result = divide_u32(a, b);
  return join_words(result.remainder, result.quotient);
}

// Unlike a struct, this is returned in r0 to r3.
typedef uint64_t pair __attribute__((vector_size(16)));

pair __aeabi_ldivmod(int64_t a, int64_t b) {
  const division64 result = divide_i64(a, b);
  return (pair){result.quotient, result.remainder};
}
pair __aeabi_uldivmod(uint64_t a, uint64_t b) {
  const division64 result = divide_u64(a, b);
  return (pair){result.quotient, result.remainder};
}

// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)

#endif
