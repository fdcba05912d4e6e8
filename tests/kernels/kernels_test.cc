// Each kernel, at sizes that fill no vector or tile.

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/kernels/fixture.h"

namespace kiln {
namespace {

using ::testing::HasSubstr;

TEST_P(KernelTest, ProductWithEveryRaggedEdge) {
  for (int64_t columns : {2, 10, 64, 555}) {
    const Value x = Input({Symbol(), 37});
    EXPECT_THAT(Check(Activate(MatMul(x, Weights({37, columns}))),
                      {{0}, {1}, {2}, {3}, {4}, {5}, {6}, {7}, {15}, {400}}),
                HasSubstr("product"));
  }
}

TEST_P(KernelTest, ProductOfTwoInputsOfAnySize) {
  const Dim rows = Symbol();
  const Dim depth = Symbol();
  const Value x = Input({rows, depth});
  Check(MatMul(x, Input({depth, Symbol()})),
        {{1, 1, 1}, {3, 0, 5}, {7, 9, 17}, {13, 66, 130}, {2, 3, 0}});
}

TEST_P(KernelTest, MatrixTimesVector) {
  Check(Activate(MatMul(Input({1, 131}), Weights({131, 77}))));
  // Beyond the cache, where distant panels go abreast and some are left over.
  Check(MatMul(Input({1, 131}), Weights({131, 555})));
  Check(Activate(MatMul(Input({Symbol(), 131}), Weights({131, 555}))),
        {{1}, {2}});
  const Value x = Input({1, 19});
  Check(MatMul(x, Input({19, 45})));
}

TEST_P(KernelTest, Convolutions) {
  Check(Activate(Conv(Input({1, 13, 11, 3}), 7, 2, 20)));
  Check(Activate(Conv(Input({2, 9, 8, 17}), 3, 2, 33)));
  Check(Activate(Conv(Input({1, 5, 5, 1}), 3, 1, 8)));
  const Dim batch = Symbol();
  const Dim height = Symbol();
  Check(Conv(Input({batch, height, Symbol(), 16}), 5, 1, 7),
        {{1, 1, 1}, {2, 6, 3}, {0, 4, 4}});
}

TEST_P(KernelTest, WinogradConvolutions) {
  // Sums of 450 products of up to 9, where the transforms round.
  constexpr Tolerance kTransformed = {0, 2e-3};
  Check(Activate(Conv(Input({1, 30, 27, 50}), 3, 1, 67)), {{}}, kTransformed);
  Check(Activate(Conv(Input({1, 6, 7, 128}), 3, 1, 128)), {{}}, kTransformed);
  // Fewer channels than the widest vectors have lanes.
  Check(Activate(Conv(Input({1, 16, 15, 9}), 3, 1, 15)), {{}}, kTransformed);
  const Dim batch = Symbol();
  const Dim height = Symbol();
  Check(Activate(Conv(Input({batch, height, Symbol(), 48}), 3, 1, 64)),
        {{1, 1, 1}, {2, 9, 6}, {1, 13, 18}, {1, 0, 3}}, kTransformed);
}

TEST_P(KernelTest, WinogradAlongALine) {
  // Sums of up to 440 products of up to 9, where the transforms round.
  constexpr Tolerance kTransformed = {0, 2e-3};
  for (const auto& [size, dilation] :
       {std::pair(3, 1), {4, 1}, {5, 2}, {11, 3}}) {
    const Dim length = Symbol();
    const Value x = Input({2, length, 40});
    const Value w = Weights({45, 40, size});
    const Value y =
        b_->Reduce(kF32, {2, length, 45}, {size, 40}, Combiner::kSum,
                   [&](const Index& i, const Index& r) {
                     const Dim at = i[1] + (r[0] - size / 2) * dilation;
                     return Guard(InRange(at, length), x(i[0], at, r[1]),
                                  Expr::Float(kF32, 0)) *
                            w(i[2], r[1], r[0]);
                   });
    EXPECT_EQ(absl::StrContains(
                  Check(Activate(y), {{0}, {1}, {14}, {230}}, kTransformed),
                  "line_output"),
              !GetParam().facts.optimize_size);
  }
  Check(Activate(Conv(Input({1, 22, 9, 16}), 5, 1, 35)), {{}}, kTransformed);
}

TEST_P(KernelTest, DepthwiseAndPooling) {
  for (const bool known : {true, false}) {
    for (const auto& [size, stride] : {std::pair(3, 1), {3, 2}, {5, 1}}) {
      const std::vector<std::vector<int64_t>> sizes =
          known ? std::vector<std::vector<int64_t>>{{}}
                : std::vector<std::vector<int64_t>>{{1}, {4}, {23}};
      const Value x = Input({2, 5, known ? Dim(31) : Symbol(), 21});
      const Value w = Weights({21, size, size});
      const Value filtered =
          Window(x, size, stride, 21, 1, Combiner::kSum,
                 [&](const Index& i, const Index& r, const Expr& inside,
                     Dim row, Dim column) {
                   return Guard(inside, x(i[0], row, column, i[3]),
                                Expr::Float(kF32, 0)) *
                          w(i[3], r[0], r[1]);
                 });
      Check(Window(filtered, 3, 2, 21, 1, Combiner::kMax,
                   [&](const Index& i, const Index&, const Expr& inside,
                       Dim row, Dim column) {
                     return Guard(inside, filtered(i[0], row, column, i[3]),
                                  Identity(Combiner::kMax, kF32));
                   }),
            sizes);
    }
  }
}

// The first may do a point twice. The second overwrites the first, so must not.
TEST_P(KernelTest, WindowsAlongRowsOfAnyLength) {
  const Value x = Input({9, Symbol()});
  const auto pool = [&](Combiner combiner) {
    return b_->Reduce(kF32, {7, Max(x.dim(1) - 2, 0)}, {3, 3}, combiner,
                      [&](const Index& i, const Index& r) {
                        return x(i[0] + r[0], i[1] + r[1]);
                      });
  };
  const Value largest = pool(Combiner::kMax);
  const Value least = pool(Combiner::kMin);
  Check(b_->Map(kF32, least.shape(),
                [&](const Index& i) { return largest(i) - least(i); }),
        {{0}, {5}, {10}, {11}, {22}, {39}});
}

TEST_P(KernelTest, MaximumKeepsNanInAnyLane) {
  const Dim length = Symbol();
  const Value x = Input({length, length});
  Check(b_->Reduce(kF32, {length}, {length}, Combiner::kMax,
                   [&](const Index& i, const Index& r) {
                     const Expr hit = Eq(i[0], 2 * r[0]);
                     return Sqrt(Select(hit, Expr::Float(kF32, -1),
                                        Abs(x(i[0], r[0]))));
                   }),
        {{0}, {1}, {9}, {150}});
}

TEST_P(KernelTest, LongRowsAreReducedInTheOrderOfMemory) {
  for (const Combiner combiner : {Combiner::kSum, Combiner::kMax}) {
    const Value x = Input({2, Symbol(), 4501});
    const std::string text =
        Check(Activate(b_->Reduce(kF32, {2, 4501}, {x.dim(1)}, combiner,
                                  [&](const Index& i, const Index& r) {
                                    return x(i[0], r[0], i[1]);
                                  })),
              {{0}, {3}, {22}});
    EXPECT_EQ(absl::StrContains(text, "columns 2048"),
              !GetParam().facts.optimize_size);
  }
}

TEST_P(KernelTest, SoftmaxIsOneKernel) {
  const Dim rows = Symbol();
  EXPECT_THAT(Check(Softmax(Input({rows, Symbol()})),
                    {{1, 1}, {3, 0}, {9, 7}, {17, 133}}, kRounding),
              HasSubstr("tiled"));
}

TEST_P(KernelTest, Attention) {
  const Dim length = Symbol();
  const Value q = Input({length, 3, 8});
  const Value k = Input({length, 3, 8});
  const Value v = Input({length, 3, 8});
  const Value weights =
      Softmax(b_->Reduce(kF32, {3, length, length}, {8}, Combiner::kSum,
                         [&](const Index& i, const Index& r) {
                           return q(i[1], i[0], r[0]) * k(i[2], i[0], r[0]);
                         }));
  const Value mixed =
      b_->Reduce(kF32, {3, length, 8}, {length}, Combiner::kSum,
                 [&](const Index& i, const Index& r) {
                   return weights(i[0], i[1], r[0]) * v(r[0], i[0], i[2]);
                 });
  EXPECT_THAT(Check(b_->Transpose(mixed, {1, 0, 2}), {{0}, {1}, {5}, {70}},
                    {1e-5, 1e-5}),
              HasSubstr("tiled"));
}

TEST_P(KernelTest, HeadsThatShareKeysAreRowsOfOneProduct) {
  for (const int group : {2, 7, 14}) {
    const Dim tokens = Symbol();
    const Dim keys = Symbol();
    const Value q = Input({2, 14, tokens, 20});
    const Value k = Input({keys, 2, 14 / group, 20});
    const Value v = Input(k.shape());
    const Value weights =
        Softmax(b_->Reduce(kF32, {2, 14, tokens, keys}, {20}, Combiner::kSum,
                           [&](const Index& i, const Index& r) {
                             return q(i[0], i[1], i[2], r[0]) *
                                    k(i[3], i[0], FloorDiv(i[1], group), r[0]);
                           }));
    const Value mixed =
        b_->Reduce(kF32, q.shape(), {keys}, Combiner::kSum,
                   [&](const Index& i, const Index& r) {
                     return weights(i[0], i[1], i[2], r[0]) *
                            v(r[0], i[0], FloorDiv(i[1], group), i[3]);
                   });
    EXPECT_THAT(
        Check(mixed, {{0, 3}, {1, 1}, {1, 70}, {2, 9}, {19, 40}}, {1e-5, 1e-5}),
        HasSubstr(absl::StrCat(",", group, "*s0,")));
  }
}

TEST_P(KernelTest, QuantisedProductsAreExact) {
  for (int64_t depth : {1, 7, 66, 200}) {
    const Value x = Input({Symbol(), depth}, DType::kU8);
    // Weights of seven bits take other instructions.
    const Value w(
        Noise(DType::kI8, {depth, 329}, depth > 7 && depth < 200 ? 64 : 127));
    const auto dequantise = [&](const Value& q, int zero) {
      return b_->Map(kF32, q.shape(), [&](const Index& i) {
        return Cast(kF32, Cast(DType::kI32, q(i)) - zero) * 0.5;
      });
    };
    Check(MatMul(dequantise(x, 100), dequantise(w, 0)), {{1}, {5}, {20}});
  }
}

TEST_P(KernelTest, QuantisedConvolutionsPadWithTheZeroPoint) {
  for (DType type : {DType::kU8, DType::kI8}) {
    // The most take Winograd's method where pairs of i16 are multiplied.
    for (int64_t channels : {3, 20, 66}) {
      const Value x = Input({1, 11, 7, channels}, type);
      const Value zero = Input({}, type);
      const Value w = Weights({19, channels, 3, 3}, DType::kI8);
      Check(b_->Reduce(DType::kI32, {1, 11, 7, 19}, {3, 3, channels},
                       Combiner::kSum, [&](const Index& i, const Index& r) {
                         const Dim row = i[1] + r[0] - 1;
                         const Dim column = i[2] + r[1] - 1;
                         const Expr steps =
                             Cast(DType::kI32, x(i[0], row, column, r[2])) -
                             Cast(DType::kI32, zero());
                         return Guard(InRange(row, 11) & InRange(column, 7),
                                      steps, Like(steps, 0)) *
                                Cast(DType::kI32, w(i[3], r[2], r[0], r[1]));
                       }));
    }
  }
}

TEST_P(KernelTest, QuantisationRoundsTiesToEvenAndSaturates) {
  for (const bool known : {true, false}) {
    const Value x = Input({37, 40});
    const Value zeros = Input({37}, DType::kU8);
    Check(b_->Map(DType::kU8, x.shape(), [&](const Index& i) {
      // Halves from -370 to 370, NaN and infinities.
      const Expr step = Cast(kF32, i[1] * 37 + i[0] - 740) * 0.5;
      const Expr value = Select(Eq(x(i), 3), step / (x(i) - 3),
                                Select(Eq(x(i), 2), Sqrt(-x(i)), step));
      const Expr zero = known ? Like(step, 7) : Cast(kF32, zeros(i[0]));
      return Min(Max(Round(value) + zero, 0), 255);
    }));
  }
}

TEST_P(KernelTest, FunctionsOfAByteAreLookedUp) {
  for (DType type : {DType::kU8, DType::kI8}) {
    const Value x = Input({61, 37}, type);
    const Value gain = Input({37});
    const Value y = b_->Map(kF32, x.shape(), [&](const Index& i) {
      const Expr level = Cast(kF32, x(i)) * 0.03;
      return Exp(Tanh(level)) * Erf(Tanh(Exp(level))) * gain(i[1]);
    });
    EXPECT_EQ(absl::StrContains(Check(y, {{}}, kRounding), "f32[256]"),
              !TargetFor(GetParam()).SavesMemory());
  }
}

TEST_P(KernelTest, EveryByteIsLookedUpInAnyLane) {
  for (DType type : {DType::kU8, DType::kI8}) {
    const Value x = Input({Symbol()}, type);
    const Value y = b_->Map(type, x.shape(), [&](const Index& i) {
      Expr hash = Cast(DType::kU32, x(i) + Cast(type, i[0]));
      for (int round = 0; round < 20; ++round) hash = (hash >> 3) ^ (hash * 77);
      return hash;
    });
    graph_.expected = {{x.dim(0), 4096}};
    EXPECT_EQ(absl::StrContains(Check(y, {{0}, {15}, {40}, {9001}}), "8[256]"),
              !TargetFor(GetParam()).SavesMemory());
  }
}

TEST_P(KernelTest, DepthwiseLayersAndPoolingKeepBytes) {
  const auto requantise = [&](const Value& y, double scale, int zero) {
    const Value bytes = b_->Map(DType::kU8, y.shape(), [&](const Index& i) {
      return Min(Max(Round(y(i) / scale) + zero, 0), 255);
    });
    return b_->Map(kF32, y.shape(), [&](const Index& i) {
      return Cast(kF32, Cast(DType::kI32, bytes(i)) - zero) * scale;
    });
  };
  for (const int stride : {1, 2}) {
    const Value x = requantise(Input({1, Symbol(), 13, 21}), 0.25, 100);
    const Value levels = Weights({21, 5, 5}, DType::kI8);
    const Value w = b_->Map(kF32, levels.shape(), [&](const Index& i) {
      return Cast(kF32, levels(i)) * 0.125;
    });
    const Value y =
        requantise(Window(x, 5, stride, 21, 1, Combiner::kSum,
                          [&](const Index& i, const Index& r,
                              const Expr& inside, Dim row, Dim column) {
                            return Guard(inside, x(i[0], row, column, i[3]),
                                         Expr::Float(kF32, 0)) *
                                   w(i[3], r[0], r[1]);
                          }),
                   2, 131);
    const Value pooled =
        b_->Reduce(kF32, {1, y.dim(1), 3, 21}, {2}, Combiner::kMax,
                   [&](const Index& i, const Index& r) {
                     return y(0, i[1], 2 * i[2] + r[0], i[3]);
                   });
    const std::string text = Check(requantise(pooled, 2, 131), {{0}, {1}, {9}});
    EXPECT_THAT(text, ::testing::ContainsRegex(": u8[^=]* = reduce sum"));
    EXPECT_THAT(text,
                HasSubstr("then f32(i32(acc) - i32(131))"));  // the pooling
  }
}

TEST_P(KernelTest, ThreadsShareAScatterAndKeepItsOrder) {
  for (int axis = 0; axis < 3; ++axis) {
    const Value base = Input({Symbol(), 20, Symbol()});
    const Value updates = Input(base.shape());
    const Value places = Input(base.shape(), DType::kU8);
    Check(b_->Scatter(base, base.shape(), std::nullopt,
                      [&](const Index& i) {
                        std::vector<Expr> index(i.begin(), i.end());
                        index[axis] =
                            Cast(DType::kI64, places(i)) % Expr(base.dim(axis));
                        return GraphBuilder::Update{index, updates(i)};
                      }),
          {{1, 1}, {3, 0}, {30, 333}});
  }
}

TEST_P(KernelTest, PointwiseAndPoolingTakeBands) {
  const Dim batch = Symbol();
  const Value wide = Activate(Conv(Input({batch, 46, 78, 5}), 3, 1, 21));
  const Value narrow = Conv(wide, 1, 1, 23);
  const Value pooled =
      b_->Reduce(kF32, {batch, 23, 39, 23}, {2, 2}, Combiner::kMax,
                 [&](const Index& i, const Index& r) {
                   return narrow(i[0], 2 * i[1] + r[0], 2 * i[2] + r[1], i[3]);
                 });
  const bool outgrows_cache = !GetParam().facts.optimize_size &&
                              TargetFor(GetParam()).l2_bytes <= 512 << 10;
  EXPECT_EQ(absl::StrContains(Check(pooled, {{0}, {2}}), "tiled"),
            outgrows_cache);
}

TEST_P(KernelTest, BandsCarryTheirHalos) {
  for (const int stride : {1, 2}) {
    const Dim height = stride == 1 ? Dim(45) : Symbol();
    const Value wide = Activate(Conv(Input({2, height, 61, 5}), 1, 1, 52));
    const Value w = Weights({52, 3, 3});
    const Value filtered =
        Window(wide, 3, stride, 52, 1, Combiner::kSum,
               [&](const Index& i, const Index& r, const Expr& inside, Dim row,
                   Dim column) {
                 return Guard(inside, wide(i[0], row, column, i[3]),
                              Expr::Float(kF32, 0)) *
                        w(i[3], r[0], r[1]);
               });
    using Sizes = std::vector<std::vector<int64_t>>;
    const std::string text =
        Check(Conv(filtered, 1, 1, 7),
              stride == 1 ? Sizes{{}} : Sizes{{0}, {1}, {6}, {7}, {29}});
    EXPECT_EQ(absl::StrContains(text, " carry "),
              !GetParam().facts.optimize_size);
  }
}

TEST_P(KernelTest, WeightsThatAreStoredNarrowGiveTheSameSums) {
  passes_.disabled.clear();
  EXPECT_THAT(Check(MatMul(Input({Symbol(), 131}), Weights({131, 555})),
                    {{1}, {2}, {15}}),
              HasSubstr("format narrow"));
}

TEST_P(KernelTest, FourBitWeightsStayPacked) {
  for (const auto& [type, columns] :
       {std::pair(DType::kU4, 150), {DType::kI4, 150}, {DType::kU4, 160}}) {
    const Value bytes = Weights({columns, 64}, DType::kU8);
    const Value scales = Weights({columns, 4});
    const Value levels = b_->Map(type, {columns, 128}, [&](const Index& i) {
      return bytes(i[0], FloorDiv(i[1], 2)) >>
             Cast(DType::kU8, Mod(i[1], 2) * 4);
    });
    const Value w = b_->Map(kF32, {128, columns}, [&](const Index& i) {
      return Cast(kF32, levels(i[1], i[0])) * scales(i[1], FloorDiv(i[0], 32));
    });
    EXPECT_THAT(
        Check(MatMul(Input({Symbol(), 128}), w), {{1}, {7}, {40}}),
        ::testing::Not(HasSubstr(absl::StrCat("4[", columns, ",128]"))));
  }
}

TEST_P(KernelTest, ScalesOfFourBitWeightsAreStoredNarrow) {
  passes_ = {};
  for (const bool by_bytes : {false, true}) {
    const Dim rows = Symbol();
    const Value steps = Input({rows, 256}, DType::kI8);
    const Value sizes = Input({rows, 8});
    const Value x = b_->Map(kF32, steps.shape(), [&](const Index& i) {
      const Expr step = Cast(kF32, steps(i));
      return by_bytes ? step * sizes(i[0], FloorDiv(i[1], 32)) : step;
    });
    const Value bytes = Weights({1024, 128}, DType::kU8);
    const Value scales = Weights({1024, 8});
    const Value levels = b_->Map(DType::kU4, {1024, 256}, [&](const Index& i) {
      return bytes(i[0], FloorDiv(i[1], 2)) >>
             Cast(DType::kU8, Mod(i[1], 2) * 4);
    });
    const Value w = b_->Map(kF32, {256, 1024}, [&](const Index& i) {
      return Cast(kF32, Cast(DType::kI32, levels(i[1], i[0])) - 8) *
             scales(i[1], FloorDiv(i[0], 32));
    });
    EXPECT_THAT(Check(MatMul(x, w), {{1}, {9}}), HasSubstr("bf16["));
  }
}

TEST_P(KernelTest, LayersWriteIntoTheirConcatenation) {
  const Dim batch = Symbol();
  Value all = Conv(Input({batch, 9, Symbol(), 3}), 3, 1, 17);
  for (const int filters : {33, 16, 5}) {
    all = b_->Concat({all, Conv(Activate(all), 1, 1, filters)}, 3);
  }

  Check(Activate(all), {{0, 3}, {1, 1}, {2, 13}});
}

TEST_P(KernelTest, ShuffledChannelsAreReadInPlace) {
  const Value x = Input({Symbol(), 3, 3, 51});
  const Value shuffled = b_->Map(kF32, x.shape(), [&](const Index& i) {
    return x(i[0], i[1], i[2], Mod(i[3], 3) * 17 + FloorDiv(i[3], 3));
  });
  EXPECT_THAT(Check(Conv(shuffled, 1, 1, 21), {{0}, {1}, {2}}),
              HasSubstr("reduce sum [3,17]"));
}

TEST_P(KernelTest, SiblingProductsAreOne) {
  const Value x = Input({Symbol(), 192});
  const Value a = Activate(MatMul(x, Weights({192, 192})));
  const Value c = Activate(MatMul(x, Weights({192, 192})));
  const Value y = b_->Map(kF32, a.shape(), [&](const Index& i) {
    return a(i[0], 191 - i[1]) - c(i[0], FloorDiv(i[1], 2));
  });
  const bool has_memory = TargetFor(GetParam()).vector_bytes > 0;
  EXPECT_EQ(absl::StrContains(Check(y, {{1}, {2}, {13}}), ",384] = reduce"),
            has_memory);
}

TEST_P(KernelTest, FewRowsInterleave) {
  for (const auto& [count, type] :
       {std::pair(2, DType::kU8), {3, kF32}, {4, kF32}}) {
    const Dim width = Symbol();
    const Value x = Input({count, 3, width}, type);
    const Value known = Input({3, count, 31}, type);
    const Value padded =
        b_->Map(type, {3, width + 2, count}, [&](const Index& i) {
          return Guard(InRange(i[1] - 1, width), x(i[2], i[0], i[1] - 1),
                       Expr::Int(type, 7));
        });
    Check(b_->Concat({padded, b_->Transpose(known, {0, 2, 1})}, 1),
          {{0}, {3}, {70}});
  }
}

TEST_P(KernelTest, PaddingAndTransposing) {
  const Dim width = Symbol();
  const Value x = Input({5, width});
  const Value padded = b_->Map(kF32, {7, width + 11}, [&](const Index& i) {
    return Guard(InRange(i[0] - 1, 5) & InRange(i[1] - 9, width),
                 x(i[0] - 1, i[1] - 9), Expr::Float(kF32, 7));
  });
  Check(b_->Concat({b_->Transpose(padded, {1, 0}),
                    b_->Reshape(b_->PrefixScan(padded, 1, Combiner::kSum),
                                {width + 11, 7})},
                   1),
        {{0}, {3}, {70}});
}

TEST_P(KernelTest, TransposingIntoMostlyPadding) {
  const Dim length = Symbol();
  const Value x = Input({length, 19});
  Check(b_->Map(kF32, {35, 70},
                [&](const Index& i) {
                  return Guard(InRange(i[1] - 9, length) & Lt(i[0], 19),
                               x(i[1] - 9, i[0]), Expr::Float(kF32, 7));
                }),
        {{0}, {2}, {15}, {23}, {70}});
}

class EngineBytesTest : public KernelTest {};

TEST_P(EngineBytesTest, SmallWeightsAreMultipliedAsBytes) {
  for (const DType type : {DType::kU8, DType::kI8}) {
    // The first columns are as large as they may be, with one sign.
    Tensor levels = Noise(DType::kI8, {70, 45}, 64);
    for (int64_t k = 0; k < 70; ++k) {
      levels.Set(k * 45, Scalar::FromInt(DType::kI8, 64));
      levels.Set(k * 45 + 1, Scalar::FromInt(DType::kI8, -64));
    }
    const Value w(levels);
    const Value x = Input({Symbol(), 70}, type);
    const Value zero = Input({}, type);
    const auto wide = [](const Expr& e) { return Cast(DType::kI32, e); };
    const Value y = b_->Reduce(
        DType::kI32, {x.dim(0), 45}, {70}, Combiner::kSum,
        [&](const Index& i, const Index& r) {
          return (wide(x(i[0], r[0])) - wide(zero())) * wide(w(r[0], i[1]));
        });
    EXPECT_THAT(Check(y, {{1}, {2}, {7}, {500}}),
                ::testing::Not(HasSubstr("i16")));
  }
}

TEST_P(EngineBytesTest, WeightsOfFullRangeNeverSaturate) {
  for (const auto& [type, columns] :
       {std::pair{DType::kU8, 4}, {DType::kI8, 45}, {DType::kU8, 512}}) {
    Tensor levels = Noise(DType::kI8, {76, columns});
    for (int64_t k = 0; k < 76; ++k) {
      levels.Set(k * columns, Scalar::FromInt(DType::kI8, 127));
      levels.Set(k * columns + 1, Scalar::FromInt(DType::kI8, -128));
    }
    const Value w(levels);
    const Value x = Input({Symbol(), 76}, type);
    const Value zero = Input({}, type);
    const auto wide = [](const Expr& e) { return Cast(DType::kI32, e); };
    const Value y = b_->Reduce(
        DType::kI32, {x.dim(0), columns}, {76}, Combiner::kSum,
        [&](const Index& i, const Index& r) {
          return (wide(x(i[0], r[0])) - wide(zero())) * wide(w(r[0], i[1]));
        });
    EXPECT_THAT(Check(y, {{1}, {2}, {7}, {500}}),
                HasSubstr(GetParam().facts.target == "wasm" ? "relaxed_pairs"
                                                            : "dot_i16"));
  }
}

class ByteTest : public KernelTest {};

TEST_P(ByteTest, ProductsAreExactOnTheTargetsInstruction) {
  for (const int64_t depth : {5, 72}) {
    const Value x = Input({Symbol(), depth}, DType::kI8);
    const Value w = Weights({depth, 75}, DType::kI8);
    const Value y =
        b_->Reduce(DType::kI32, {x.dim(0), 75}, {depth}, Combiner::kSum,
                   [&](const Index& i, const Index& r) {
                     return (Cast(DType::kI32, x(i[0], r[0])) - 3) *
                            Cast(DType::kI32, w(r[0], i[1]));
                   });
    EXPECT_THAT(Check(y, {{1}, {2}, {3}, {9}, {70}}),
                HasSubstr("instruction matrix_i8"));
  }
}

INSTANTIATE_TEST_SUITE_P(
    Matrices, ByteTest,
    ::testing::Values(Machine{
        "i8mm", {.target = "aarch64-linux-gnu", .cpu = "neoverse-v1"}}),
    ::testing::PrintToStringParamName());

INSTANTIATE_TEST_SUITE_P(
    Engines, EngineBytesTest,
    ::testing::Values(
        Machine{"avx2", {.cpu = "x86-64-v3"}},
        Machine{"relaxed", {.target = "wasm"}},
        Machine{"simd128", {.target = "wasm"}, Engine::kWithoutRelaxedSimd},
        Machine{"signed_dot", {.target = "wasm"}, Engine::kWithSignedDot}),
    ::testing::PrintToStringParamName());

INSTANTIATE_TEST_SUITE_P(
    Targets, KernelTest,
    ::testing::Values(
        Machine{"avx2", {.cpu = "x86-64-v3"}},
        Machine{"avx512", {.cpu = "znver4"}},
        Machine{"neon", {.target = "aarch64-linux-gnu", .cpu = "cortex-a76"}},
        Machine{"scalar",
                {.target = "arm", .cpu = "cortex-m4", .optimize_size = true}},
        Machine{"wasm", {.target = "wasm"}}),
    ::testing::PrintToStringParamName());

}  // namespace
}  // namespace kiln
