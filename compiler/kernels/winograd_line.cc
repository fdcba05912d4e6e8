// The transforms on either side of the products of a convolution that uses
// Winograd's method along one axis.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <optional>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/analysis/product.h"
#include "compiler/analysis/schedules.h"
#include "compiler/analysis/winograd.h"
#include "compiler/kernels/generators.h"
#include "compiler/kernels/guard.h"
#include "compiler/kernels/winograd_transforms.h"

namespace kiln::kernels {

using Line = WinogradTransforms::Line;

Dim EmitLineInput(Emitter& e, const Node& node, const Expr& destination,
                  TaskRange range) {
  const Reduce& reduce = *node.As<Reduce>();
  Frame& frame = e.frame();
  const Index axes = Axes(node.output().shape());
  const Dim element = axes.front();
  const Dim tap = Axes(reduce.extents, node.output().rank())[0];
  const auto side = static_cast<int>(Extent(tap).constant());
  const Padded padded = SplitPadding(TransformedData(reduce, axes.back()));
  Expr pixel = frame.Lower(padded.inside);
  Expr inside = padded.condition ? padded.condition : Expr::Bool(true);
  Expr place = frame.Lower(destination);
  const bool guarded = IsFloat(pixel.dtype());  // integers come out exact
  // The guard looks at one patch's channels at a time.
  Index loops = SimplifyAxes(
      frame,
      absl::MakeConstSpan(axes).subspan(1, axes.size() - (guarded ? 2 : 1)),
      {&pixel, &inside, &place});
  if (guarded) loops.push_back(axes.back());
  const Dim channel = loops.back();
  loops.pop_back();
  loops::LoopBuilder& b = e.builder();
  const int lanes = e.target().Lanes(ByteSize(pixel.dtype()));
  WinogradTransforms transforms(b);
  return ForEachPointInTasks(e, loops, range, Expr(), [&](Emitter& row) {
    std::optional<Outliers> outliers;
    if (guarded) outliers.emplace(b, lanes);
    const auto transform = [&](const Expr& term) {
      return [&, term] {
        Emitter inner = row;
        ForEachVector(
            inner, channel, Whole(inner, channel), lanes, 1,
            [&](Emitter& at, int) {
              Line patch;
              for (int k = 0; k < side; ++k)
                patch.push_back(at.EmitLanes(ReplaceAxis(term, tap, k)));
              if (outliers) outliers->AddWindow(patch);
              patch = transforms.Input(patch);
              for (int k = 0; k < side; ++k)
                at.Store(ReplaceAxis(place, element, k), patch[k]);
            });
      };
    };
    b.If(row.Emit(ReplaceAxis(inside, tap, 0) &
                  ReplaceAxis(inside, tap, side - 1)),
         transform(pixel), transform(Guard(inside, pixel, Like(pixel, 0))));
    if (!outliers) return;
    b.If(outliers->Found(), [&] {
      // Each group of channels has outputs of its own.
      Emitter inner = row;
      ForEachPoint(inner, {channel}, Expr(), [&](Emitter& at) {
        at.Store(ReplaceAxis(place, element, 1),
                 at.Emit(Like(pixel, std::nan(""))));
      });
    });
  });
}

Dim EmitLineOutput(Emitter& e, const Node& node, const Expr& destination,
                   TaskRange range) {
  const Reduce& reduce = *node.As<Reduce>();
  Frame& frame = e.frame();
  loops::LoopBuilder& b = e.builder();
  Index axes = Axes(node.output().shape());
  const Dim tap = Axes(reduce.extents, node.output().rank())[0];
  const auto side = static_cast<int>(Extent(tap).constant());
  const Dim line = LineAxis(node);
  const int dilation = ScheduleOf(node).dilation;
  const Dim tile = frame.NewAxis(CeilDiv(Extent(line), kLineTile * dilation));
  const Dim phase = frame.NewAxis(dilation);
  const Dim step = frame.NewAxis(kLineTile);
  const Dim position = (tile * kLineTile + step) * dilation + phase;
  const auto lower = [&](const Expr& expr) {
    return frame.Lower(ReplaceAxis(expr, line, position));
  };
  Expr product = lower(TransformedData(reduce, axes.back()));
  Expr epilogue = lower(reduce.epilogue);
  Expr place = lower(destination);
  Expr exists = Lt(position, Extent(line));
  // Integers come out exact.
  Expr direct = reduce.direct ? lower(reduce.direct) : Like(product, 0);
  axes[Position(line)] = phase;
  axes.insert(axes.begin() + Position(line), tile);
  axes = SimplifyAxes(frame, axes,
                      {&product, &epilogue, &place, &exists, &direct});

  // A longer window is magnified more.
  const double share = side > kLineTile + 2 ? 1.5 * kLeastShare : kLeastShare;
  WinogradTransforms transforms(b);
  const auto transform = [&](Emitter& at, int) {
    Line patch;
    for (int k = 0; k < side; ++k) {
      patch.push_back(at.EmitLanes(ReplaceAxes(product, {tap, step}, {k, 0})));
    }
    const Line sums = transforms.Output(patch, kLineTile);
    if (reduce.direct) {
      StoreGuarded(
          at, sums, {patch[1]},
          {step, exists, direct, DirectAxes(node), Magnification(step) * share},
          epilogue, place);
      return;
    }
    for (int k = 0; k < kLineTile; ++k) {
      b.If(at.Emit(ReplaceAxis(exists, step, k)), [&] {
        Emitter pixel = at;
        pixel.Define(Expr::Accumulator(product.dtype()), sums[k]);
        pixel.Store(ReplaceAxis(place, step, k),
                    pixel.Emit(ReplaceAxis(epilogue, step, k)));
      });
    }
  };
  return ForEachRow(e, axes, range, Expr(),
                    [&](Emitter& row, const Stretch& stretch) {
                      ForEachVector(row, axes.back(), stretch,
                                    e.target().Lanes(ByteSize(product.dtype())),
                                    1, transform);
                    });
}

}  // namespace kiln::kernels
