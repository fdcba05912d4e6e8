// Exact conversions between numbers and decimal text.
#include "runtime/call.h"
#include "runtime/ops/table.h"
#include "runtime/ops/text.h"

// No more digits than this can decide how a double rounds.
enum { kMostDigits = 780, kMostLimbs = 120 };

typedef struct {
  int count;
  uint32_t limbs[kMostLimbs];
} natural;

static void set(natural* n, uint64_t value) {
  for (n->count = 0; value != 0; value >>= 32) {
    n->limbs[n->count++] = (uint32_t)value;
  }
}

static void multiply_add(natural* n, uint32_t factor, uint32_t addend) {
  uint64_t carry = addend;
  for (int i = 0; i < n->count; ++i, carry >>= 32) {
    carry += (uint64_t)n->limbs[i] * factor;
    n->limbs[i] = (uint32_t)carry;
  }
  if (carry != 0) n->limbs[n->count++] = (uint32_t)carry;
}

// Multiplies by base^exponent, if the exponent is positive.
static void raise_by(natural* n, uint32_t base, int exponent) {
  while (exponent > 0) {
    uint32_t factor = 1;
    for (; exponent > 0 && factor < 1U << 28; --exponent) factor *= base;
    multiply_add(n, factor, 0);
  }
}

static uint32_t limb(const natural* n, int i) {
  return i < n->count ? n->limbs[i] : 0;
}

static int compare(const natural* a, const natural* b) {
  for (int i = a->count > b->count ? a->count : b->count; i-- > 0;) {
    if (limb(a, i) != limb(b, i)) return limb(a, i) < limb(b, i) ? -1 : 1;
  }
  return 0;
}

static void subtract(natural* a, const natural* b) {
  uint64_t borrow = 0;
  for (int i = 0; i < a->count; ++i) {
    const uint64_t difference = (uint64_t)a->limbs[i] - limb(b, i) - borrow;
    a->limbs[i] = (uint32_t)difference;
    borrow = difference >> 63;
  }
  while (a->count > 0 && a->limbs[a->count - 1] == 0) --a->count;
}

// Leaves the remainder in `n`. The quotient must be small.
static int divide(natural* n, const natural* divisor) {
  int quotient = 0;
  for (; compare(n, divisor) >= 0; ++quotient) subtract(n, divisor);
  return quotient;
}

static int bit_length(const natural* n) {
  return 32 * n->count - __builtin_clz(n->limbs[n->count - 1]);
}

static const uint64_t kInfinity = UINT64_C(0x7FF) << 52;
static const uint64_t kSign = UINT64_C(1) << 63;

// The bits of the double for n * 10^power, where n is positive. Rounding
// `to_odd` lets a later rounding to a narrower type be right.
static uint64_t round_decimal(natural* n, int power, int to_odd) {
  natural divisor;
  set(&divisor, 1);
  raise_by(n, 10, power);
  raise_by(&divisor, 10, -power);
  int exponent = bit_length(n) - bit_length(&divisor);
  raise_by(n, 2, -exponent);
  raise_by(&divisor, 2, exponent);
  if (compare(n, &divisor) < 0) {
    multiply_add(n, 2, 0);
    --exponent;
  }
  if (exponent > 1023) return kInfinity;
  if (exponent < -1075) return 0;
  uint64_t bits = 0;
  for (int k = exponent < -1022 ? exponent + 1075 : 53; k > 0; --k) {
    bits = 2 * bits + (uint64_t)divide(n, &divisor);
    multiply_add(n, 2, 0);
  }
  if (exponent > -1022) bits += (uint64_t)(exponent + 1022) << 52;
  if (to_odd) return bits | (n->count != 0);
  const int rest = compare(n, &divisor);
  return bits + (rest > 0 || (rest == 0 && (bits & 1)));
}

static int is_digit(char c) { return c >= '0' && c <= '9'; }

static int take_sign(const char** text) {
  const char sign = **text;
  *text += sign == '-' || sign == '+';
  return sign == '-';
}

// Whether the text is `word`, in either case, and then only spaces.
static int is_word(const char* text, const char* word) {
  for (; *word != 0; ++word) {
    if ((*text++ | 32) != *word) return 0;
  }
  return *kiln_text_skip_spaces(text) == 0;
}

// Both return whether the text, which has no sign, is a number.
static int parse_whole(const char* text, uint64_t* value) {
  if (!is_digit(*text)) return 0;
  for (*value = 0; is_digit(*text); ++text) {
    const uint64_t digit = (uint64_t)(*text - '0');
    if (*value > UINT64_MAX / 10 || *value * 10 + digit < digit) return 0;
    *value = *value * 10 + digit;
  }
  return is_word(text, "");
}

static int parse_real(const char* text, int to_odd, uint64_t* bits) {
  *bits = is_word(text, "nan") ? kInfinity | UINT64_C(1) << 51 : kInfinity;
  if (*bits != kInfinity || is_word(text, "inf") || is_word(text, "infinity")) {
    return 1;
  }
  natural n;
  set(&n, 0);
  int64_t power = 0;
  int digits = 0;
  int dropped = 0;
  int point = 0;
  if (!is_digit(text[*text == '.'])) return 0;
  for (; is_digit(*text) || (*text == '.' && !point); ++text) {
    if (*text == '.') {
      point = 1;
    } else if (digits < kMostDigits) {
      multiply_add(&n, 10, (uint32_t)(*text - '0'));
      digits += n.count != 0;
      power -= point;
    } else {
      dropped |= *text != '0';
      power += !point;
    }
  }
  if (dropped) n.limbs[0] |= 1;
  if ((*text | 32) == 'e') {
    ++text;
    const int negative = take_sign(&text);
    if (!is_digit(*text)) return 0;
    int64_t exponent = 0;
    for (; is_digit(*text); ++text) {
      if (exponent < INT32_MAX) exponent = exponent * 10 + (*text - '0');
    }
    power += negative ? -exponent : exponent;
  }
  if (digits == 0 || power + digits < -325) {
    *bits = 0;
  } else if (power + digits < 310) {
    *bits = round_decimal(&n, (int)power, to_odd);
  }
  return is_word(text, "");
}

// Drops the fraction of a positive double, unless it is too large.
static int drop_fraction(uint64_t* bits) {
  const int exponent = (int)(*bits >> 52) - 1023;
  *bits = exponent < 0 ? 0 : (*bits << 11 | kSign) >> ((63 - exponent) & 63);
  return exponent < 64;
}

int kiln_rt_parse_numbers(const kiln_call* call) {
  const kiln_string* strings = kiln_call_input(call, 0);
  uint64_t* numbers = kiln_call_output(call, 0);
  uint8_t* valid = kiln_call_output(call, 1);
  const int64_t kind = kiln_call_integer(call, 1);
  *valid = 1;
  for (int64_t i = 0; i < kiln_call_integer(call, 0); ++i) {
    const char* text = kiln_text_skip_spaces(strings[i].text);
    const int negative = take_sign(&text);
    uint64_t bits = 0;
    if (kind == KILN_NUMBER_FLOAT || kind == KILN_NUMBER_DOUBLE) {
      *valid &= parse_real(text, kind == KILN_NUMBER_FLOAT, &bits);
      numbers[i] = negative ? bits | kSign : bits;
    } else {
      *valid &= parse_whole(text, &bits) ||
                (parse_real(text, 0, &bits) && drop_fraction(&bits));
      numbers[i] = negative ? -bits : bits;
    }
  }
  return 0;
}

static char* write_whole(char* out, uint64_t value) {
  char digits[20];
  int count = 0;
  do {
    digits[count++] = (char)('0' + value % 10);
  } while ((value /= 10) != 0);
  while (count > 0) *out++ = digits[--count];
  return out;
}

// Steele and White's method: the fewest digits that read back as the positive
// double `bits`, when it stands for a float or a double. Sets the power of ten
// of the first digit, and returns their count.
static int shortest_digits(uint64_t bits, int is_float, char* digits,
                           int* power) {
  int exponent = (int)(bits >> 52);
  uint64_t mantissa = bits & ((UINT64_C(1) << 52) - 1);
  if (exponent != 0) mantissa |= UINT64_C(1) << 52;
  exponent = (exponent != 0 ? exponent : 1) - 1075;
  const int lowest = is_float ? -149 : -1074;
  int unused = is_float ? 29 : 0;
  if (exponent + unused < lowest) unused = lowest - exponent;
  mantissa >>= unused;
  exponent += unused;
  const int lopsided = (mantissa & (mantissa - 1)) == 0 && exponent > lowest;
  const int even = (mantissa & 1) == 0;

  // The value is rest / unit, and what is within the margins rounds to it.
  natural rest, unit, below, above, gap;
  natural* const scaled[] = {&rest, &below, &above};
  set(&rest, 4 * mantissa);
  set(&unit, 4);
  set(&below, lopsided ? 1 : 2);
  set(&above, 2);
  raise_by(&unit, 2, -exponent);
  for (int k = 0; k < 3; ++k) raise_by(scaled[k], 2, exponent);
  for (*power = 0; compare(&rest, &unit) >= 0; ++*power) raise_by(&unit, 10, 1);
  int count = 0;
  for (int done = 0; !done;) {
    for (int k = 0; k < 3; ++k) raise_by(scaled[k], 10, 1);
    int digit = divide(&rest, &unit);
    gap = unit;
    subtract(&gap, &rest);
    const int down = compare(&rest, &below) < even && count + digit > 0;
    const int up = compare(&gap, &above) < even;
    done = down || up;
    digit += up && (!down || compare(&gap, &rest) < (digit & 1));
    if (count == 0) --*power;
    if (count + digit > 0) digits[count++] = (char)('0' + digit);
  }
  if (digits[0] > '9') {
    digits[0] = '1';
    ++*power;
  }
  return count;
}

static char* write_real(char* out, uint64_t bits, int is_float) {
  if (bits == 0) return write_whole(out, 0);
  if (bits >= kInfinity) {
    __builtin_memcpy(out, bits == kInfinity ? "INF" : "NaN", 3);
    return out + 3;
  }
  char digits[20];
  int power = 0;
  const int count = shortest_digits(bits, is_float, digits, &power);
  const int scientific = power < -4 || power >= 16;
  const int units = scientific ? 0 : power;
  for (int k = units < 0 ? units : 0; k < count || k <= units; ++k) {
    if (k == units + 1) *out++ = '.';
    *out++ = k >= 0 && k < count ? digits[k] : '0';
  }
  if (!scientific) return out;
  *out++ = 'e';
  *out++ = power < 0 ? '-' : '+';
  if (power > -10 && power < 0) *out++ = '0';
  return write_whole(out, (uint64_t)(power < 0 ? -power : power));
}

int kiln_rt_format_numbers(const kiln_call* call) {
  const uint64_t* numbers = kiln_call_input(call, 0);
  kiln_string* strings = kiln_call_output(call, 0);
  const int64_t kind = kiln_call_integer(call, 1);
  const int real = kind == KILN_NUMBER_FLOAT || kind == KILN_NUMBER_DOUBLE;
  for (int64_t i = 0; i < kiln_call_integer(call, 0); ++i) {
    char text[32];
    char* end = text;
    uint64_t bits = numbers[i];
    if (kind != KILN_NUMBER_UNSIGNED && (bits & kSign) != 0) {
      bits = real ? bits ^ kSign : -bits;
      if (!real || bits <= kInfinity) *end++ = '-';
    }
    end = real ? write_real(end, bits, kind == KILN_NUMBER_FLOAT)
               : write_whole(end, bits);
    const int status =
        kiln_text_copy(call, text, (size_t)(end - text), &strings[i]);
    if (status != 0) return status;
  }
  return 0;
}
