// Between quantised layers, memory holds bytes. In registers, floats are the
// fastest way to scale an integer sum, and to multiply a window's few bytes.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/analysis/microcontroller.h"
#include "compiler/analysis/schedules.h"
#include "compiler/interpreter/interpreter.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/requantization.h"
#include "compiler/passes/rewriting.h"

namespace kiln::passes {
namespace {

constexpr int64_t kMostChannels = 1 << 16;

Expr Sum() { return Expr::Accumulator(DType::kI32); }
Expr F32(const Expr& x) { return Cast(DType::kF32, x); }

// The sum less what a zero point added, where `e` first makes a float of it.
Expr ExactSum(const Expr& e) {
  Expr exact;
  Visit(e, [&](const Expr& part) {
    if (!exact && part.op() == Op::kCast && part.dtype() == DType::kF32 &&
        Contains(part, Sum())) {
      exact = part.operand(0);
    }
  });
  return exact && exact.dtype() == DType::kI32 ? exact : Expr();
}

// What a quantisation rounds. Null if it rounds nothing.
Expr Unrounded(Expr e) {
  while (e.op() != Op::kRound && !e.operands().empty()) e = e.operand(0);
  return e.op() == Op::kRound ? e.operand(0) : Expr();
}

// A clamp before a scale for each channel would keep that scale apart from the
// others. As a rule the byte's own range does its work, as after a ReLU.
Expr WithoutIdleClamps(const Expr& byte, Index axes) {
  const Expr real = Unrounded(byte);
  if (!real || real.op() != Op::kMul) return byte;
  const Expr& clamp = real.operand(0);
  if ((clamp.op() != Op::kMin && clamp.op() != Op::kMax) ||
      !clamp.operand(1).AsConstant() ||
      !MatchLine(Replace(byte, clamp, F32(Sum())).operand(0))) {
    return byte;
  }
  const Expr end(clamp.op() == Op::kMin ? Scalar::Highest(byte.dtype())
                                        : Scalar::Lowest(byte.dtype()));
  const Expr matters = Ne(Replace(byte, clamp, clamp.operand(1)), end) |
                       Not(Gt(real.operand(1), 0));
  const Index all = axes;
  std::erase_if(axes, [&](Dim axis) { return !Uses(matters, axis); });
  if (Product(Extents(axes)).upper() > kMostChannels ||
      Largest(F32(matters), axes) > 0)
    return byte;
  return WithoutIdleClamps(Replace(byte, clamp, clamp.operand(0)), all);
}

// `byte` with one multiply-add before its rounding, if that is as exact.
Expr WithOneScale(const Expr& byte, Index axes, double reach) {
  constexpr int64_t kCheckedChannels = 16;
  const Expr exact = ExactSum(byte);
  if (!exact) return byte;
  const Expr plain = WithoutIdleClamps(Replace(byte, exact, Sum()), axes);
  const std::optional<Line> whole = MatchLine(plain.operand(0));
  if (!whole || !whole->rounded) return byte;
  const Expr real = Unrounded(plain);
  if (!real) return byte;
  const std::optional<Line> line = MatchLine(real);
  std::erase_if(axes, [&](Dim axis) { return !Uses(plain, axis); });
  const int64_t channels = Product(Extents(axes)).upper();
  if (!line || line->rounded || channels == 0 || channels > kMostChannels)
    return byte;

  const Expr span = F32(Abs(line->slope) * reach + Abs(line->offset));
  if (!std::isfinite(Largest(span, axes))) return byte;

  const auto table = [&](const Expr& number) {
    return number.has_axes() ? Value(Evaluated(F32(number), axes))(axes)
                             : Expr(Evaluated(F32(number), {}).Get(0));
  };
  Expr scaled = MulAdd(F32(Sum()), table(line->slope), table(line->offset));
  if (std::isfinite(line->low)) scaled = Max(scaled, line->low);
  if (std::isfinite(line->high)) scaled = Min(scaled, line->high);
  const Expr folded = Replace(plain, real, scaled);

  Index some;
  for (const Dim axis : axes)
    some.push_back(
        Dim::Axis(Position(axis), Min(Extent(axis), kCheckedChannels)));
  const auto sample = [&](const Expr& e) { return ReplaceAxes(e, axes, some); };
  const Line sampled{sample(whole->slope), sample(whole->offset), whole->low};
  return AgreeButForRounding(sample(plain), sample(folded), sampled, some,
                             reach)
             ? Replace(folded, Sum(), exact)
             : byte;
}

// Constant bytes become floats now, and others as they are loaded.
Expr FactorInFloats(const Expr& factor) {
  constexpr int64_t kMostWeights = 1 << 17;
  const Padded padded = SplitPadding(factor);
  const OffsetByte byte = MatchOffsetByte(padded.inside).value();
  Expr steps = F32(padded.inside);
  if (IsView(byte.level) && byte.zero.AsConstant()) {
    const Value& levels = byte.level.source();
    if (levels.constant() != nullptr && levels.size().upper() <= kMostWeights) {
      const Expr all = Replace(steps, byte.level, levels(Axes(levels.shape())));
      steps = Load(Folded(Map{all}, DType::kF32, levels.shape()),
                   byte.level.operands());
    }
  }
  return padded.condition ? Guard(padded.condition, steps, Like(steps, 0))
                          : steps;
}

}  // namespace

void FoldScales(Graph& graph, const CostModel&) {
  ExpandNodes(graph.body, [](Node& node, std::vector<Node>&) {
    Reduce* reduce = node.As<Reduce>();
    if (reduce == nullptr || reduce->combiner != Combiner::kSum ||
        reduce->body.dtype() != DType::kI32)
      return;
    reduce->epilogue = Rewrite(reduce->epilogue, [&](const Expr& e) {
      return Quantizes(e)
                 ? WithOneScale(e, Axes(node.output().shape()), INT32_MAX - 127)
                 : e;
    });
  });
}

void SumWindowsInFloats(Graph& graph, const CostModel& costs) {
  constexpr double kLargestExactSum = 1 << 24;
  if (costs.target().SavesMemory() || costs.target().vector_bytes == 0) return;
  ExpandNodes(graph.body, [](Node& node, std::vector<Node>&) {
    const std::optional<double> reach = Reach(node);
    if (!reach || *reach > kLargestExactSum || IsPrepared(node)) return;
    const ProductForm form = MatchSumOfProducts(node).value();
    Reduce& reduce = *node.As<Reduce>();
    const Expr sum = Expr::Accumulator(DType::kF32);
    reduce.body = FactorInFloats(form.left) * FactorInFloats(form.right);
    reduce.epilogue = Replace(Replace(reduce.epilogue, F32(Sum()), sum), Sum(),
                              Cast(DType::kI32, sum));
  });
}

}  // namespace kiln::passes
