// Updates of one element must keep their order. So threads share an axis along
// which no two updates can meet, and each goes through the others in full.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/kernels/generators.h"

namespace kiln::kernels {
namespace {

// Whether one of the indices tells the position along `axis`.
bool KeepsApart(const Scatter& scatter, Dim axis) {
  return std::ranges::any_of(scatter.index, [&](const Expr& index) {
    const std::optional<Dim> dim = index.AsDim();
    return dim && !(*dim - axis).has_axes();
  });
}

struct Share {
  Dim axis;       // 0 for none
  int64_t chunk;  // of the axis, for each task
};

// A symbol may well be 1, as a batch size is, so a later axis is preferred to
// it.
Share ChooseShare(const Target& target, const Scatter& scatter) {
  constexpr int64_t kEnoughTasks = 16;
  constexpr int64_t kFewestUpdates = 1 << 12;
  constexpr int64_t kRowChunk = 64;
  Share share{0, 1};
  if (target.SavesMemory() || Product(scatter.extents).upper() < kFewestUpdates)
    return share;
  const Index axes = ProperAxes(Axes(scatter.extents));
  for (const Dim axis : axes) {
    const int64_t chunk = axis == axes.back() ? kRowChunk : 1;
    if (!KeepsApart(scatter, axis) || Extent(axis).upper() <= chunk) continue;
    share = {axis, chunk};
    if (Extent(axis).lower() >= kEnoughTasks * chunk) break;
  }
  return share;
}

}  // namespace

Dim EmitScatter(Emitter& e, const Node& node, TaskRange range) {
  const Scatter& scatter = *node.As<Scatter>();
  if (Product(scatter.extents) == Dim(0)) return 1;
  Frame& frame = e.frame();
  loops::LoopBuilder& b = e.builder();
  const Expr element = Load(node.output(), scatter.index);
  Expr update = scatter.update;
  if (scatter.combiner) {
    update = Expr::Apply(ToOp(*scatter.combiner), {element, update});
  }
  Expr value = frame.Lower(Cast(element.dtype(), update));
  Expr place = frame.Lower(element);
  Expr when = frame.Lower(scatter.when);
  Index axes = Axes(scatter.extents);
  const auto [shared, chunk] = ChooseShare(e.target(), scatter);
  if (IsAxis(shared)) {
    const Dim first = Dim::RuntimeSymbol("first", 0, Extent(shared).upper());
    const Dim count = Dim::RuntimeSymbol("count", 1, Extent(shared).upper());
    const auto bound = [&](Reg task) {
      return b.Min(b.Mul(task, b.Index(chunk)), e.Index(Extent(shared)));
    };
    frame.Bind(first, bound(range.begin));
    frame.Bind(count, b.Sub(bound(range.end), bound(range.begin)));
    const Dim own = frame.NewAxis(count);
    std::ranges::replace(axes, shared, own);
    for (Expr* expr : {&value, &place, &when})
      *expr = ReplaceAxis(*expr, shared, first + own);
  }
  axes = SimplifyAxes(frame, axes, {&value, &place, &when});
  // Updates along a row cannot collide, so their order does not matter.
  Dim row = 0;
  if (!axes.empty() && Stride(place, axes.back()) == Dim(1) &&
      !Uses(when, axes.back()) &&
      (Extent(axes.back()).lower() > 0 || !when.has_loads())) {
    row = axes.back();
    axes.pop_back();
  }
  ForEachPoint(e, axes, Expr(), [&](Emitter& at) {
    b.If(at.Emit(when), [&] {
      Emitter inner = at;
      StoreRow(inner, row, Whole(inner, row), value, place);
    });
  });
  return IsAxis(shared) ? CeilDiv(Extent(shared), chunk) : 1;
}

}  // namespace kiln::kernels
