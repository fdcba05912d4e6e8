// Each pass's main effect, and a near miss. Every test also checks that the
// interpreter gives the same results before and after.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "compiler/graph/text.h"
#include "compiler/interpreter/interpreter.h"
#include "compiler/passes/pipeline.h"
#include "compiler/target/target.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace kiln {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

std::vector<Tensor> Results(const Graph& graph) {
  constexpr int64_t kEverySymbol = 5;
  std::mt19937 random(1);
  std::vector<Tensor> arguments;
  for (const Value& argument : graph.body.arguments) {
    std::vector<int64_t> shape;
    for (Dim dim : argument.shape()) {
      shape.push_back(dim.AsConstant().value_or(kEverySymbol));
    }
    Tensor& tensor = arguments.emplace_back(argument.dtype(), shape);
    for (int64_t i = 0; i < tensor.size(); ++i) {
      const auto draw = static_cast<int64_t>(random() % 7);
      tensor.Set(i, Scalar::FromInt(tensor.dtype(), draw - 3));
    }
  }
  const std::vector<int64_t> symbols(graph.symbols.size(), kEverySymbol);
  return Interpret(graph, symbols, arguments).value().results;
}

void ExpectClose(const Tensor& actual, const Tensor& expected) {
  ASSERT_EQ(actual.shape(), expected.shape());
  double largest = 0;
  double error = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    const double want = expected.Get(i).ToDouble();
    largest = std::max(largest, std::abs(want));
    error += std::abs(actual.Get(i).ToDouble() - want);
  }
  EXPECT_LE(error, 1e-5 * largest * static_cast<double>(expected.size()));
}

Target Avx2() {
  return {.vector_bytes = 32,
          .has_fma = true,
          .integer_dot = Target::IntegerDot::kI16Pairs,
          .tile_rows = 6,
          .tile_vectors = 2};
}

// The graph's text after only these passes.
std::string After(std::initializer_list<std::string_view> passes,
                  std::string_view text, const Target& target = Avx2()) {
  Graph graph = ParseGraph(text).value();
  const std::vector<Tensor> expected = Results(graph);
  PassOptions options{.verify = true};
  for (std::string_view name : PassNames()) {
    if (std::ranges::count(passes, name) == 0) {
      options.disabled.emplace_back(name);
    }
  }
  EXPECT_EQ(Optimize(graph, target, options), absl::OkStatus());
  const std::vector<Tensor> actual = Results(graph);
  for (size_t k = 0; k < expected.size(); ++k) {
    ExpectClose(actual[k], expected[k]);
  }
  return Print(graph);
}

MATCHER_P2(Has, count, word, absl::StrCat("has ", count, " of ", word)) {
  const std::vector<std::string_view> parts = absl::StrSplit(arg, word);
  return std::ssize(parts) - 1 == count;
}

TEST(Layout, TranspositionsCancelAroundAPool) {
  EXPECT_THAT(After({"layout", "inline"}, R"(graph(N) (%x: f32[N,6,8]) {
    %t: f32[N,8,6] = map %x[i0,i2,i1]
    %p: f32[N,8,3] = reduce max [2] %t[i0,i1,2*i2+i3]
    %y: f32[N,3,8] = map %p[i0,i2,i1]
    return %y
  })"),
              AllOf(HasSubstr("f32[N,3,8] = reduce max"), Has(0, "= map")));
}

TEST(Layout, AConcatMovesOnlyIfAllItsInputsAgree) {
  constexpr std::string_view kGraph = R"(graph() (%a: f32[4,4], %b: f32[4,4]) {
    %s: f32[4,4] = map %a[i1,i0]
    %t: f32[4,4] = map %b[$0]
    %y: f32[8,4] = concat 0 (%s, %t)
    return %y
  })";
  EXPECT_THAT(After({"layout"}, absl::Substitute(kGraph, "i1,i0")),
              HasSubstr("f32[4,8] = concat 1"));
  EXPECT_THAT(After({"layout"}, absl::Substitute(kGraph, "i0,i1")),
              HasSubstr("f32[8,4] = concat 0"));
}

std::string DequantizedProduct(int depth, std::string_view scale_axis) {
  return absl::Substitute(R"(graph() (%x: u8[2,$0], %w: i8[$0,3], %s: f32[$0]) {
    %a: f32[2,$0] = map f32(i32(%x[i0,i1]) - 7) * 0.5
    %b: f32[$0,3] = map f32(%w[i0,i1]) * %s[$1]
    %y: f32[2,3] = reduce sum [$0] %a[i0,i2] * %b[i2,i1]
    return %y
  })",
                          depth, scale_axis);
}

TEST(IntegerProducts, ScaleTheSum) {
  EXPECT_THAT(After({"integer-products"}, DequantizedProduct(8, "i1")),
              HasSubstr("f32(acc)"));
}

TEST(IntegerProducts, NotIfTheScaleVariesWithDepthOrTheSumCouldOverflow) {
  EXPECT_THAT(After({"integer-products"}, DequantizedProduct(8, "i0")),
              Not(HasSubstr("f32(acc)")));
  EXPECT_THAT(After({"integer-products"}, DequantizedProduct(70'000, "i1")),
              Not(HasSubstr("f32(acc)")));
}

TEST(Inline, AChainBecomesOneMap) {
  EXPECT_THAT(After({"inline"}, R"(graph(N) (%x: f32[N,4]) {
    %a: f32[N,4] = map exp(%x[i0,i1])
    %b: f32[4*N] = reshape %a
    %y: f32[4*N] = map %b[i0] + 1.0
    return %y
  })"),
              Has(1, "= map"));
}

TEST(Inline, WorkIsNotRepeatedForEachRow) {
  EXPECT_THAT(After({"inline"}, R"(graph() (%x: f32[40,4], %s: f32[4]) {
    %a: f32[4] = map exp(%s[i0])
    %y: f32[40,4] = map %x[i0,i1] * %a[i1]
    return %y
  })"),
              Has(2, "= map"));
}

TEST(Inline, TheAlignedFormLeavesWorkBeforeATransposition) {
  constexpr std::string_view kGraph = R"(graph() (%x: f32[3,4]) {
    %a: f32[3,4] = map exp(%x[i0,i1])
    %y: f32[4,3] = map %a[i1,i0] + 1.0
    return %y
  })";
  EXPECT_THAT(After({"inline-aligned"}, kGraph), Has(2, "= map"));
  EXPECT_THAT(After({"inline"}, kGraph), Has(1, "= map"));
}

std::string SumThen(std::string_view rest) {
  return absl::StrCat(R"(graph(N) (%x: f32[N,4,6], %z: f32[N,3]) {
    %s: f32[N,4] = reduce sum [6] %x[i0,i1,i2]
  )",
                      rest, "}");
}

TEST(Epilogues, TakeAMapOfAnyShapeThatReadsEachSumOnce) {
  for (std::string_view map :
       {"%y: f32[N,4] = map max(%s[i0,i1] + %z[i0,0], 0.0)",
        "%y: f32[N,2,2] = map %s[i0,2*i1+i2] * %z[i0,i2]"}) {
    EXPECT_THAT(After({"epilogues"}, SumThen(absl::StrCat(map, " return %y"))),
                AllOf(Has(0, "= map"), HasSubstr(" then ")));
  }
}

TEST(Epilogues, LeaveOtherReaders) {
  for (std::string_view rest : {
           "%y: f32[N,4] = map exp(%s[i0,i1]) return %y, %s",
           "%y: f32[N,4] = map %s[i0,i1] - %s[i0,0] return %y",
           "%y: f32[N,4,2] = map exp(%s[i0,i1]) return %y",
           R"(%y: f32[N,4] = map guard(lt(i1, 3), %s[i0,i1] + %z[i0,i1], 0.0)
              return %y)",
           "%y: f32[N,4] = map %z[i0,i64(lt(%s[i0,i1], 0.0))] return %y",
       }) {
    EXPECT_THAT(After({"epilogues"}, SumThen(rest)), Has(1, "= map"));
  }
}

TEST(Epilogues, DoNotMoveALoadAheadOfItsCheck) {
  const std::string text =
      After({"epilogues"}, R"(graph() (%x: f32[4,6], %t: f32[9], %k: i64[]) {
    %s: f32[4] = reduce sum [6] %x[i0,i1]
    check and(le(-4, %k[]), lt(%k[], 5)) "out of range"
    %y: f32[4] = map %s[i0] + %t[%k[] + 4]
    return %y
  })");
  EXPECT_THAT(text, Has(0, "= map"));
  EXPECT_LT(text.find("check"), text.find("reduce"));
}

std::string Convolution(int channels, int stride) {
  return absl::Substitute(R"(graph() (%x: f32[1,$2,$2,$0]) {
    %w: f32[3,3,$0,32] = constant ...
    %y: f32[1,11,11,32] = reduce sum [3,3,$0]
        %x[0,$1*i1+i4,$1*i2+i5,i6] * %w[i4,i5,i6,i3]
    return %y
  })",
                          channels, stride, 10 * stride + 3);
}

TEST(Winograd, TakesADenseConvolution) {
  EXPECT_THAT(After({"winograd"}, Convolution(32, 1)), HasSubstr("winograd"));
  EXPECT_THAT(After({"winograd", "pack", "fold", "rows"}, Convolution(32, 1)),
              AllOf(HasSubstr("winograd"), HasSubstr("schedule product")));
}

TEST(Winograd, NotWithAStrideOrFewChannels) {
  EXPECT_THAT(After({"winograd"}, Convolution(32, 2)), Has(0, "winograd"));
  EXPECT_THAT(After({"winograd"}, Convolution(3, 1)), Has(0, "winograd"));
}

TEST(Winograd, GoesByTheWidthOfTheUnitsAndNotOfTheVectors) {
  Target target = Avx2();
  target.vector_bytes = 64;
  EXPECT_THAT(After({"winograd"}, Convolution(8, 1), target),
              Has(0, "winograd"));
  target.unit_bytes = 32;
  EXPECT_THAT(After({"winograd"}, Convolution(8, 1), target),
              HasSubstr("winograd"));
}

TEST(Pack, NarrowWeightsStayNarrow) {
  EXPECT_THAT(After({"pack", "fold"}, R"(graph(N) (%x: f32[N,128]) {
    %w: i8[128,70] = constant ...
    %y: f32[N,70] = reduce sum [128] %x[i0,i2] * f32(%w[i2,i1])
    return %y
  })"),
              AllOf(HasSubstr("schedule product"), Has(0, "= map"),
                    Not(HasSubstr("i8[128,70]")),
                    Not(ContainsRegex("f32[^ ]* = constant"))));
}

TEST(Pack, NotAnInputThatOneRowReads) {
  EXPECT_THAT(After({"pack"}, R"(graph() (%x: f32[9], %w: f32[9,70]) {
    %y: f32[70] = reduce sum [9] %x[i1] * %w[i1,i0]
    return %y
  })"),
              AllOf(Has(0, "schedule"), Has(0, "= map")));
}

TEST(AlignConstants, FollowsTheInputButNotPastAGuard) {
  constexpr std::string_view kGraph = R"(graph() (%x: f32[3,8]) {
    %w: f32[8,3] = constant ...
    %y: f32[3,8] = map %x[i0,i1] * $0
    return %y
  })";
  const auto aligned = [&](std::string_view weight) {
    return After({"align-constants", "fold"}, absl::Substitute(kGraph, weight));
  };
  EXPECT_THAT(aligned("%w[i1,i0]"), HasSubstr("f32[3,8] = constant"));
  EXPECT_THAT(aligned("guard(lt(i1, 7), %w[i1+1,i0], 0.0)"),
              HasSubstr("f32[8,3] = constant"));
}

TEST(Fold, EvaluatesConstantsUnlessTheyWouldGrow) {
  constexpr std::string_view kGraph = R"(graph() (%x: f32[$0,100]) {
    %w: f32[100] = constant ...
    %c: f32[$0,100] = map %w[i1] * f32(i0)
    %y: f32[$0,100] = map %x[i0,i1] + %c[i0,i1]
    return %y
  })";
  EXPECT_THAT(After({"fold"}, absl::Substitute(kGraph, 2)), Has(1, "= map"));
  EXPECT_THAT(After({"fold"}, absl::Substitute(kGraph, 999)), Has(2, "= map"));
}

std::string Centered(std::string_view row, std::string_view results) {
  return absl::Substitute(R"(graph() (%x: f32[21,21]) {
    %m: f32[21] = reduce max [21] %x[i0,i1]
    %y: f32[21,21] = map %x[i0,i1] - %m[$0]
    return $1
  })",
                          row, results);
}

TEST(Rows, JoinAReductionAndItsReader) {
  EXPECT_THAT(After({"rows"}, Centered("i0", "%y")), Has(1, "= tiled"));
}

TEST(Rows, NotIfOtherRowsOrTheCallerNeedTheReduction) {
  EXPECT_THAT(After({"rows"}, Centered("i1", "%y")), Has(0, "= tiled"));
  EXPECT_THAT(After({"rows"}, Centered("20-i0", "%y")), Has(0, "= tiled"));
  EXPECT_THAT(After({"rows"}, Centered("i0", "%y, %m")), Has(0, "= tiled"));
}

TEST(Winograd, IntegersAlongALineUnlessTheirSumsCouldOverflow) {
  constexpr std::string_view kGraph = R"(graph() (%x: u8[1,122,$0]) {
    %w: i8[16,$0,3] = constant ...
    %y: i32[1,120,16] = reduce sum [3,$0] (i32(%x[0,i1+i3,i4]) - i32(7)) * i32(%w[i2,i4,i3])
    return %y
  })";
  EXPECT_THAT(After({"winograd"}, absl::Substitute(kGraph, 64)),
              HasSubstr("winograd_output"));
  EXPECT_THAT(After({"winograd"}, absl::Substitute(kGraph, 2800)),
              Not(HasSubstr("winograd")));
}

TEST(Bands, PoolingJoinsItsProducerUnlessWindowsOverlap) {
  constexpr std::string_view kGraph = R"(graph() (%x: f32[1,$0,32,64]) {
    %e: f32[1,$0,32,64] = map exp(%x[0,i1,i2,i3])
    %p: f32[1,22,16,64] = reduce max [$1,2] %e[0,2*i1+i4,2*i2+i5,i3]
    return %p
  })";
  EXPECT_THAT(After({"bands"}, absl::Substitute(kGraph, 44, 2)),
              HasSubstr("tiled"));
  EXPECT_THAT(After({"bands"}, absl::Substitute(kGraph, 45, 3)),
              Not(HasSubstr("tiled")));
}

TEST(Shuffles, GoThroughADepthwiseLayerIntoTheWeights) {
  constexpr std::string_view kGraph =
      R"(graph(N) (%x: f32[N,5,48], %v: f32[48,3]) {
    %s: f32[N,5,48] = map %x[i0,i1,16*i2-47*floordiv(i2,3)]
    %k: f32[48,3] = constant ...
    %d: f32[N,3,48] = reduce sum [3] %s[i0,i1+i3,i2] * $0[i2,i3] then acc + %k[i2,1]
    %w: f32[7,48] = constant ...
    %y: f32[N,3,7] = reduce sum [48] %d[i0,i1,i3] * %w[i2,i3]
    return %y
  })";
  EXPECT_THAT(After({"shuffles"}, absl::Substitute(kGraph, "%k")),
              AllOf(HasSubstr("reduce sum [3,16]"), Has(0, "= map")));
  // Taps that come with each run cannot be reordered beforehand.
  EXPECT_THAT(After({"shuffles"}, absl::Substitute(kGraph, "%v")),
              AllOf(HasSubstr("reduce sum [48]"), Has(1, "= map")));
}

TEST(Siblings, MergeOnlyIfAllButTheirWeightsAgree) {
  constexpr std::string_view kGraph =
      R"(graph(N) (%x: f32[N,64], %z: f32[N,64]) {
    %u: f32[64,64] = constant ...
    %w: f32[64,32] = constant ...
    %q: f32[N,64] = reduce sum [64] %x[i0,i2] * %u[i2,i1] then acc + 1.0
    %k: f32[N,32] = reduce sum [64] $0[i0,i2] * %w[i2,i1] then acc + $1
    %h: f32[N,2,32] = reshape %q
    %y: f32[N,2,32] = map %h[i0,i1,i2] - %k[i0,i2]
    return %y$2
  })";
  const auto after = [&](const char* input, const char* bias,
                         const char* results) {
    return After({"pack", "fold", "siblings"},
                 absl::Substitute(kGraph, input, bias, results));
  };
  EXPECT_THAT(after("%x", "1.0", ""),
              AllOf(Has(1, "reduce"), HasSubstr("f32[N,96] = reduce")));
  EXPECT_THAT(after("%z", "1.0", ""), Has(2, "reduce"));
  EXPECT_THAT(after("%x", "2.0", ""), Has(2, "reduce"));
  EXPECT_THAT(after("%x", "1.0", ", %k"), Has(2, "reduce"));
}

TEST(Alternate, OnlyWeightsThatOutgrowACache) {
  constexpr std::string_view kGraph = R"(graph() (%x: f32[1,$0]) {
    %w: f32[$0,$0] = constant ...
    %y: f32[1,$0] = while n0 count 3 with (%x) (%h: f32[1,$0]) {
      %g: f32[1,$0] = reduce sum [$0] %h[0,i2] * %w[i2,i1]
      return %g
    }
    return %y
  })";
  EXPECT_THAT(
      After({"pack", "fold", "alternate"}, absl::Substitute(kGraph, 192)),
      HasSubstr("tiled"));
  EXPECT_THAT(
      After({"pack", "fold", "alternate"}, absl::Substitute(kGraph, 64)),
      Not(HasSubstr("tiled")));
}

}  // namespace
}  // namespace kiln
