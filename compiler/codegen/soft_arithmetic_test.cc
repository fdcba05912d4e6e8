// The arithmetic of CPUs without the instructions, against this CPU's.

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <vector>

#include "gtest/gtest.h"
#include "runtime/soft_float.h"
#include "runtime/soft_integer.h"

namespace kiln::codegen {
namespace {

// Runs of ones and zeros, which reach ties, carries and every special value;
// then noise of every length.
template <typename Word>
std::vector<Word> Patterns(int mantissa_bits) {
  constexpr int kBits = std::numeric_limits<Word>::digits;
  const Word one = Word{1} << mantissa_bits;
  const Word bias = (Word{1} << (kBits - 2 - mantissa_bits)) - 1;
  const Word digits = mantissa_bits;
  std::mt19937_64 random(1);
  std::vector<Word> words;
  for (const Word exponent :
       {Word{0}, Word{1}, Word{2}, digits, bias / 2, bias - 150, bias - 127,
        bias - digits - 2, bias - digits - 1, bias - 1, bias, bias + 1,
        bias + 30, bias + 62, bias + 127, 2 * bias, 2 * bias + 1}) {
    for (const Word fraction :
         {Word{0}, Word{1}, Word{3}, one / 2, one / 2 + 1, one - 2, one - 1,
          one >> 24, 3 * (one >> 24), static_cast<Word>(random() % one)}) {
      words.push_back(exponent * one + fraction);
      words.push_back(words.back() ^ Word{1} << (kBits - 1));
    }
  }
  for (int i = 0; i < 3 * kBits; ++i) {
    words.push_back(static_cast<Word>(random()) >> i % kBits);
    words.push_back(bias * one + static_cast<Word>(random() % (8 * one)));
  }
  return words;
}

template <typename Float, typename Word>
bool Same(Word actual, Float expected) {
  return std::isnan(expected) ? std::isnan(std::bit_cast<Float>(actual))
                              : actual == std::bit_cast<Word>(expected);
}

#define TEST_FORMAT(Name, format, Float, Word)                                 \
  TEST(SoftArithmeticTest, Name) {                                             \
    const auto words = Patterns<Word>(std::numeric_limits<Float>::digits - 1); \
    for (const Word a : words) {                                               \
      const auto x = std::bit_cast<Float>(a);                                  \
      for (const Word b : words) {                                             \
        const auto y = std::bit_cast<Float>(b);                                \
        const int order =                                                      \
            std::isunordered(x, y) ? KILN_UNORDERED : (x > y) - (x < y);       \
        ASSERT_TRUE(Same(add_##format(a, b), x + y)) << a << " " << b;         \
        ASSERT_TRUE(Same(multiply_##format(a, b), x * y)) << a << " " << b;    \
        ASSERT_TRUE(Same(divide_##format(a, b), x / y)) << a << " " << b;      \
        ASSERT_EQ(compare_##format(a, b), order) << a << " " << b;             \
      }                                                                        \
      if (std::abs(x) < 0x1p31) {                                              \
        ASSERT_EQ(to_int32_##format(a), static_cast<int32_t>(x) + 0U);         \
      }                                                                        \
      if (std::abs(x) < 0x1p63) {                                              \
        ASSERT_EQ(to_int64_##format(a), static_cast<int64_t>(x) + 0ULL);       \
      }                                                                        \
    }                                                                          \
    for (const uint64_t n : Patterns<uint64_t>(52)) {                          \
      const auto s = static_cast<int64_t>(n);                                  \
      ASSERT_TRUE(Same(from_unsigned_##format(n), static_cast<Float>(n)));     \
      ASSERT_TRUE(Same(from_signed_##format(s), static_cast<Float>(s)));       \
    }                                                                          \
  }

TEST_FORMAT(F32, f32, float, uint32_t)
TEST_FORMAT(F64, f64, double, uint64_t)

TEST(SoftArithmeticTest, ConvertsBetweenFormats) {
  for (const uint32_t a : Patterns<uint32_t>(23)) {
    ASSERT_TRUE(Same(widen_f32(a), double{std::bit_cast<float>(a)})) << a;
  }
  for (const uint64_t a : Patterns<uint64_t>(52)) {
    ASSERT_TRUE(
        Same(narrow_f64(a), static_cast<float>(std::bit_cast<double>(a))))
        << a;
  }
}

TEST(SoftArithmeticTest, Integers) {
  const std::vector<uint64_t> words = Patterns<uint64_t>(52);
  for (const uint64_t a : words) {
    const auto x = static_cast<int64_t>(a);
    for (int count = 0; count < 64; ++count) {
      ASSERT_EQ(shift_left_u64(a, count), a << count);
      ASSERT_EQ(shift_right_u64(a, count), a >> count);
      ASSERT_EQ(static_cast<int64_t>(shift_right_i64(x, count)), x >> count);
    }
    for (const uint64_t b : words) {
      ASSERT_EQ(multiply_u64(a, b), a * b);
      const auto y = static_cast<int64_t>(b);
      if (y == 0 || y == -1) continue;
      ASSERT_EQ(divide_u64(a, b).quotient, a / b);
      const division64 result = divide_i64(x, y);
      ASSERT_EQ(static_cast<int64_t>(result.quotient), x / y);
      ASSERT_EQ(static_cast<int64_t>(result.remainder), x % y);
    }
  }
}

}  // namespace
}  // namespace kiln::codegen
