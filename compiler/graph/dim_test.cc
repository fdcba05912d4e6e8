#include "compiler/graph/dim.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <random>
#include <vector>

#include "gtest/gtest.h"

namespace kiln {
namespace {

class DimTest : public testing::Test {
 protected:
  const Dim n = Dim::InputSymbol("N");
  const Dim s = Dim::InputSymbol("S");
  const Dim h = Dim::InputSymbol("H");
};

TEST_F(DimTest, PolynomialsAreCanonical) {
  EXPECT_EQ((n + s) * (n - s), n * n - s * s);
  EXPECT_EQ((2 - s * n * 3 + Dim::Axis(0, n)).ToString(), "i0-3*N*S+2");
}

TEST_F(DimTest, DivisionUsesExtents) {
  const Index i = Axes({n, s, 384});
  EXPECT_EQ(FloorDiv(i[0] * s * 384 + i[1] * 384 + i[2], s * 384), i[0]);
  EXPECT_EQ(FloorDiv(i[0] * s + (s - 1 - i[1]), s), i[0]);
  EXPECT_EQ(FloorDiv(i[0] * 64 + Dim::Axis(1, 64), 128), FloorDiv(i[0], 2));
  EXPECT_EQ(FloorDiv(i[0] * s + i[1], s * 3), FloorDiv(i[0], 3));
  EXPECT_EQ(FloorDiv(Dim::Axis(0, n * s), n * s), 0);
  EXPECT_EQ(FloorDiv(FloorDiv(Dim::Axis(0, n * s), s), n), 0);
}

TEST_F(DimTest, FactorsCancelAndQuotientsMerge) {
  EXPECT_EQ(FloorDiv(n * s * 384, n * s), 384);
  EXPECT_EQ(FloorDiv(n * s * 6, s * 4), FloorDiv(n * 3, 2));
  EXPECT_EQ(FloorDiv((h + 2) * n * s, (h + 2) * n), s);
  EXPECT_EQ(FloorDiv(FloorDiv(h, 3), 5), FloorDiv(h, 15));
  EXPECT_EQ(FloorDiv(FloorDiv(h, n), s), FloorDiv(h, n * s));
}

TEST_F(DimTest, ConvolutionSizesAgree) {
  const auto conv = [](Dim size, int kernel) {
    return FloorDiv(size + 2 * (kernel / 2) - kernel, 2) + 1;
  };
  EXPECT_EQ(conv(conv(conv(h, 7), 3), 1), CeilDiv(h, 8));
}

TEST_F(DimTest, OffsetsAndIndicesRoundTrip) {
  for (const Shape& shape :
       {Shape{2, 3, 4, 5}, Shape{n, s, 12, 32},
        Shape{n, 8, CeilDiv(h, 2), CeilDiv(s, 2)}, Shape{n, 3, h - 2, s - 2},
        Shape{s, 1, s + h, 7}}) {
    SCOPED_TRACE(ToString(shape));
    const Dim offset = Dim::Axis(0, Product(shape));
    const Index index = Delinearize(offset, shape);
    EXPECT_EQ(Linearize(index, shape), offset);
    EXPECT_EQ(Delinearize(Linearize(Axes(shape), shape), shape), Axes(shape));
    if (Product(shape).lower() < 0) continue;
    for (size_t k = 0; k < shape.size(); ++k) {
      EXPECT_TRUE(ProvablyLessEqual(0, index[k])) << k;
      EXPECT_TRUE(ProvablyLess(index[k], shape[k])) << k;
    }
  }
}

TEST_F(DimTest, ReshapeDividesOnlyWithinGroups) {
  const Shape from = {n, s, 384};
  const Index i = Axes(from);
  EXPECT_EQ(ReshapeIndex(i, from, {n, 1, s, 12, 32}),
            (Index{i[0], 0, i[1], FloorDiv(i[2], 32), Mod(i[2], 32)}));
  EXPECT_EQ(ReshapeIndex(i, from, {n * s, 384}),
            (Index{i[0] * s + i[1], i[2]}));
}

TEST_F(DimTest, RemaindersAreBounded) {
  for (Dim x : {h, h - s, FloorDiv(h, 4), h * 6 + 1, FloorDiv(h, 3) + s * 2,
                Mod(h, 20), FloorDiv(h, s)}) {
    EXPECT_GE(Mod(x, 8).lower(), 0) << x.ToString();
    EXPECT_LT(Mod(x, 8).upper(), 8) << x.ToString();
  }
  EXPECT_EQ(Mod(Mod(h, 8), 4), Mod(h, 4));
}

TEST_F(DimTest, ExtremaAndBroadcastsSimplify) {
  EXPECT_TRUE(ProvablyLessEqual(Min(s, 512), s));
  EXPECT_TRUE(ProvablyLessEqual(Min(s, 256), Min(s, 512)));
  EXPECT_TRUE(ProvablyLessEqual(FloorDiv(s, 2), s));
  EXPECT_FALSE(ProvablyLess(FloorDiv(s, 2), s));
  EXPECT_EQ(Min(Min(s, 512), 100), Min(100, s));
  EXPECT_EQ(Broadcast(Broadcast(n, s), n), Broadcast(n, s));
  EXPECT_EQ(Broadcast(s, Min(s, 512)), s);
  EXPECT_EQ(Broadcast(n, 7), 7);
  EXPECT_EQ(Choose(IsEqual(n, 0), s, n).lower(), 0);
}

TEST_F(DimTest, EndsOfTheRangeStayCorrect) {
  EXPECT_EQ(Clamp(kNoUpperBound, 0, s), s);
  EXPECT_EQ(Clamp(s + kNoLowerBound, 0, s), 0);
  EXPECT_EQ(Clamp(s - kNoUpperBound, -1, s - 1), -1);
  const Dim x = Dim::RuntimeSymbol("x", kNoLowerBound);
  const Dim y = Dim::RuntimeSymbol("y", kNoLowerBound);
  const std::vector<int64_t> edges = {
      kNoLowerBound, kNoLowerBound + 1, -3, -1, 0, 1, 5, kNoUpperBound};
  for (int64_t a : edges) {
    for (int64_t b : edges) {
      SCOPED_TRACE(testing::Message() << a << " " << b);
      const auto at = [&](Dim dim) {
        const auto value = [&](Dim leaf) {
          return leaf == x ? a : leaf == y ? b : 4;
        };
        EXPECT_EQ(Substitute(dim, value), Evaluate(dim, value));
        return Evaluate(dim, value);
      };
      EXPECT_EQ(at(IsLess(x, y)), a < b);
      EXPECT_EQ(at(IsLess(a, y)), a < b);
      EXPECT_EQ(at(IsEqual(x, b)), a == b);
      EXPECT_EQ(at(Max(Choose(IsLess(s, 9), a, b), 0)),
                std::max<int64_t>(a, 0));
      EXPECT_EQ(at(Clamp(x + IsLess(x, 0) * s, 0, s)),
                std::clamp<int64_t>(a < 0 ? a + 4 : a, 0, 4));
      if (b > 0) {
        const int64_t expected = a / b + (a % b > 0);
        EXPECT_EQ(at(CeilDiv(x, y)), expected);
        EXPECT_EQ(at(CeilDiv(x, b)), expected);
        EXPECT_EQ(at(CeilDiv(s, b)), 3 / b + 1);
      }
    }
  }
}

TEST_F(DimTest, LongChainsStaySmall) {
  Dim size = h;
  int64_t expected = 1000;
  for (int step = 0; step < 100; ++step) {
    size = Choose(IsLess(size, s + step), size * 2 + 1, Max(size - n, 0));
    expected = expected < 500 + step ? expected * 2 + 1 : expected - 70;
    ASSERT_LT(size.terms().size(), 400);
  }
  EXPECT_EQ(Evaluate(size,
                     [&](Dim leaf) {
                       return leaf == h ? 1000 : leaf == s ? 500 : 70;
                     }),
            expected);
}

// A Dim, with what plain arithmetic gives at each of several points.
struct Sample {
  Dim dim;
  std::vector<int64_t> values;
};

class RandomDims {
 public:
  static constexpr int kPoints = 24;

  explicit RandomDims(int seed) : random_(seed) {
    AddLeaf(Dim::InputSymbol("A", 1), [&](int) { return 1 + Below(9); });
    AddLeaf(Dim::InputSymbol("B"), [&](int) { return Below(40); });
    AddLeaf(Dim::RuntimeSymbol("c", -5, 9), [&](int) { return Below(15) - 5; });
    const std::vector<Sample> extents = {leaves_[0], Constant(2 + Below(7)),
                                         Constant(12),
                                         Apply('*', leaves_[0], Constant(4)),
                                         Apply('+', leaves_[1], Constant(1))};
    int position = 0;
    for (const Sample& extent : extents) {
      AddLeaf(Dim::Axis(position++, extent.dim), [&](int point) {
        return Below(3) == 0 ? extent.values[point] - 1
                             : Below(extent.values[point]);
      });
    }
  }

  Sample Make(int depth) {
    if (depth == 0 || Below(8) == 0) {
      return Below(4) == 0 ? Constant(Below(20) - 4)
                           : leaves_[Below(leaves_.size())];
    }
    const char op = "+++-**///%%mM<="[Below(15)];
    const Sample a = Make(depth - 1);
    const bool scales = op == '*' || op == '/' || op == '%';
    if (scales && Below(3) != 0) return Apply(op, a, Constant(1 + Below(12)));
    Sample b = Make(scales ? std::min(depth - 1, 1) : depth - 1);
    if (scales && std::ranges::count(b.values, 0) > 0) b = leaves_[0];
    return Apply(op, a, b);
  }

  int64_t At(Dim leaf, int point) const {
    return std::ranges::find(leaves_, leaf, &Sample::dim)->values[point];
  }

 private:
  int64_t Below(int64_t limit) { return random_() % limit; }

  static Sample Constant(int64_t value) {
    return {value, std::vector<int64_t>(kPoints, value)};
  }

  void AddLeaf(Dim dim, auto value_at) {
    Sample leaf{dim};
    for (int i = 0; i < kPoints; ++i) leaf.values.push_back(value_at(i));
    leaves_.push_back(leaf);
  }

  static Dim Apply(char op, Dim a, Dim b) {
    switch (op) {
      case '+':
        return a + b;
      case '-':
        return a - b;
      case '*':
        return a * b;
      case '/':
        return FloorDiv(a, b);
      case '%':
        return Mod(a, b);
      case 'm':
        return Min(a, b);
      case 'M':
        return Max(a, b);
      case '<':
        return IsLess(a, b);
      default:
        return IsEqual(a, b);
    }
  }

  static int64_t Plain(char op, int64_t a, int64_t b) {
    switch (op) {
      case '+':
        return a + b;
      case '-':
        return a - b;
      case '*':
        return a * b;
      case '/':
        return (a - Plain('%', a, b)) / b;
      case '%':
        return (a % b + b) % b;
      case 'm':
        return std::min(a, b);
      case 'M':
        return std::max(a, b);
      case '<':
        return a < b;
      default:
        return a == b;
    }
  }

  static Sample Apply(char op, const Sample& a, const Sample& b) {
    Sample result{Apply(op, a.dim, b.dim)};
    for (int i = 0; i < kPoints; ++i) {
      result.values.push_back(Plain(op, a.values[i], b.values[i]));
    }
    return result;
  }

  std::mt19937 random_;
  std::vector<Sample> leaves_;
};

TEST(RandomDimTest, SimplificationKeepsValuesAndBoundsHold) {
  for (int seed = 0; seed < 3000; ++seed) {
    RandomDims dims(seed);
    const Sample a = dims.Make(2 + seed % 4);
    const Sample b = dims.Make(2);
    const bool ordered = ProvablyLessEqual(a.dim, b.dim);
    SCOPED_TRACE(testing::Message() << seed << ": " << a.dim.ToString());
    for (int point = 0; point < RandomDims::kPoints; ++point) {
      const auto value_of = [&](Dim leaf) { return dims.At(leaf, point); };
      const int64_t value = a.values[point];
      ASSERT_EQ(Evaluate(a.dim, value_of), value);
      ASSERT_GE(value, a.dim.lower());
      ASSERT_LE(value, a.dim.upper());
      ASSERT_TRUE(!ordered || value <= b.values[point]);
      if (point == 0) ASSERT_EQ(Substitute(a.dim, value_of), value);
    }
  }
}

}  // namespace
}  // namespace kiln
