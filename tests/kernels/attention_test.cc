// Attention under masks: the keys that a tile skips, and the online softmax.

#include <cstdint>
#include <limits>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "gtest/gtest.h"
#include "tests/kernels/fixture.h"

namespace kiln {
namespace {

constexpr double kLowest = std::numeric_limits<float>::lowest();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// What a row gives if all its scores are minus infinity.
enum class Blind : uint8_t { kNan, kZeroByFloors, kZeroForNan };

class AttentionTest : public KernelTest {
 protected:
  // `bias` gets a query and a key.
  Value Attend(Dim queries, Dim keys, Blind blind,
               absl::FunctionRef<Expr(Dim, Dim)> bias) {
    const Value q = Input({queries, 8});
    const Value k = Input({keys, 8});
    const Value v = Input({keys, 20});
    const Shape shape = {queries, keys};
    const Value noise = Input(shape);  // so that the mask reads memory
    const Value products = b_->Reduce(kF32, shape, {8}, Combiner::kSum,
                                      [&](const Index& i, const Index& r) {
                                        return q(i[0], r[0]) * k(i[1], r[0]);
                                      });
    const Value scores = b_->Map(kF32, shape, [&](const Index& i) {
      return products(i) * 0.125 + (bias(i[0], i[1]) + Min(Abs(noise(i)), 0));
    });
    const auto over_keys = [&](const Value& x, Combiner combiner,
                               double floor) {
      const Value all = b_->Reduce(
          kF32, {queries, 1}, {keys}, combiner,
          [&](const Index& i, const Index& r) { return x(i[0], r[0]); });
      if (blind != Blind::kZeroByFloors) return all;
      return b_->Map(kF32, all.shape(),
                     [&](const Index& i) { return Max(all(i), floor); });
    };
    const Value largest = over_keys(scores, Combiner::kMax, kLowest);
    const Value powers = b_->Map(kF32, shape, [&](const Index& i) {
      return Exp(scores(i) - largest(i[0], 0));
    });
    const Value total = over_keys(powers, Combiner::kSum, 1);
    return MatMul(b_->Map(kF32, shape,
                          [&](const Index& i) {
                            const Expr weight =
                                powers(i) * (1 / total(i[0], 0));
                            return blind == Blind::kZeroForNan
                                       ? Select(Ne(weight, weight),
                                                Like(weight, 0), weight)
                                       : weight;
                          }),
                  v);
  }

  static Expr Mask(const Expr& visible, double hidden) {
    return Select(visible, Expr::Float(kF32, 0), Expr::Float(kF32, hidden));
  }

  static void ExpectUses(const std::string& text, const std::string& symbol) {
    EXPECT_EQ(absl::StrContains(text, symbol), !GetParam().facts.optimize_size)
        << text;
  }
};

TEST_P(AttentionTest, SkipsOnlyLastKeysThatHaveNoWeight) {
  const Dim length = Symbol();
  // Row 30 sees no key, and so weighs them all. Row 50 sees the last one.
  const Value y = Attend(length, length, Blind::kNan, [&](Dim row, Dim key) {
    return Mask(
        (Le(key, row) & Ne(row, 30)) | (Eq(row, 50) & Eq(key, length - 1)),
        kLowest);
  });
  ExpectUses(Check(y, {{0}, {1}, {2}, {29}, {131}}, {1e-5, 1e-5}), "hidden");
}

TEST_P(AttentionTest, SkipsOnlyFirstKeysThatHaveNoWeight) {
  const Dim queries = Symbol();
  const Dim keys = Symbol();
  // A sliding window, but row 30 sees no key, and row 50 also sees the second.
  const Value y = Attend(queries, keys, Blind::kNan, [&](Dim row, Dim key) {
    const Dim last = keys - queries + row;
    return Mask((Le(key, last) & Gt(key, last - 300) & Ne(row, 30)) |
                    (Eq(row, 50) & Eq(key, 1)),
                kLowest);
  });
  ExpectUses(Check(y, {{1, 700}, {3, 0}, {7, 1}, {100, 364}, {131, 900}},
                   {1e-5, 1e-5}),
             "passed");
}

TEST_P(AttentionTest, BlocksOfKeysAgreeOnRowsThatAreHiddenOrNotFinite) {
  for (const Blind blind :
       {Blind::kNan, Blind::kZeroByFloors, Blind::kZeroForNan}) {
    const Dim keys = Symbol();
    const Value y = Attend(14, keys, blind, [&](Dim row, Dim key) {
      const auto only = [&](int which, const Expr& where, double value) {
        return Mask(Not(Eq(row, which) & where), value);
      };
      // The scores rise with the key, so that each block has a new largest.
      return Cast(kF32, key) * 0.01 + only(1, Ge(key, 0), -kInfinity) +
             only(2, Lt(key, 600), -kInfinity) +
             only(3, Eq(key, 300), kInfinity) +
             only(4, Eq(key, 5), std::numeric_limits<double>::quiet_NaN()) +
             only(5, Eq(key, 7), 200) + only(6, Eq(key, 650), 200);
    });
    ExpectUses(Check(y, {{0}, {1}, {256}, {257}, {700}}, {1e-5, 1e-5}),
               "block in");
  }
}

INSTANTIATE_TEST_SUITE_P(
    Targets, AttentionTest,
    ::testing::Values(Machine{"avx2", {.cpu = "x86-64-v3"}},
                      Machine{"avx512", {.cpu = "znver4"}},
                      Machine{"small",
                              {.cpu = "x86-64-v3", .optimize_size = true}},
                      Machine{"wasm", {.target = "wasm"}}),
    ::testing::PrintToStringParamName());

}  // namespace
}  // namespace kiln
