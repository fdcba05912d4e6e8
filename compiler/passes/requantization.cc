#include "compiler/passes/requantization.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/analysis/microcontroller.h"
#include "compiler/interpreter/interpreter.h"
#include "compiler/passes/rewriting.h"
#include "compiler/support/check.h"

namespace kiln::passes {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Expr Sum() { return Expr::Accumulator(DType::kI32); }

// Whether it is known now, for each value of the axes.
bool IsKnown(const Expr& expr) {
  bool known = true;
  Visit(expr, [&](const Expr& e) {
    known &= e.op() != Op::kAccumulator;
    if (e.op() == Op::kLoad) {
      known &= e.source().constant() != nullptr && IsAlwaysInRange(e);
    }
    ForEachLeaf(e.AsDim().value_or(0), [&](Dim leaf) {
      known &= IsAxis(leaf) && Extent(leaf).is_constant();
    });
  });
  return known;
}

std::optional<Line> Combine(Line line, Op op, const Expr& operand) {
  const std::optional<Scalar> constant = operand.AsConstant();
  const double c = constant ? constant->ToDouble() : std::nan("");
  const bool scales = op == Op::kMul || op == Op::kDiv;
  if (line.rounded && (scales || c != std::round(c))) return std::nullopt;
  if (op == Op::kMin || op == Op::kMax) {
    if (std::isnan(c)) return std::nullopt;
    for (double* end : {&line.low, &line.high}) {
      *end = op == Op::kMin ? std::min(*end, c) : std::max(*end, c);
    }
    return line;
  }
  if (!scales && op != Op::kAdd && op != Op::kSub) return std::nullopt;
  if (line.low > -kInfinity || line.high < kInfinity) {
    if (!std::isfinite(c) || (scales && c <= 0)) return std::nullopt;
    for (double* end : {&line.low, &line.high}) {
      const Expr moved =
          Expr::Apply(op, {Expr::Float(DType::kF64, *end), F64(operand)});
      *end = moved.AsConstant().value_or(Scalar()).ToDouble();
    }
  }
  if (scales) line.slope = Expr::Apply(op, {line.slope, F64(operand)});
  line.offset = Expr::Apply(op, {line.offset, F64(operand)});
  return line;
}

}  // namespace

bool Quantizes(const Expr& body) {
  const DType type = body.dtype();
  if ((type != DType::kU8 && type != DType::kI8) || body.op() != Op::kCast)
    return false;
  const Expr& capped = body.operand(0);
  const auto bound = [](const Expr& e, Op op, Scalar extreme) {
    return e.op() == op && e.dtype() == DType::kF32 &&
           e.operand(1) == Like(e, extreme.ToDouble());
  };
  return bound(capped, Op::kMin, Scalar::Highest(type)) &&
         bound(capped.operand(0), Op::kMax, Scalar::Lowest(type));
}

Tensor Evaluated(const Expr& expr, const Index& axes) {
  std::vector<Node> nodes;
  Tabulate(nodes, Node(), expr, axes);
  const std::optional<std::vector<Tensor>> tensors = Fold(nodes.front());
  if (!tensors) KILN_BUG("an expression of constants does not fold");
  return tensors->front();
}

double Largest(const Expr& expr, const Index& axes) {
  const Tensor values = Evaluated(expr, axes);
  double largest = 0;
  for (int64_t i = 0; i < values.size(); ++i) {
    const double value = std::abs(values.Get(i).ToDouble());
    largest = std::isnan(value) ? kInfinity : std::max(largest, value);
  }
  return largest;
}

std::optional<double> Reach(const Node& node) {
  constexpr double kLargestStep = 255 + 128;
  const auto is_byte = [](const Expr& factor) {
    return MatchOffsetByte(SplitPadding(factor).inside).has_value();
  };
  const std::optional<ProductForm> form = MatchSumOfProducts(node);
  if (!form || !is_byte(form->left) || !is_byte(form->right)) {
    return std::nullopt;
  }
  return std::min<double>(
      INT32_MAX,
      kLargestStep * kLargestStep *
          static_cast<double>(Product(Extents(form->depth)).upper()));
}

std::optional<Line> MatchLine(const Expr& e) {
  if (e == Sum()) {
    return Line{Expr::Float(DType::kF64, 1), Expr::Float(DType::kF64, 0)};
  }
  const bool adds = e.op() == Op::kAdd || e.op() == Op::kSub;
  if (e.dtype() != DType::kF32 && (e.dtype() != DType::kI32 || !adds)) {
    return std::nullopt;
  }
  if (e.op() == Op::kCast) return MatchLine(e.operand(0));
  if (e.op() == Op::kRound) {
    std::optional<Line> line = MatchLine(e.operand(0));
    if (!line) return std::nullopt;
    return Line{line->slope, line->offset, std::nearbyint(line->low),
                std::nearbyint(line->high), true};
  }
  if (e.op() == Op::kLoad || e.operands().size() != 2) return std::nullopt;
  const bool swaps =
      IsKnown(e.operand(0)) && e.op() != Op::kSub && e.op() != Op::kDiv;
  const Expr& known = e.operand(swaps ? 0 : 1);
  if (!IsKnown(known)) return std::nullopt;
  const std::optional<Line> line = MatchLine(e.operand(swaps ? 1 : 0));
  return line ? Combine(*line, e.op(), known) : std::nullopt;
}

bool AgreeButForRounding(const Expr& floats, const Expr& fixed,
                         const Line& line, Index axes, double reach) {
  constexpr double kMostDisagreement = 0x1p-13;
  constexpr int kFreePosition = 100;
  const Dim level = axes.emplace_back(Dim::Axis(kFreePosition, kByteLevels));
  const Expr tie = F64(level) + (line.low + 0.5);
  const Expr nearest =
      Cast(DType::kI32,
           Min(Max(Round((tie - line.offset) / line.slope), -reach), reach));
  // One sum is this share of those that give a level.
  const Expr share = Min(Abs(line.slope), 1);
  const Tensor misses = Evaluated(
      Replace(Select(Eq(floats, fixed), Like(share, 0), share), Sum(), nearest),
      axes);
  double total = 0;
  for (int64_t i = 0; i < misses.size(); ++i) total += misses.Get(i).ToDouble();
  return total <= kMostDisagreement * static_cast<double>(misses.size());
}

}  // namespace kiln::passes
