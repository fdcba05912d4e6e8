#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/analysis/schedules.h"
#include "compiler/graph/traversal.h"
#include "compiler/passes/requantization.h"
#include "compiler/passes/rewriting.h"
#include "compiler/passes/small_targets.h"

namespace kiln::passes {
namespace {

Expr Sum() { return Expr::Accumulator(DType::kI32); }

// `byte` in integers, if that is as exact. No sum is beyond `reach`.
Expr InFixedPoint(const Expr& byte, Index axes, double reach) {
  constexpr int64_t kMostChannels = 1 << 14;
  constexpr double kLargestError = 0x1p-12;  // in levels
  const std::optional<Line> line = MatchLine(byte.operand(0));
  if (!line || !line->rounded) return byte;
  std::erase_if(axes, [&](Dim axis) { return !Uses(byte, axis); });
  const int64_t channels = Product(Extents(axes)).constant();
  if (channels == 0 || channels > kMostChannels) return byte;

  // The multiplier fills an i32, unless the offset would then overflow.
  const double shift =
      std::floor(std::min(30.99 - std::log2(Largest(line->slope, axes)),
                          61 - std::log2(Largest(line->offset, axes) + 1)));
  const double sums = Largest(
      Min((Abs(line->offset) + kByteLevels) / Abs(line->slope), reach), axes);
  const double one = std::exp2(shift);
  if (shift < 32 || sums / 2 / one > kLargestError) return byte;
  const auto table = [&](DType type, const Expr& real) {
    const Value integers(Evaluated(Cast(type, Round(real * one)), axes));
    return Cast(DType::kI64, integers(axes));
  };
  const Expr wide = Cast(DType::kI64, Sum()) * table(DType::kI32, line->slope) +
                    table(DType::kI64, line->offset + 0.5);
  const Expr level =
      Cast(DType::kI32, wide >> 32) >> (static_cast<int>(shift) - 32);
  const Expr fixed =
      Cast(byte.dtype(), Min(Max(level, static_cast<int>(line->low)),
                             static_cast<int>(line->high)));
  return AgreeButForRounding(byte, fixed, *line, axes, reach) ? fixed : byte;
}

}  // namespace

void UseFixedPoint(Graph& graph, const CostModel& costs) {
  const Target& target = costs.target();
  if (!target.microcontroller) return;
  ExpandNodes(graph.body, [&](Node& node, std::vector<Node>&) {
    Reduce* reduce = node.As<Reduce>();
    // Vectors of floats beat vectors of i64.
    if (reduce == nullptr || (target.vector_bytes > 0 &&
                              !Runs(node, Schedule::Kernel::kByteProduct))) {
      return;
    }
    const std::optional<double> reach = Reach(node);
    if (!reach) return;
    reduce->epilogue = Rewrite(reduce->epilogue, [&](const Expr& e) {
      return Quantizes(e) ? InFixedPoint(e, Axes(node.output().shape()), *reach)
                          : e;
    });
  });
}

}  // namespace kiln::passes
