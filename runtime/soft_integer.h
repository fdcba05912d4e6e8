// Integer arithmetic for CPUs that lack the instructions. None of it uses the
// operation that it stands for.
#ifndef KILN_RUNTIME_SOFT_INTEGER_H_
#define KILN_RUNTIME_SOFT_INTEGER_H_

#include <stdint.h>

// Long division, whose time follows the length of the quotient. `b` is not 0.
#define KILN_DEFINE_DIVISION(bits)                                      \
  typedef struct {                                                      \
    uint##bits##_t quotient;                                            \
    uint##bits##_t remainder;                                           \
  } division##bits;                                                     \
                                                                        \
  static inline division##bits divide_u##bits(uint##bits##_t a,         \
                                              uint##bits##_t b) {       \
    uint##bits##_t bit = 1;                                             \
    for (; b != 0 && b <= a >> 1; b <<= 1) bit <<= 1;                   \
    division##bits result = {0, a};                                     \
    for (; bit != 0; bit >>= 1, b >>= 1) {                              \
      if (result.remainder < b) continue;                               \
      result.remainder -= b;                                            \
      result.quotient |= bit;                                           \
    }                                                                   \
    return result;                                                      \
  }                                                                     \
                                                                        \
  static inline division##bits divide_i##bits(int##bits##_t a,          \
                                              int##bits##_t b) {        \
    division##bits result =                                             \
        divide_u##bits(a < 0 ? -(uint##bits##_t)a : (uint##bits##_t)a,  \
                       b < 0 ? -(uint##bits##_t)b : (uint##bits##_t)b); \
    if ((a < 0) != (b < 0)) result.quotient = -result.quotient;         \
    if (a < 0) result.remainder = -result.remainder;                    \
    return result;                                                      \
  }
KILN_DEFINE_DIVISION(32)
KILN_DEFINE_DIVISION(64)

static inline uint64_t join_words(uint32_t high, uint32_t low) {
  return (uint64_t)high << 32 | low;
}

static inline uint64_t multiply_u64(uint64_t a, uint64_t b) {
  const uint32_t x = (uint32_t)a;
  const uint32_t y = (uint32_t)b;
  const uint32_t low = (x & 0xffff) * (y & 0xffff);
  const uint32_t first = (x >> 16) * (y & 0xffff) + (low >> 16);
  const uint32_t second = (x & 0xffff) * (y >> 16) + (first & 0xffff);
  return join_words((x >> 16) * (y >> 16) + (first >> 16) + (second >> 16) +
                        (uint32_t)(a >> 32) * y + (uint32_t)(b >> 32) * x,
                    x * y);
}

// A shift's count is less than 64.
static inline uint64_t shift_left_u64(uint64_t a, int count) {
  const uint32_t low = (uint32_t)a;
  if (count >= 32) return join_words(low << (count - 32), 0);
  return join_words((uint32_t)(a >> 32) << count | low >> 1 >> (31 - count),
                    low << count);
}

static inline uint64_t shift_right_u64(uint64_t a, int count) {
  const uint32_t high = (uint32_t)(a >> 32);
  if (count >= 32) return high >> (count - 32);
  return join_words(high >> count,
                    (uint32_t)a >> count | high << 1 << (31 - count));
}

static inline uint64_t shift_right_i64(int64_t a, int count) {
  const uint64_t sign = (uint64_t)(a >> 63);
  return shift_right_u64((uint64_t)a ^ sign, count) ^ sign;
}

#endif  // KILN_RUNTIME_SOFT_INTEGER_H_
