#include "compiler/math/expand.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <limits>
#include <numbers>
#include <random>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "compiler/codegen/testing.h"
#include "compiler/graph/lanes.h"
#include "gtest/gtest.h"

namespace kiln {
namespace {

using codegen::Column;
using codegen::MapCall;
using loops::Reg;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kSamples = 100000;

MapCall Compile(const std::string& name, const Target& target, DType type,
                std::vector<Column> inputs,
                const std::function<Expr(const Expr&, const Expr&)>& function) {
  const Expr leaves[] = {Value(type, {})(Index()), Value(type, {})(Index())};
  const Expr expanded = ExpandMath(function(leaves[0], leaves[1]), target);
  const auto body = [&](loops::LoopBuilder& b, absl::Span<const Reg> loaded) {
    const int lanes = loaded[0].type.lanes;
    absl::flat_hash_map<Expr, Reg> regs;
    Visit(expanded, [&](const Expr& e) {
      std::vector<Reg> x;
      for (const Expr& operand : e.operands()) x.push_back(regs.at(operand));
      const DType stored = StorageType(e.dtype());
      Reg& result = regs[e];
      if (const auto constant = e.AsConstant()) {
        result = b.Constant({stored, constant->bits}, lanes);
      } else if (e.op() == Op::kLoad) {
        result = loaded[e == leaves[0] ? 0 : 1];
      } else if (e.op() == Op::kBitcast) {
        result = b.Bitcast({stored, lanes}, x[0]);
      } else if (e.op() == Op::kCast) {
        // The verifier refuses a cast of a narrow type that the IR lacks.
        const Reg operand = b.Bitcast({e.operand(0).dtype(), lanes}, x[0]);
        result = b.Bitcast({stored, lanes}, b.Cast(e.dtype(), operand));
      } else {
        result = b.Apply(e.op(), x);
      }
    });
    return regs.at(expanded);
  };
  const std::vector types(inputs.size(), StorageType(type));
  return {codegen::BuildMap(name, target, types, target.Lanes(4), body),
          std::move(inputs)};
}

Column Encode(DType type, const std::vector<double>& values) {
  Column column;
  for (const double value : values)
    column.push_back(Scalar::FromDouble(type, value).bits);
  return column;
}

std::vector<double> Specials(DType type) {
  std::vector<double> values = {std::nan("")};
  for (const double value : {0.0,
                             0.25,
                             0.5,
                             1.0,
                             1.5,
                             2.0,
                             3.0,
                             4.0,
                             10.0,
                             88.72,
                             88.73,
                             103.9,
                             104.0,
                             709.78,
                             709.79,
                             745.1,
                             745.2,
                             0x1p23 + 1,
                             0x1p52 + 1,
                             1e30,
                             kInfinity,
                             Scalar{type, 1}.ToDouble(),
                             Scalar::Highest(type).ToDouble()}) {
    values.insert(values.end(), {value, -value});
  }
  return values;
}

// Special values, any bit patterns, and numbers of the sizes that matter.
Column Arguments(DType type) {
  std::mt19937_64 random(1);
  std::vector<double> values = Specials(type);
  for (const double limit : {1e-3, 1.0, 5.0, 110.0, 750.0}) {
    for (int i = 0; i < kSamples / 5; ++i)
      values.push_back(std::uniform_real_distribution(-limit, limit)(random));
  }
  for (int i = 0; i < kSamples / 5; ++i)
    values.push_back(
        Scalar{type, random() >> (64 - Info(type).bits)}.ToDouble());
  for (int i = 0; i < 1000; ++i) values.push_back(i * std::numbers::pi / 2);
  // The f32 and the f64 that are nearest to a multiple of pi / 2.
  values.insert(values.end(), {16367173 * 0x1p72, 6381956970095103 * 0x1p797});
  return Encode(type, values);
}

// In units of the last place; infinite for a wrong NaN, infinity or sign.
double Error(Scalar result, long double exact) {
  const double actual = result.ToDouble();
  if (std::isnan(exact) || std::isnan(actual))
    return std::isnan(exact) == std::isnan(actual) ? 0 : kInfinity;
  if (std::signbit(actual) != std::signbit(exact)) return kInfinity;
  if (std::isinf(actual) || std::isinf(exact)) {
    return Scalar::FromDouble(result.dtype, static_cast<double>(exact)) ==
                   result
               ? 0
               : kInfinity;
  }
  const DTypeInfo& info = Info(result.dtype);
  const int exponent = std::max(std::ilogb(exact), 1 - info.bias);
  return static_cast<double>(
      std::ldexp(std::fabs(actual - exact), info.mantissa_bits - exponent));
}

struct Case {
  std::string name;
  std::function<Expr(const Expr&, const Expr&)> function;
  std::function<long double(long double, long double)> exact;
  double bound;
  std::vector<Column> inputs;
};

// Prints the largest errors, which docs/math.md quotes.
void CheckBounds(DType type, const std::vector<Case>& cases) {
  std::vector<std::vector<Column>> results;
  const std::vector<Target> targets = codegen::RunnableTargets();
  for (const Target& target : targets) {
    std::vector<MapCall> calls;
    for (const Case& c : cases)
      calls.push_back(
          Compile("map_" + c.name, target, type, c.inputs, c.function));
    results.push_back(codegen::RunMaps(target, calls));
  }
  for (size_t k = 0; k < cases.size(); ++k) {
    const Case& c = cases[k];
    double worst = 0;
    std::string where;
    for (size_t i = 0; i < c.inputs[0].size(); ++i) {
      const double x = Scalar{type, c.inputs.front()[i]}.ToDouble();
      const double y = Scalar{type, c.inputs.back()[i]}.ToDouble();
      const long double exact = c.exact(x, y);
      for (size_t t = 0; t < targets.size(); ++t) {
        const Scalar result = {type, results[t][k][i]};
        if (t > 0 && result.bits == results[t - 1][k][i]) continue;
        const double error = Error(result, exact);
        if (error <= worst) continue;
        worst = error;
        where = absl::StrCat(c.name, "(", x, ", ", y, ") = ", result.ToDouble(),
                             " on ", targets[t].cpu);
      }
    }
    std::printf("%s %s: %.2f ulp\n", Info(type).name.data(), c.name.c_str(),
                worst);
    EXPECT_LE(worst, c.bound) << where;
  }
}

// The reference computes in `Real`.
template <typename Real>
void CheckUnaryFunctions(DType type, const Column& arguments) {
  const auto unary = [&](Op op, Real (*exact)(Real), double f32_bound,
                         double f64_bound) {
    return Case{
        std::string(Name(op)),
        [op](const Expr& x, const Expr&) { return Expr::Apply(op, {x}); },
        [exact](Real x, Real) { return exact(x); },
        type == DType::kF32 ? f32_bound : f64_bound,
        {arguments}};
  };
  const auto sigmoid = [](Real x) { return 1 / (1 + std::exp(-x)); };
  CheckBounds(type, {
                        unary(Op::kExp, std::exp, 2, 2),
                        unary(Op::kExpm1, std::expm1, 2.5, 2.5),
                        unary(Op::kLog, std::log, 1.5, 1.5),
                        unary(Op::kLog1p, std::log1p, 1.5, 1.5),
                        unary(Op::kSigmoid, sigmoid, 4, 4),
                        unary(Op::kTanh, std::tanh, 4, 4),
                        unary(Op::kErf, std::erf, 10, 2),
                        unary(Op::kSin, std::sin, 2, 3),
                        unary(Op::kCos, std::cos, 2, 3),
                        unary(Op::kAtan, std::atan, 2.5, 2.5),
                    });
}

class FunctionTest : public testing::TestWithParam<DType> {};

TEST_P(FunctionTest, StaysWithinItsBound) {
  CheckUnaryFunctions<long double>(GetParam(), Arguments(GetParam()));
}

// Even steps through the bit patterns reach every exponent of either sign, the
// subnormals and the NaNs.
TEST(WholeRangeTest, F32) {
  constexpr size_t kBatch = 1 << 22;
  const char* given = std::getenv("F32_STRIDE");
  const uint64_t stride = given ? std::stoul(given) : 8191;
  for (uint64_t bits = 0; bits >> 32 == 0;) {
    Column batch;
    for (; bits >> 32 == 0 && batch.size() < kBatch; bits += stride) {
      batch.push_back(bits);
    }
    CheckUnaryFunctions<double>(DType::kF32, batch);
  }
}

TEST(WholeRangeTest, F64) {
  constexpr uint64_t kCount = 65521;
  Column patterns;
  for (uint64_t i = 0; i < kCount; ++i) {
    patterns.push_back(i * (~uint64_t{0} / kCount));
  }
  CheckUnaryFunctions<long double>(DType::kF64, patterns);
}

TEST_P(FunctionTest, PowFollowsC) {
  const DType type = GetParam();
  std::vector<double> x;
  std::vector<double> y;
  for (const double a : Specials(type)) {
    for (const double b : Specials(type)) {
      x.push_back(a);
      y.push_back(b);
    }
  }
  std::mt19937_64 random(2);
  const double reach = Info(type).bias + Info(type).mantissa_bits;
  for (int i = 0; i < kSamples / 2; ++i) {
    const double spread = i % 2 == 0 ? 1 : reach;
    x.push_back(
        std::exp2(std::uniform_real_distribution(-spread, spread)(random)));
    y.push_back(std::uniform_real_distribution(-reach, reach)(random) /
                std::log2(x.back()));
  }
  std::vector<Case> cases = {
      {"pow",
       [](const Expr& a, const Expr& b) { return Pow(a, b); },
       powl,
       type == DType::kF32 ? 0.51 : 1.5,
       {Encode(type, x), Encode(type, y)}}};
  for (const double exponent :
       {-4.0, -1.0, -0.75, -0.5, 0.0, 0.5, 1.5, 2.0, 3.0, 8.0}) {
    cases.push_back(
        {absl::StrCat("pow ", exponent),
         [=](const Expr& a, const Expr&) { return Pow(a, exponent); },
         [=](long double a, long double) { return powl(a, exponent); },
         7,
         {Encode(type, x)}});
  }
  CheckBounds(type, cases);
}

// Integer results are truncated, so a power that falls an ulp short is wrong.
TEST_P(FunctionTest, ExactPowersAreExact) {
  std::vector<double> x;
  std::vector<double> y;
  for (int base = 2; base < 300; ++base) {
    for (int n = 0;
         std::pow(base, n) < std::ldexp(2.0, Info(GetParam()).mantissa_bits);
         ++n) {
      x.insert(x.end(), {-1.0 * base, 1.0 * base * base});
      y.insert(y.end(), {1.0 * n, 0.5 * n});
    }
  }
  CheckBounds(GetParam(),
              {{"whole_pow",
                [](const Expr& a, const Expr& b) { return Pow(a, b); },
                powl,
                0,
                {Encode(GetParam(), x), Encode(GetParam(), y)}}});
}

TEST(ErfTest, AbsoluteErrorIsSmall) {
  const Column x = Arguments(DType::kF32);
  for (const Target& target : codegen::RunnableTargets()) {
    const MapCall call =
        Compile("map", target, DType::kF32, {x},
                [](const Expr& a, const Expr&) { return Erf(a); });
    const Column y = codegen::RunMaps(target, {call})[0];
    double worst = 0;
    for (size_t i = 0; i < x.size(); ++i) {
      const double exact = std::erf(Scalar{DType::kF32, x[i]}.ToDouble());
      worst = std::fmax(
          worst, std::fabs(Scalar{DType::kF32, y[i]}.ToDouble() - exact));
    }
    std::printf("f32 erf: %.2g absolute\n", worst);
    EXPECT_LE(worst, 2e-7);
  }
}

// GELU multiplies 1 + erf or 1 + tanh by x, however large that is.
TEST_P(FunctionTest, SaturatesExactly) {
  const DType type = GetParam();
  const auto sign = [](long double x, long double) {
    return std::copysign(1.0L, x);
  };
  const Column large =
      Encode(type, {-kInfinity, -1e20, -50, -20, 20, 50, 1e20, kInfinity});
  CheckBounds(type, {{"large_erf",
                      [](const Expr& x, const Expr&) { return Erf(x); },
                      sign,
                      0,
                      {large}},
                     {"large_tanh",
                      [](const Expr& x, const Expr&) { return Tanh(x); },
                      sign,
                      0,
                      {large}}});
}

INSTANTIATE_TEST_SUITE_P(Floats, FunctionTest,
                         testing::Values(DType::kF32, DType::kF64));

Column AllValues(DType type) {
  Column column;
  for (uint64_t bits = 0; bits >> Info(type).bits == 0; ++bits) {
    column.push_back(
        IsFloat(type) ? bits
                      : Scalar::FromInt(type, static_cast<int64_t>(bits)).bits);
  }
  return column;
}

// Each value of `narrow`, each tie between two, and the neighbours of both.
Column AroundValues(DType type, DType narrow) {
  std::vector<double> values = Specials(DType::kF32);
  double previous = 0;
  for (const uint64_t bits : AllValues(narrow)) {
    const double value = Scalar{narrow, bits}.ToDouble();
    values.insert(values.end(), {value, (value + previous) / 2,
                                 value + ((value - previous) / 2)});
    previous = value;
  }
  std::erase_if(values, [&](double value) {
    return IsInteger(type) && std::fabs(value) < 1;
  });
  Column column;
  const uint64_t mask = ~uint64_t{0} >> (64 - Info(type).bits);
  for (const uint64_t bits : Encode(type, values))
    column.insert(column.end(), {bits, (bits + 1) & mask, (bits - 1) & mask});
  std::ranges::sort(column);
  column.erase(std::ranges::unique(column).begin(), column.end());
  return column;
}

TEST(NarrowTest, EveryCastIsExact) {
  struct Conversion {
    DType from;
    DType to;
    Column values;
  };
  std::vector<Conversion> conversions;
  for (int i = 0; i < static_cast<int>(DType::kString); ++i) {
    const auto narrow = static_cast<DType>(i);
    if (ComputeType(narrow) == narrow) continue;
    for (const DType wide :
         {DType::kF32, DType::kF64, DType::kI32, DType::kI64}) {
      conversions.push_back({narrow, wide, AllValues(narrow)});
      conversions.push_back({wide, narrow, AroundValues(wide, narrow)});
    }
    for (const DType other : {DType::kBool, DType::kI4, DType::kF16})
      conversions.push_back({narrow, other, AllValues(narrow)});
  }
  for (const Target& target :
       {codegen::TestTarget("native"), codegen::TestTarget("wasm")}) {
    std::vector<MapCall> calls;
    for (const Conversion& c : conversions) {
      calls.push_back(Compile(
          absl::StrCat("cast", calls.size()), target, c.from, {c.values},
          [&](const Expr& x, const Expr&) { return Cast(c.to, x); }));
    }
    const std::vector<Column> results = codegen::RunMaps(target, calls);
    for (size_t k = 0; k < conversions.size(); ++k) {
      const auto& [from, to, values] = conversions[k];
      Column expected(values.size());
      CastLanes(from, to, {std::ssize(values), expected.data(), values.data()});
      for (size_t i = 0; i < values.size(); ++i) {
        const auto is_nan = [&](uint64_t bits) {
          return std::isnan(Scalar{to, bits}.ToDouble());
        };
        if (results[k][i] == expected[i] ||
            (is_nan(results[k][i]) && is_nan(expected[i])))
          continue;
        ADD_FAILURE() << Info(from).name << " " << std::hex << values[i]
                      << " to " << Info(to).name << " gives " << results[k][i]
                      << ", not " << expected[i] << ", on " << target.cpu;
        break;
      }
    }
  }
}

}  // namespace
}  // namespace kiln
