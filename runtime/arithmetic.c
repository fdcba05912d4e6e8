// Exact remainders, and square roots for CPUs without the instruction. Code
// generation calls these where LLVM would call libm.

#include <stdint.h>

typedef struct {
  int mantissa_bits;
  int exponent_bits;
} format;

// significand * 2^(exponent - bias - mantissa_bits), with the significand's
// top bit at mantissa_bits.
typedef struct {
  uint64_t significand;
  int exponent;
} unpacked;

static uint64_t implicit_bit(format f) {
  return (uint64_t)1 << f.mantissa_bits;
}
static uint64_t sign_bit(format f) {
  return implicit_bit(f) << f.exponent_bits;
}
static uint64_t infinity(format f) { return sign_bit(f) - implicit_bit(f); }
static uint64_t not_a_number(format f) {
  return infinity(f) | implicit_bit(f) >> 1;
}

static unpacked normalize(format f, unpacked x) {
  for (; x.significand < implicit_bit(f); --x.exponent) x.significand <<= 1;
  return x;
}

// Of a finite, positive number.
static unpacked unpack(format f, uint64_t bits) {
  if (bits < implicit_bit(f)) return normalize(f, (unpacked){bits, 1});
  return (unpacked){(bits & (implicit_bit(f) - 1)) | implicit_bit(f),
                    (int)(bits >> f.mantissa_bits)};
}

static uint64_t pack(format f, unpacked x) {
  if (x.exponent < 1) return x.significand >> (1 - x.exponent);
  return ((uint64_t)(x.exponent - 1) << f.mantissa_bits) + x.significand;
}

// Long division, a bit at a time.
static uint64_t remainder_bits(format f, uint64_t a, uint64_t b) {
  const uint64_t sign = a & sign_bit(f);
  a ^= sign;
  b &= ~sign_bit(f);
  if (a >= infinity(f) || b > infinity(f) || b == 0) return not_a_number(f);
  if (a < b) return sign | a;
  unpacked x = unpack(f, a);
  const unpacked y = unpack(f, b);
  for (;; --x.exponent, x.significand <<= 1) {
    if (x.significand >= y.significand) x.significand -= y.significand;
    if (x.exponent == y.exponent) break;
  }
  return x.significand == 0 ? sign : sign | pack(f, normalize(f, x));
}

// A bit at a time, to one more than the format has. A root is never a tie.
static uint64_t sqrt_bits(format f, uint64_t a) {
  if ((a & ~sign_bit(f)) == 0 || a == infinity(f)) return a;
  if (a > infinity(f)) return not_a_number(f);
  const unpacked x = unpack(f, a);
  const int twice_exponent = x.exponent + (1 << (f.exponent_bits - 1)) - 1;
  uint64_t rest = x.significand << (twice_exponent % 2 + 1);
  uint64_t root = 0;
  for (uint64_t bit = implicit_bit(f) << 1; bit != 0; bit >>= 1, rest <<= 1) {
    if (rest >= 2 * root + bit) {
      rest -= 2 * root + bit;
      root += bit;
    }
  }
  return pack(f, (unpacked){(root + 1) >> 1, twice_exponent / 2});
}

typedef union {
  float value;
  uint32_t bits;
} f32;

typedef union {
  double value;
  uint64_t bits;
} f64;

#define F32_FORMAT ((format){23, 8})
#define F64_FORMAT ((format){52, 11})

__attribute__((flatten)) float kiln_remainder_f32(float a, float b) {
  return (f32){.bits = (uint32_t)remainder_bits(F32_FORMAT, (f32){a}.bits,
                                                (f32){b}.bits)}
      .value;
}

__attribute__((flatten)) double kiln_remainder_f64(double a, double b) {
  return (f64){.bits = remainder_bits(F64_FORMAT, (f64){a}.bits, (f64){b}.bits)}
      .value;
}

__attribute__((flatten)) float kiln_sqrt_f32(float a) {
  return (f32){.bits = (uint32_t)sqrt_bits(F32_FORMAT, (f32){a}.bits)}.value;
}

__attribute__((flatten)) double kiln_sqrt_f64(double a) {
  return (f64){.bits = sqrt_bits(F64_FORMAT, (f64){a}.bits)}.value;
}
