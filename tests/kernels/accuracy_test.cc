// Where a kernel rounds: long sums, fast methods and half precision.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/kernels/fixture.h"

namespace kiln {
namespace {

using ::testing::HasSubstr;

class AccuracyTest : public KernelTest {
 protected:
  // Equal terms round the same way each time, which is the worst case.
  Value Steady(const Shape& shape, double value) {
    const Value x = Input(shape);
    return b_->Map(kF32, shape,
                   [&](const Index& i) { return Min(Abs(x(i)), 0) + value; });
  }

  // An image with zeros from row `dark` on, and a few extreme pixels above it.
  Value Spoilt(const Value& x, int dark) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
    return b_->Map(kF32, x.shape(), [&](const Index& i) {
      const auto at = [&](int row, int column, double value,
                          const Expr& other) {
        return Select(Eq(i[1], row) & Eq(i[2], column) & Eq(i[3], 3),
                      Like(other, value), other);
      };
      const Expr plain = Select(Lt(i[1], dark), x(i), Like(x(i), 0));
      return at(1, 1, 1e30, at(5, 6, kInfinity, at(9, 0, kNan, plain)));
    });
  }

  static bool Pairs() { return GetParam().facts.cpu.starts_with("znver"); }

  Value Dense(std::vector<int64_t> shape) {
    const Value whole = Weights(shape);
    return b_->Map(kF32, whole.shape(),
                   [&](const Index& i) { return whole(i) * 0.3 + 0.11; });
  }
};

TEST_P(AccuracyTest, LongSumsDoNotDrift) {
  // Added one by one, these would be off by 1e-3.
  constexpr Tolerance kSteady = {4e-6, 0};
  const Dim depth = Symbol();
  const Value left = Steady({7, depth}, 0.1);
  Check(MatMul(left, Steady({depth, 5}, 0.3)), {{255}, {256}, {257}, {100'003}},
        kSteady);
  for (const int axis : {0, 1}) {
    const Dim length = Symbol();
    const Value x =
        Steady(axis == 0 ? Shape{length, 9} : Shape{2, length}, 0.1);
    Check(b_->Reduce(kF32, {x.dim(1 - axis)}, {length}, Combiner::kSum,
                     [&](const Index& i, const Index& r) {
                       return axis == 0 ? x(r[0], i[0]) : x(i[0], r[0]);
                     }),
          {{64}, {65}, {200'003}}, kSteady);
  }
}

TEST_P(AccuracyTest, RunningSumsDoNotDrift) {
  for (const int columns : {1, 11}) {
    const Value x = Steady({Symbol(), columns}, 0.1);
    const Value terms = b_->Map(kF32, x.shape(), [&](const Index& i) {
      return Select(Eq(i[0], 70) & Eq(i[1], 2),
                    Like(x(i), std::numeric_limits<double>::infinity()), x(i));
    });
    Check(b_->PrefixScan(terms, 0, Combiner::kSum), {{0}, {64}, {65}, {30'003}},
          {4e-6, 0});
  }
}

TEST_P(AccuracyTest, EqualNumbersAreTheirOwnMean) {
  const Dim length = Symbol();
  const Value x = Steady({3, length}, 1234.567);
  const Value sum =
      b_->Reduce(kF32, {3}, {length}, Combiner::kSum,
                 [&](const Index& i, const Index& r) { return x(i[0], r[0]); });
  const Value mean = b_->Map(
      kF32, {3}, [&](const Index& i) { return sum(i) / Cast(kF32, length); });
  const Value centred = b_->Map(
      kF32, x.shape(), [&](const Index& i) { return x(i) - mean(i[0]); });
  Check(centred, {{0}, {3}, {1000}});
}

TEST_P(AccuracyTest, FastMethodsKeepExtremePixelsToTheirOwnOutputs) {
  // Sums of up to 800 products of up to 9, where the transforms round.
  constexpr Tolerance kTransformed = {1e-5, 2e-3};
  for (const int size : {3, 5}) {
    const std::string text =
        Check(Conv(Spoilt(Input({1, 22, 13, 32}), 14), size, 1, 35), {{}},
              kTransformed);
    EXPECT_EQ(absl::StrContains(text, " direct "),
              !GetParam().facts.optimize_size);
  }
  passes_.chooser = [](const Choice&) { return "winograd4-fresh"; };
  Check(Conv(Spoilt(Input({1, 22, 13, 32}), 14), 3, 1, 35), {{}}, kTransformed);
}

// Every output of the last tiles has the huge pixel in its window.
TEST_P(AccuracyTest, FastMethodsSpareAFilterThatIgnoresAHugePixel) {
  for (const char* method : {"winograd2", "winograd4"}) {
    for (const int huge_channels : {1, 32}) {
      passes_.chooser = [&](const Choice&) { return method; };
      const Value x = Input({1, 10, 10, 32});
      const Value image = b_->Map(kF32, x.shape(), [&](const Index& i) {
        return Select(Eq(i[1], 8) & Eq(i[2], 8) & Lt(i[3], huge_channels),
                      Like(x(i), 1e7), x(i));
      });
      const Value dense = Dense({3, 3, 32, 32});
      const Value pruned = b_->Map(kF32, dense.shape(), [&](const Index& i) {
        return Select(Eq(i[0], 1) & Eq(i[1], 1) & Eq(i[3], 5),
                      Like(dense(i), 0), dense(i));
      });
      const Value y =
          b_->Reduce(kF32, x.shape(), {3, 3, 32}, Combiner::kSum,
                     [&](const Index& i, const Index& r) {
                       const Dim row = i[1] + r[0] - 1;
                       const Dim column = i[2] + r[1] - 1;
                       const Expr pixel = image(0, row, column, r[2]);
                       return Guard(Ge(row, 0) & Lt(row, 10) & Ge(column, 0) &
                                        Lt(column, 10),
                                    pixel, Like(pixel, 0)) *
                              pruned(r[0], r[1], r[2], i[3]);
                     });
      EXPECT_EQ(absl::StrContains(Check(y, {{}}, {1e-4, 2e-3}), " direct "),
                !GetParam().facts.optimize_size);
    }
  }
}

TEST_P(AccuracyTest, FastMethodsLeaveZerosExact) {
  const Value y = Conv(Spoilt(Input({1, 22, 13, 32}), 14), 3, 1, 35);
  Check(b_->Map(kF32, {7, 13, 35},
                [&](const Index& i) { return y(0, i[0] + 15, i[1], i[2]); }));
}

TEST_P(AccuracyTest, HalfPrecisionIsNoWorseThanF16) {
  passes_.precision = Precision::kHalf;
  passes_.chooser = [](const Choice& choice) {
    return choice.decision == "instruction"
               ? std::ranges::max(
                     choice.candidates, {},
                     [](const auto& name) { return name != "fma"; })
               : "";
  };
  // f16 would round each operand by up to 2^-11, of about 2 and 0.6.
  constexpr Tolerance kHalf = {0, 0x1p-11 * 2 * 0.6 * 2 * 18};
  EXPECT_THAT(Check(MatMul(Input({Symbol(), 331}), Dense({331, 150})),
                    {{0}, {1}, {2}, {15}}, kHalf),
              HasSubstr("_i16"));
  EXPECT_THAT(
      Check(Activate(Conv(Input({2, 9, 8, 17}), 3, 2, 33)), {{}}, kHalf),
      HasSubstr("_i16"));
}

TEST_P(AccuracyTest, PairedProductsFollowEachOutputsOwnTerms) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  for (const auto& [depth, narrow] :
       {std::pair(256, false), {601, false}, {605, true}}) {
    const Value x = Input({Symbol(), depth});
    const Value rows = b_->Map(kF32, x.shape(), [&](const Index& i) {
      const auto in = [&](int row, const Expr& special, const Expr& other) {
        return Select(Eq(i[0], row), special, other);
      };
      const auto with = [&](double value, const Expr& rest) {
        return Select(Eq(i[1], 6), Like(rest, value), rest);
      };
      const Expr plain = Abs(x(i)) * 0.7;
      return in(
          1, plain * 0,
          in(2, plain * 1e-12,
             in(3, plain * 1e12,
                in(9, with(1, plain * 0),
                   in(16, with(kInfinity, plain),
                      in(23, plain * 1e30, in(30, plain * 1e-30, plain)))))));
    });
    // With terms of one sign, an output is as large as its terms.
    Tensor weights(kF32, {depth, 200});
    for (int64_t i = 0; i < weights.size(); ++i) {
      const double size =
          i / 200 == 6 && i % 7 == 0
              ? 1e-6
              : 0.1 + static_cast<double>(random_() % 1000) / 999;
      const Scalar weight = Scalar::FromDouble(narrow ? DType::kBF16 : kF32,
                                               i % 200 == 5 ? 0
                                               : i % 2 == 0 ? size
                                                            : -1e5 * size);
      weights.Set(i, Scalar::FromDouble(kF32, weight.ToDouble()));
    }
    graph_.expected = {{x.dim(0), 100}};
    EXPECT_EQ(absl::StrContains(Check(MatMul(rows, Value(weights)),
                                      {{1}, {7}, {53}}, {2e-6, 0}),
                                "paired"),
              Pairs());
  }
}

TEST_P(AccuracyTest, PairedProductsTakeWindowsAndSeveralBlocks) {
  constexpr Tolerance kPaired = {1e-5, 1e-4};
  const Value x = Input({2, 41, 29, 21});
  const Value w = Dense({3, 3, 21, 192});
  const Value y = b_->Reduce(
      kF32, {2, 21, 15, 192}, {3, 3, 21}, Combiner::kSum,
      [&](const Index& i, const Index& r) {
        const Dim row = 2 * i[1] + r[0] - 1;
        const Dim column = 2 * i[2] + r[1] - 1;
        return Guard(InRange(row, 41) & InRange(column, 29),
                     x(i[0], row, column, r[2]), Expr::Float(kF32, 0)) *
               w(r[0], r[1], r[2], i[3]);
      });
  EXPECT_EQ(absl::StrContains(Check(y, {{}}, kPaired), "paired"), Pairs());
}

// Their scratch comes from the heap, with the last product's packed rows in it.
TEST_P(AccuracyTest, PairedProductsTakeARowCountThatDependsOnData) {
  const Value x = Input({40, 256});
  const Dim rows = b_->ToDim(
      Cast(DType::kI64, Min(Abs(x(Index{0, 0})), 0) + 40), 0, 1 << 20);
  Value y = b_->Map(kF32, {rows, 256}, [&](const Index& i) {
    return Abs(x(Mod(i[0], 40), i[1]));
  });
  for (int layer = 0; layer < 8; ++layer) {
    const Value w = Dense({256, 256});
    y = MatMul(y, b_->Map(kF32, w.shape(),
                          [&](const Index& i) { return Abs(w(i)) * 0.1; }));
  }
  const std::vector<std::vector<int64_t>> runs(4);
  EXPECT_EQ(absl::StrContains(Check(y, runs, {1e-5, 0}), "paired"), Pairs());
}

TEST_P(AccuracyTest, QuantisingRoundsTiesToEvenAndSaturates) {
  for (const DType type : {DType::kU8, DType::kI8}) {
    for (const bool back : {false, true}) {
      const Value x = Input({1200});
      Check(b_->Map(back ? kF32 : type, x.shape(), [&](const Index& i) {
        const Expr steps =
            Cast(kF32, i[0] - 600) * 0.25 + 0 / x(i);  // NaN where x is 0
        const Expr level = Cast(type, Min(Max(Round(steps / 0.5) + 7,
                                              Scalar::Lowest(type).ToDouble()),
                                          Scalar::Highest(type).ToDouble()));
        return back ? Cast(kF32, Cast(DType::kI32, level) - 7) : level;
      }));
    }
  }
}

TEST_P(AccuracyTest, FourBitWeightsMultiplyBytesExactly) {
  for (const auto& [type, block] :
       {std::pair(DType::kU4, 32), {DType::kI4, 16}, {DType::kU4, 64}}) {
    const Dim rows = Symbol();
    const Value steps = Input({rows, 128}, DType::kI8);
    const Value sizes = Input({rows, 128 / block});
    const Value bytes = Weights({150, 64}, DType::kU8);
    const Value scales = Weights({150, 128 / block});
    const Value levels = b_->Map(type, {150, 128}, [&](const Index& i) {
      return bytes(i[0], FloorDiv(i[1], 2)) >>
             Cast(DType::kU8, Mod(i[1], 2) * 4);
    });
    const Value x = b_->Map(kF32, {rows, 128}, [&](const Index& i) {
      return Cast(kF32, steps(i)) * sizes(i[0], FloorDiv(i[1], block));
    });
    const Value w = b_->Map(kF32, {128, 150}, [&](const Index& i) {
      return Cast(kF32, Cast(DType::kI32, levels(i[1], i[0])) - 5) *
             scales(i[1], FloorDiv(i[0], block));
    });
    EXPECT_EQ(absl::StrContains(Check(MatMul(x, w), {{1}, {3}, {20}}),
                                "instruction fma, format nibbles"),
              GetParam().facts.optimize_size);
  }
}

INSTANTIATE_TEST_SUITE_P(
    Targets, AccuracyTest,
    ::testing::Values(
        Machine{"avx2", {.cpu = "x86-64-v3"}},
        Machine{"zen3", {.cpu = "znver3"}},
        Machine{"avx512", {.cpu = "znver5"}},
        Machine{"i8mm", {.target = "aarch64-linux-gnu", .cpu = "neoverse-v1"}},
        Machine{"scalar",
                {.target = "arm", .cpu = "cortex-m4", .optimize_size = true}},
        Machine{"relaxed", {.target = "wasm"}},
        Machine{"simd128", {.target = "wasm"}, Engine::kWithoutRelaxedSimd}),
    ::testing::PrintToStringParamName());

}  // namespace

}  // namespace kiln
