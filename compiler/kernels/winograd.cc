// The transforms on either side of a Winograd convolution's products, for
// square patches.

#include "compiler/analysis/winograd.h"

#include <cmath>
#include <cstddef>
#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/analysis/access.h"
#include "compiler/analysis/product.h"
#include "compiler/analysis/schedules.h"
#include "compiler/kernels/generators.h"
#include "compiler/kernels/guard.h"
#include "compiler/kernels/winograd_transforms.h"

namespace kiln::kernels {
namespace {

using Line = WinogradTransforms::Line;

// Transforms the columns of a square, then its rows.
void TransformSquare(int side, absl::FunctionRef<Line(const Line&)> transform,
                     absl::FunctionRef<Reg(int, int)> load,
                     absl::FunctionRef<void(int, int, Reg)> store) {
  std::vector<Line> rows;
  for (int x = 0; x < side; ++x) {
    Line column;
    for (int y = 0; y < side; ++y) column.push_back(load(y, x));
    column = transform(column);
    rows.resize(column.size());
    for (size_t y = 0; y < column.size(); ++y) rows[y].push_back(column[y]);
  }
  for (int y = 0; y < std::ssize(rows); ++y) {
    const Line row = transform(rows[y]);
    for (int x = 0; x < std::ssize(row); ++x) store(y, x, row[x]);
  }
}

}  // namespace

Dim EmitWinogradInput(Emitter& e, const Node& node, const Expr& destination,
                      TaskRange range) {
  const Reduce& reduce = *node.As<Reduce>();
  loops::LoopBuilder& b = e.builder();
  const Index axes = Axes(node.output().shape());
  const Index taps = Axes(reduce.extents, node.output().rank());
  const Dim channel = e.frame().NewAxis(Extent(axes[5]) - kWinogradChannelGap);
  const int side = ScheduleOf(node).rows + 2;
  const Padded padded = SplitPadding(
      ReplaceAxis(TransformedData(reduce, axes[5]), axes[5], channel));
  const Expr pixel = ReplaceAxis(e.frame().Lower(padded.inside), channel, 0);
  const Expr inside = padded.condition ? padded.condition : Expr::Bool(true);
  const Expr place =
      e.frame().Lower(ReplaceAxis(destination, axes[5], channel));
  const Reg zeros = Zeros(e, Extent(channel) * ByteSize(DType::kF32));
  const Index patches = ProperAxes({axes[0], axes[1], axes[2]});
  const int lanes = e.target().Lanes(sizeof(float));
  WinogradTransforms transforms(b);
  ForEachTask(e, patches, range, [&](Emitter& patch) {
    std::vector<Reg> starts;
    for (int tap = 0; tap < side * side; ++tap) {
      const Index point = {tap / side, tap % side};
      starts.push_back(b.Select(
          patch.Emit(ReplaceAxes(inside, taps, point)),
          patch.SpeculativeAddress(ReplaceAxes(pixel, taps, point)), zeros));
    }
    // One outside the first output's window leaves that output small, which
    // the guard sees.
    Outliers outliers(b, lanes);
    const auto transform = [&](Emitter& at, int) {
      const Reg offset = at.Index(channel * ByteSize(DType::kF32));
      std::vector<Reg> window;
      TransformSquare(
          side, [&](const Line& line) { return transforms.Input(line); },
          [&](int y, int x) {
            const Reg value = b.Load({DType::kF32, at.lanes()},
                                     b.Offset(starts[y * side + x], offset));
            if (y < 3 && x < 3) window.push_back(value);
            return value;
          },
          [&](int y, int x, Reg value) {
            at.Store(ReplaceAxes(place, {axes[3], axes[4]}, {y, x}), value);
          });
      outliers.AddWindow(window);
    };
    ForEachVector(patch, channel, Whole(patch, channel), lanes, 1, transform);
    b.If(outliers.Found(), [&] {
      Emitter(patch).Store(
          ReplaceAxes(place, {axes[3], axes[4], channel}, {1, 1, 0}),
          b.Constant(Scalar::FromDouble(DType::kF32, std::nan(""))));
    });
  });
  return Product(Extents(patches));
}

Dim EmitWinogradWeights(Emitter& e, const Node& node, const Expr& destination,
                        TaskRange range) {
  const Reduce& reduce = *node.As<Reduce>();
  const Index axes = Axes(node.output().shape());
  const Index taps = Axes(reduce.extents, node.output().rank());
  const Dim lane = axes[4];
  const Expr weight = e.frame().Lower(TransformedData(reduce, lane));
  const Expr place = e.frame().Lower(destination);
  const Tensor matrix = MakeWinogradMatrices(ScheduleOf(node).rows).weights;
  const Index rows = ProperAxes({axes[0], axes[3]});
  WinogradTransforms transforms(e.builder());
  const auto transform = [&](Emitter& at, int) {
    TransformSquare(
        3, [&](const Line& line) { return transforms.Weights(line, matrix); },
        [&](int y, int x) {
          return at.Emit(ReplaceAxes(weight, taps, {y, x}));
        },
        [&](int y, int x, Reg value) {
          at.Store(ReplaceAxes(place, {axes[1], axes[2]}, {y, x}), value);
        });
  };
  ForEachTask(e, rows, range, [&](Emitter& row) {
    ForEachVector(row, lane, Whole(row, lane), e.target().Lanes(sizeof(float)),
                  1, transform);
  });
  return Product(Extents(rows));
}

Dim EmitWinogradOutput(Emitter& e, const Node& node, const Expr& destination,
                       TaskRange range) {
  const Reduce& reduce = *node.As<Reduce>();
  loops::LoopBuilder& b = e.builder();
  Frame& frame = e.frame();
  const Value& output = node.output();
  const Index axes = Axes(output.shape());
  const Index taps = Axes(reduce.extents, output.rank());
  const Dim channel = axes[3];
  const int side = ScheduleOf(node).rows;
  const Dim down = frame.NewAxis(CeilDiv(output.dim(1), side));
  const Dim across = frame.NewAxis(CeilDiv(output.dim(2), side));
  const auto at_pixel = [&](const Expr& expr, Dim pixel) {
    return ReplaceAxes(expr, {axes[1], axes[2]},
                       {down * side + FloorDiv(pixel, side),
                        across * side + Mod(pixel, side)});
  };
  const Dim which = frame.NewAxis(side * side);
  const auto lower = [&](const Expr& expr) {
    return frame.Lower(at_pixel(expr, which));
  };
  const Expr product =
      frame.Lower(at_pixel(TransformedData(reduce, channel), 0));
  const Expr epilogue = lower(reduce.epilogue);
  const Expr place = lower(destination);
  // Chance leaves all of four channels small more often than all of eight.
  const double share =
      kLeastShare * (e.target().Lanes(sizeof(float)) > 4 ? 0.5 : 0.375);
  const DirectSums direct{
      which,
      Lt(down * side + FloorDiv(which, side), output.dim(1)) &
          Lt(across * side + Mod(which, side), output.dim(2)),
      lower(reduce.direct), DirectAxes(node),
      side == 2 ? Expr::Float(DType::kF32, kLeastShare)
                : Magnification(FloorDiv(which, side)) *
                      Magnification(Mod(which, side)) * share};
  const Index tiles = ProperAxes({axes[0], down, across});
  WinogradTransforms transforms(b);
  const auto transform = [&](Emitter& at, int) {
    const auto load = [&](int y, int x) {
      return at.EmitLanes(ReplaceAxes(product, taps, {y, x}));
    };
    std::vector<Reg> sums;
    TransformSquare(
        side + 2,
        [&](const Line& line) { return transforms.Output(line, side); }, load,
        [&](int, int, Reg sum) { sums.push_back(sum); });
    // Between them these take in each pixel but the corners, which reach only
    // one output each.
    StoreGuarded(at, sums,
                 {load(1, 1), load(0, 1), load(1, 0), load(side + 1, 1),
                  load(1, side + 1)},
                 direct, epilogue, place);
  };
  ForEachTask(e, tiles, range, [&](Emitter& tile) {
    ForEachVector(tile, channel, Whole(tile, channel),
                  e.target().Lanes(sizeof(float)), 1, transform);
  });
  return Product(Extents(tiles));
}

}  // namespace kiln::kernels
