// The body of soft_float.h, which includes it once for each format so that f32
// needs no 64-bit arithmetic.
#ifdef WORD

#define BITS ((int)(8 * sizeof(WORD)))
#define SIGN ((WORD)1 << (BITS - 1))
#define ONE ((WORD)1 << MANTISSA_BITS)
#define INF (SIGN - ONE)
#define BIAS ((int)(INF >> (MANTISSA_BITS + 1)))
// A significand that awaits rounding has this many more bits, the last of them
// sticky. Its leading bit is then just below the sign's.
#define EXTRA_BITS (BITS - 2 - MANTISSA_BITS)

static const WORD NAME(infinity) = INF;
static const WORD NAME(nan) = INF | ONE >> 1;

static inline WORD NAME(shift_sticky)(WORD x, int count) {
  if (count >= BITS) return x != 0;
  return x >> count | (x >> count << count != x);
}

// Of a finite, positive number. The leading bit is at MANTISSA_BITS.
static inline WORD NAME(unpack)(WORD a, int* exponent) {
  *exponent = (int)(a >> MANTISSA_BITS);
  if (a >= ONE) return (a & (ONE - 1)) | ONE;
  for (*exponent = 1; a < ONE; a <<= 1) --*exponent;
  return a;
}

static inline WORD NAME(round)(WORD sign, int exponent, WORD significand) {
  if (exponent > 2 * BIAS) return sign | INF;
  if (exponent < 1) {
    significand = NAME(shift_sticky)(significand, 1 - exponent);
    exponent = 1;
  }
  const WORD odd = significand >> EXTRA_BITS & 1;
  significand += ((WORD)1 << (EXTRA_BITS - 1)) - 1 + odd;
  return sign | (((WORD)(exponent - 1) << MANTISSA_BITS) +
                 (significand >> EXTRA_BITS));
}

static inline WORD NAME(add)(WORD a, WORD b) {
  if ((a & ~SIGN) < (b & ~SIGN)) {
    const WORD smaller = a;
    a = b;
    b = smaller;
  }
  if ((a & ~SIGN) >= INF) return (a ^ b) == SIGN ? NAME(nan) : a;
  if ((a ^ b) == SIGN) return 0;
  if ((b & ~SIGN) == 0) return a;
  int exponent;
  int lesser_exponent;
  WORD sum = NAME(unpack)(a & ~SIGN, &exponent) << EXTRA_BITS;
  WORD term = NAME(unpack)(b & ~SIGN, &lesser_exponent) << EXTRA_BITS;
  term = NAME(shift_sticky)(term, exponent - lesser_exponent);
  sum = (a ^ b) & SIGN ? sum - term : sum + term;
  if (sum >= SIGN) {
    sum = sum >> 1 | (sum & 1);
    ++exponent;
  }
  for (; sum < SIGN >> 1; sum <<= 1) --exponent;
  return NAME(round)(a & SIGN, exponent, sum);
}

// The upper word of a product, sticky with the lower.
static inline WORD NAME(upper_product)(WORD a, WORD b) {
  const WORD a_low = (HALF_WORD)a;
  const WORD b_low = (HALF_WORD)b;
  a >>= BITS / 2;
  b >>= BITS / 2;
  const WORD low = a_low * b_low;
  const WORD first = a * b_low + (low >> BITS / 2);
  const WORD second = a_low * b + (HALF_WORD)first;
  return (a * b + (first >> BITS / 2) + (second >> BITS / 2)) |
         ((HALF_WORD)(low | second) != 0);
}

static inline WORD NAME(multiply)(WORD a, WORD b) {
  const WORD sign = (a ^ b) & SIGN;
  a &= ~SIGN;
  b &= ~SIGN;
  if (a >= INF || b >= INF) {
    return a > INF || b > INF || a == 0 || b == 0 ? NAME(nan) : sign | INF;
  }
  if (a == 0 || b == 0) return sign;
  int a_exponent;
  int b_exponent;
  const WORD product =
      NAME(upper_product)(NAME(unpack)(a, &a_exponent) << EXTRA_BITS,
                          NAME(unpack)(b, &b_exponent) << (EXTRA_BITS + 1));
  const int carried = (int)(product >> (BITS - 2));
  return NAME(round)(sign, a_exponent + b_exponent - BIAS + carried,
                     product << (1 - carried));
}

static inline WORD NAME(divide)(WORD a, WORD b) {
  const WORD sign = (a ^ b) & SIGN;
  a &= ~SIGN;
  b &= ~SIGN;
  if (a > INF || b > INF || (a == b && (a == 0 || a == INF))) return NAME(nan);
  if (a == INF || b == 0) return sign | INF;
  if (a == 0 || b == INF) return sign;
  int exponent;
  int b_exponent;
  a = NAME(unpack)(a, &exponent);
  b = NAME(unpack)(b, &b_exponent);
  if (a < b) {
    a <<= 1;
    --exponent;
  }
  WORD quotient = 0;
  for (; quotient < 2 * ONE; a <<= 1) {
    quotient <<= 1;
    if (a >= b) {
      a -= b;
      ++quotient;
    }
  }
  return NAME(round)(sign, exponent - b_exponent + BIAS,
                     quotient << (EXTRA_BITS - 1) | (a != 0));
}

// -1, 0, 1 or KILN_UNORDERED.
static inline int NAME(compare)(WORD a, WORD b) {
  if ((a & ~SIGN) > INF || (b & ~SIGN) > INF) return KILN_UNORDERED;
  if (a == b || ((a | b) & ~SIGN) == 0) return 0;
  return ((a | b) & SIGN ? a > b : a < b) ? -1 : 1;
}

static inline WORD NAME(from_magnitude)(int negative, uint64_t magnitude) {
  if (magnitude == 0) return 0;
  int exponent = BIAS + BITS - 2;
  for (; magnitude >= SIGN; ++exponent) {
    magnitude = magnitude >> 1 | (magnitude & 1);
  }
  const int shift = LEADING_ZEROS((WORD)magnitude) - 1;
  return NAME(round)(negative ? SIGN : 0, exponent - shift,
                     (WORD)magnitude << shift);
}

static inline WORD NAME(from_unsigned)(uint64_t x) {
  return NAME(from_magnitude)(0, x);
}

static inline WORD NAME(from_signed)(int64_t x) {
  return NAME(from_magnitude)(x < 0, x < 0 ? -(uint64_t)x : (uint64_t)x);
}

// These truncate. The result means nothing if it is out of range.
#define DEFINE_TO_INTEGER(name, type)                                          \
  static inline type NAME(name)(WORD a) {                                      \
    const int power = (int)((a & INF) >> MANTISSA_BITS) - BIAS;                \
    if (power < 0 || power >= (int)(8 * sizeof(type))) return 0;               \
    const WORD significand = (a & (ONE - 1)) | ONE;                            \
    const type magnitude =                                                     \
        power < MANTISSA_BITS ? (type)(significand >> (MANTISSA_BITS - power)) \
                              : (type)significand << (power - MANTISSA_BITS);  \
    return a & SIGN ? -magnitude : magnitude;                                  \
  }
DEFINE_TO_INTEGER(to_int32, uint32_t)
DEFINE_TO_INTEGER(to_int64, uint64_t)

#undef DEFINE_TO_INTEGER
#undef EXTRA_BITS
#undef BIAS
#undef INF
#undef ONE
#undef SIGN
#undef BITS
#undef NAME
#undef LEADING_ZEROS
#undef MANTISSA_BITS
#undef HALF_WORD
#undef WORD
#endif
