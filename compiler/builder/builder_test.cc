#include "compiler/builder/builder.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/graph/text.h"
#include "compiler/graph/traversal.h"
#include "compiler/interpreter/interpreter.h"
#include "gtest/gtest.h"

namespace kiln {
namespace {

using enum DType;
using Values = GraphBuilder::Values;

class BuilderTest : public testing::Test {
 protected:
  Graph Finish(const Values& results) {
    Graph graph{.symbols = {n},
                .inputs = {{.name = "input0", .tensors = {{"", kF32, {n}}}}},
                .body = b.Finish({x}, results)};
    for (const Value& result : results) {
      graph.outputs.push_back(
          {.name = "output" + std::to_string(graph.outputs.size()),
           .tensors = {{"", result.dtype(), result.shape()}}});
    }
    RemoveDeadNodes(graph.body);
    EXPECT_EQ(Verify(graph), absl::OkStatus());
    return graph;
  }

  std::vector<Tensor> Run(const Values& results) {
    return Interpret(Finish(results), {2},
                     {Tensor::FromDoubles(kF32, {2}, {3, 4})})
        .value()
        .results;
  }

  Value Negate(const Value& input) {
    return b.Map(kF32, input.shape(),
                 [&](const Index& i) { return -input(i); });
  }

  GraphBuilder b;
  const Dim n = Dim::InputSymbol("N");
  const Value x = Value(kF32, {n});
};

TEST_F(BuilderTest, ReusesValues) {
  EXPECT_EQ(Negate(x), Negate(x));
  EXPECT_EQ(b.Transpose(x, {0}), x);
  EXPECT_EQ(b.Reshape(b.Reshape(x, {1, n}), {n, 1}), b.Reshape(x, {n, 1}));
  const Expr size = Cast(kI64, x(Dim(0)));
  EXPECT_EQ(b.ToDim(size), b.ToDim(size));
  const Value weights = b.Constant(Tensor(kF32, {100, 100}));
  EXPECT_EQ(b.Reshape(weights, {10000}).constant()->data(),
            weights.constant()->data());
}

TEST_F(BuilderTest, FoldsSmallResultsAtOnceAndLargeOnesOnDemand) {
  const auto ramp = [&](int64_t size) {
    return Negate(b.Map(kF32, {size}, [](const Index& i) { return i[0]; }));
  };
  EXPECT_EQ(ramp(100).constant()->Get(99).ToInt(), -99);
  EXPECT_EQ(ramp(10000).constant(), nullptr);
  EXPECT_EQ(b.TryEvaluate(ramp(10000))->Get(9999).ToInt(), -9999);
  EXPECT_FALSE(b.TryEvaluate(Negate(x)));
}

TEST_F(BuilderTest, ShapeArithmeticLeavesNoCode) {
  const Value shape = b.Concat({b.Vector({n, 2}), b.Vector({3})}, 0);
  const Value size =
      b.Reduce(kI64, {}, {3}, Combiner::kProduct,
               [&](const Index&, const Index& r) { return shape(r); });
  const Dim total = b.ToDim(Load(b.Reshape(size, {1}), Index{0}));
  EXPECT_EQ(Print(Finish({b.Fill({total}, Expr::Float(kF32, 1))})),
            R"(graph(N) (%0: f32[N]) {
  %1: f32[6*N] = map 1.0
  return %1
}
)");
}

TEST_F(BuilderTest, RequiresOnceAndFailsEarlyInAnyRegion) {
  EXPECT_FALSE(b.Require(Expr::Bool(false), "never").ok());
  EXPECT_TRUE(b.Require(Lt(n, 9), "small").ok());
  EXPECT_TRUE(b.Require(Lt(n, 9), "small").ok());
  const auto fail = [&] {
    EXPECT_FALSE(b.Require(Expr::Bool(false), "never").ok());
    EXPECT_TRUE(b.Require(Lt(n, 5), "smaller").ok());
    return Values{};
  };
  EXPECT_TRUE(b.If(Eq(n, 0), fail, [] { return Values{}; }).ok());
  EXPECT_EQ(Finish({}).body.nodes.size(), 2);
}

TEST_F(BuilderTest, BranchesGetSymbolsOnlyWhereTheyDiffer) {
  Value inner;
  const Values results =
      b.If(
           Lt(n, 5), [&] { return Values{inner = Negate(x), x}; },
           [&] { return Values{x, b.Concat({x, x}, 0)}; })
          .value();
  EXPECT_EQ(results[0].dim(0), n);
  EXPECT_TRUE(results[1].dim(0).has_runtime_symbols());
  EXPECT_NE(Negate(x), inner);
  EXPECT_EQ(Run(results)[0].Get(1).ToInt(), -4);
}

TEST_F(BuilderTest, LoopsFindWhichSizesChange) {
  const Values results =
      b.While(n, false, {x, x}, [&](Dim iteration, const Values& carried) {
         return Values{Negate(carried[0]), b.Concat({carried[1], x}, 0),
                       b.Vector({iteration}), b.Fill({}, b.Seed())};
       }).value();
  EXPECT_EQ(results[0].dim(0), n);
  EXPECT_EQ(results[2].shape(), (Shape{n, 1}));
  const std::vector<Tensor> tensors = Run(results);
  EXPECT_EQ(tensors[1].size(), 6);
  EXPECT_EQ(tensors[2].Get(1).ToInt(), 1);
  EXPECT_NE(tensors[3].Get(0), tensors[3].Get(1));
}

TEST_F(BuilderTest, StringConstants) {
  Tensor words(kString, {3});
  words.SetString(0, "kiln");
  words.SetString(2, "é");
  const Tensor result = Run({b.Constant(words)})[0];
  for (int i = 0; i < 3; ++i)
    EXPECT_EQ(result.GetString(i), words.GetString(i));
}

TEST_F(BuilderTest, BuildsLongChains) {
  Value value = x;
  for (int i = 0; i < 100000; ++i) value = Negate(value);
  EXPECT_EQ(Finish({value}).body.nodes.size(), 100000);
}

}  // namespace
}  // namespace kiln
