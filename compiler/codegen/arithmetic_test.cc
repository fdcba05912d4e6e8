// Compiled operations against their reference meaning.

#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/testing.h"
#include "compiler/graph/lanes.h"
#include "gtest/gtest.h"

namespace kiln::codegen {
namespace {

using loops::LoopBuilder;
using loops::Reg;
using Regs = absl::Span<const Reg>;

constexpr DType kTypes[] = {DType::kBool, DType::kI8,  DType::kU16,
                            DType::kI32,  DType::kU32, DType::kI64,
                            DType::kU64,  DType::kF32, DType::kF64};

Column EdgeValues(DType type) {
  Column values = {Scalar::Lowest(type).bits, Scalar::Highest(type).bits, 1};
  for (const double value : {0.0,
                             0.3,
                             0.5,
                             1.0,
                             1.5,
                             2.5,
                             7.0,
                             8.0,
                             32.0,
                             64.0,
                             300.7,
                             1e-40,
                             0x1p23 + 1,
                             0x1p31,
                             0x1p32,
                             0x1p52 + 1,
                             0x1p63,
                             0x1p64,
                             std::numeric_limits<double>::infinity(),
                             std::nan("")}) {
    values.push_back(Scalar::FromDouble(type, value).bits);
    values.push_back(Scalar::FromDouble(type, -value).bits);
  }
  return values;
}

class ArithmeticTest : public testing::TestWithParam<Target> {
 protected:
  void Expect(const std::string& name, std::vector<DType> types,
              std::vector<Column> inputs, int lanes, ElementWise body,
              Column expected, bool any_zero = false) {
    calls_.push_back(
        {BuildMap(absl::StrCat(name, " ", Info(types[0]).name, "x", lanes),
                  GetParam(), types, lanes, body),
         std::move(inputs)});
    expected_.push_back({std::move(expected), any_zero});
  }

  void TearDown() override {
    const std::vector<Column> results = RunMaps(GetParam(), calls_);
    for (size_t k = 0; k < calls_.size(); ++k) {
      const auto& [map, inputs] = calls_[k];
      const auto& [values, any_zero] = expected_[k];
      for (size_t i = 0; i < values.size(); ++i) {
        const double actual = Scalar{map.output, results[k][i]}.ToDouble();
        const double wanted = Scalar{map.output, values[i]}.ToDouble();
        if (results[k][i] == values[i] ||
            (std::isnan(actual) && std::isnan(wanted)) ||
            (any_zero && actual == 0 && wanted == 0)) {
          continue;
        }
        ADD_FAILURE()
            << map.function.name << " of "
            << Scalar{map.inputs.front(), inputs.front()[i]}.ToDouble() << ", "
            << Scalar{map.inputs.back(), inputs.back()[i]}.ToDouble()
            << " gives " << actual << ", not " << wanted;
        break;
      }
    }
  }

  int lanes() const { return GetParam().Lanes(4); }

 private:
  std::vector<MapCall> calls_;
  std::vector<std::pair<Column, bool>> expected_;
};

TEST_P(ArithmeticTest, EveryOperationIsTotal) {
  for (const DType type : kTypes) {
    Column a;
    Column b;
    for (const uint64_t x : EdgeValues(type)) {
      for (const uint64_t y : EdgeValues(type)) {
        a.push_back(x);
        b.push_back(y);
      }
    }
    for (auto op = Op::kNeg; op <= Op::kLe;
         op = static_cast<Op>(static_cast<int>(op) + 1)) {
      const bool logical = op == Op::kNot || op == Op::kMin || op == Op::kMax ||
                           IsComparison(op);
      if (!IsFloat(type) && op >= Op::kFloor && op <= Op::kRound) continue;
      if (!IsDefinedOn(op, type) || (type == DType::kBool && !logical))
        continue;
      Column expected(a.size());
      ApplyToLanes(op, type,
                   {std::ssize(a), expected.data(), a.data(), b.data()});
      for (const int width : {1, lanes()}) {
        Expect(
            std::string(Name(op)), {type, type}, {a, b}, width,
            [&](LoopBuilder& builder, Regs x) {
              return builder.Apply(op, x.first(Arity(op)));
            },
            expected, op == Op::kMin || op == Op::kMax);
      }
    }
  }
}

TEST_P(ArithmeticTest, ClampsKeepNan) {
  const Column values = EdgeValues(DType::kF32);
  for (const Op op : {Op::kMin, Op::kMax}) {
    for (const double limit : {0.0, 6.0}) {
      const Scalar constant = Scalar::FromDouble(DType::kF32, limit);
      Column expected(values.size(), constant.bits);
      ApplyToLanes(op, DType::kF32,
                   {std::ssize(values), expected.data(), values.data(),
                    expected.data()});
      Expect(
          absl::StrCat(Name(op), limit), {DType::kF32}, {values}, lanes(),
          [&](LoopBuilder& b, Regs x) {
            return b.Apply(op, {x[0], b.Constant(constant)});
          },
          expected, true);
    }
  }
}

TEST_P(ArithmeticTest, Casts) {
  for (const DType from : kTypes) {
    const Column values = EdgeValues(from);
    for (const DType to : kTypes) {
      Column expected(values.size());
      CastLanes(from, to, {std::ssize(values), expected.data(), values.data()});
      for (const int width : {1, lanes()}) {
        Expect(
            absl::StrCat("cast to ", Info(to).name), {from}, {values}, width,
            [&](LoopBuilder& b, Regs x) { return b.Cast(to, x[0]); }, expected);
      }
    }
  }
}

TEST_P(ArithmeticTest, RuntimeRootsAndRemaindersAreExact) {
  std::mt19937_64 random(1);
  for (const DType type : {DType::kF32, DType::kF64}) {
    Column a = EdgeValues(type);
    Column b = a;
    for (int i = 0; i < 5000; ++i) {
      a.push_back(random() >> (64 - Info(type).bits));
      b.push_back(random() >> (64 - Info(type).bits + (i % 16)));
    }
    for (const auto& [op, name] :
         {std::pair{Op::kSqrt, "sqrt_"}, std::pair{Op::kRem, "remainder_"}}) {
      const std::vector<Column> inputs =
          op == Op::kSqrt ? std::vector<Column>{b} : std::vector{a, b};
      Column expected(a.size());
      ApplyToLanes(
          op, type,
          {std::ssize(a), expected.data(), inputs[0].data(), b.data()});
      Expect(
          name, std::vector(inputs.size(), type), inputs, 1,
          [&](LoopBuilder& builder, Regs x) {
            return builder.Call(absl::StrCat("kiln_", name, Info(type).name), x,
                                x[0].type);
          },
          expected);
    }
  }
}

TEST_P(ArithmeticTest, Dots) {
  std::mt19937 random(1);
  Column x(101, 0x80008000);
  Column y(101, 0x80008000);
  for (size_t i = 1; i < x.size(); ++i) {
    x[i] = random();
    y[i] = random();
  }
  for (const auto& [a, b] :
       {std::pair{DType::kI16, DType::kI16}, std::pair{DType::kU8, DType::kI8},
        std::pair{DType::kI8, DType::kI8}, std::pair{DType::kU8, DType::kU8}}) {
    const int bits = Info(a).bits;
    Column expected = x;
    for (size_t i = 0; i < x.size(); ++i) {
      for (int shift = 0; shift < 32; shift += bits) {
        const auto part = [&](DType type, uint64_t word) {
          return Scalar::FromInt(type, static_cast<int64_t>(word >> shift))
              .ToInt();
        };
        expected[i] = static_cast<uint32_t>(expected[i] +
                                            (part(a, x[i]) * part(b, y[i])));
      }
    }
    for (const int width : {1, lanes(), 2 * lanes()}) {
      Expect(
          absl::StrCat("dot ", Info(a).name, Info(b).name),
          {DType::kI32, DType::kI32}, {x, y}, width,
          [&](LoopBuilder& builder, Regs in) {
            const int parts = width * 32 / bits;
            return builder.Dot(in[0], builder.Bitcast({a, parts}, in[0]),
                               builder.Bitcast({b, parts}, in[1]));
          },
          expected);
    }
  }
}

// The last vector is partial, so this also sees that its other lanes are 0.
TEST_P(ArithmeticTest, ReducesAnyNumberOfLanes) {
  for (const DType type : {DType::kI16, DType::kF32}) {
    for (const int width : {2, 3, 4, 7, 8, 16}) {
      Column values;
      std::vector<int64_t> sums(2);
      for (int i = 0; i < (2 * width) - 1; ++i) {
        values.push_back(Scalar::FromInt(type, (i * i) + 1).bits);
        sums[i / width] += (i * i) + 1;
      }
      Column expected;
      for (int i = 0; i < (2 * width) - 1; ++i)
        expected.push_back(Scalar::FromInt(type, sums[i / width]).bits);
      Expect(
          "sum", {type}, {values}, width,
          [&](LoopBuilder& b, Regs x) {
            return b.Splat(b.ReduceLanes(Combiner::kSum, x[0]), width);
          },
          expected);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, ArithmeticTest,
                         testing::ValuesIn(RunnableTargets()));

}  // namespace
}  // namespace kiln::codegen
