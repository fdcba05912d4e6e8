// The transforms on either side of a Winograd convolution's products. Each is
// the matrix of analysis/winograd.h, factored, applied to columns and rows.

#include "compiler/analysis/winograd.h"

#include <cstddef>
#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/analysis/access.h"
#include "compiler/analysis/product.h"
#include "compiler/kernels/generators.h"

namespace kiln::kernels {
namespace {

using Line = std::vector<Reg>;

constexpr double kNear2 = kWinogradNear * kWinogradNear;
constexpr double kFar2 = kWinogradFar * kWinogradFar;

class Transforms {
 public:
  explicit Transforms(loops::LoopBuilder& b) : b_(b) {}

  Line Input(const Line& d) {
    if (d.size() == 4) {
      return {b_.Sub(d[2], d[0]), b_.Add(d[2], d[1]), b_.Sub(d[2], d[1]),
              b_.Sub(d[3], d[1])};
    }
    const auto end = [&](size_t k) {
      return AddScaled(AddScaled(d[k + 4], -(kNear2 + kFar2), d[k + 2]),
                       kNear2 * kFar2, d[k]);
    };
    Line result = {end(0)};
    for (double point : {kWinogradNear, kWinogradFar}) {
      const double other = kNear2 + kFar2 - point * point;
      const Reg even = AddScaled(d[4], -other, d[2]);
      const Reg odd = AddScaled(d[3], -other, d[1]);
      result.push_back(AddScaled(even, point, odd));
      result.push_back(AddScaled(even, -point, odd));
    }
    result.push_back(end(1));
    return result;
  }

  Line Weights(const Line& w, const Tensor& matrix) {
    const auto entry = [&](int64_t row, int column) {
      return matrix.Get(row * 3 + column).ToDouble();
    };
    Line result = {Scaled(entry(0, 0), w[0])};
    for (int64_t row = 1; row + 1 < matrix.shape()[0]; row += 2) {
      const Reg even =
          AddScaled(Scaled(entry(row, 0), w[0]), entry(row, 2), w[2]);
      result.push_back(AddScaled(even, entry(row, 1), w[1]));
      result.push_back(AddScaled(even, -entry(row, 1), w[1]));
    }
    result.push_back(w[2]);
    return result;
  }

  Line Output(const Line& m) {
    const Reg near_even = b_.Add(m[1], m[2]);
    const Reg near_odd = b_.Sub(m[1], m[2]);
    if (m.size() == 4) return {b_.Add(m[0], near_even), b_.Add(near_odd, m[3])};
    const Reg far_even = b_.Add(m[3], m[4]);
    const Reg far_odd = b_.Sub(m[3], m[4]);
    return {b_.Add(b_.Add(m[0], near_even), far_even),
            AddScaled(Scaled(kWinogradNear, near_odd), kWinogradFar, far_odd),
            AddScaled(Scaled(kNear2, near_even), kFar2, far_even),
            AddScaled(AddScaled(m[5], kNear2 * kWinogradNear, near_odd),
                      kFar2 * kWinogradFar, far_odd)};
  }

 private:
  Reg Factor(double value) {
    return b_.Constant(Scalar::FromDouble(DType::kF32, value));
  }
  Reg Scaled(double factor, Reg x) { return b_.Mul(Factor(factor), x); }
  Reg AddScaled(Reg sum, double factor, Reg x) {
    return b_.Apply(Op::kMulAdd, {Factor(factor), x, sum});
  }

  loops::LoopBuilder& b_;
};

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

// The factor of a transform's term that is not a coefficient.
Expr Data(const Reduce& reduce, Dim channel) {
  return reduce.body.operand(Uses(reduce.body.operand(0), channel) ? 0 : 1);
}

}  // namespace

Dim EmitWinogradInput(Emitter& e, const Node& node, const Expr& destination,
                      TaskRange range) {
  const Reduce& reduce = *node.As<Reduce>();
  loops::LoopBuilder& b = e.builder();
  const Index axes = Axes(node.output().shape());
  const Index taps = Axes(reduce.extents, node.output().rank());
  const Dim channel = e.frame().NewAxis(Extent(axes[5]) - kWinogradChannelGap);
  const int side = reduce.tile + 2;
  const Padded padded =
      SplitPadding(ReplaceAxis(Data(reduce, axes[5]), axes[5], channel));
  const Expr pixel = ReplaceAxis(e.frame().Lower(padded.inside), channel, 0);
  const Expr inside = padded.condition ? padded.condition : Expr::Bool(true);
  const Expr place =
      e.frame().Lower(ReplaceAxis(destination, axes[5], channel));
  const Reg zeros = Zeros(e, Extent(channel) * ByteSize(DType::kF32));
  const Index patches = ProperAxes({axes[0], axes[1], axes[2]});
  Transforms transforms(b);
  ForEachTask(e, patches, range, [&](Emitter& patch) {
    std::vector<Reg> starts;
    for (int tap = 0; tap < side * side; ++tap) {
      const Index point = {tap / side, tap % side};
      starts.push_back(b.Select(
          patch.Emit(ReplaceAxes(inside, taps, point)),
          patch.SpeculativeAddress(ReplaceAxes(pixel, taps, point)), zeros));
    }
    const auto transform = [&](Emitter& at, int) {
      const Reg offset = at.Index(channel * ByteSize(DType::kF32));
      TransformSquare(
          side, [&](const Line& line) { return transforms.Input(line); },
          [&](int y, int x) {
            return b.Load({DType::kF32, at.lanes()},
                          b.Offset(starts[y * side + x], offset));
          },
          [&](int y, int x, Reg value) {
            at.Store(ReplaceAxes(place, {axes[3], axes[4]}, {y, x}), value);
          });
    };
    ForEachVector(patch, channel, Whole(patch, channel),
                  e.target().Lanes(sizeof(float)), 1, transform);
  });
  return Product(Extents(patches));
}

Dim EmitWinogradWeights(Emitter& e, const Node& node, const Expr& destination,
                        TaskRange range) {
  const Reduce& reduce = *node.As<Reduce>();
  const Index axes = Axes(node.output().shape());
  const Index taps = Axes(reduce.extents, node.output().rank());
  const Dim lane = axes[4];
  const Expr weight = e.frame().Lower(Data(reduce, lane));
  const Expr place = e.frame().Lower(destination);
  const Tensor matrix = MakeWinogradMatrices(reduce.tile).weights;
  const Index rows = ProperAxes({axes[0], axes[3]});
  Transforms transforms(e.builder());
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
  const Dim down = frame.NewAxis(CeilDiv(output.dim(1), reduce.tile));
  const Dim across = frame.NewAxis(CeilDiv(output.dim(2), reduce.tile));
  const auto at_pixel = [&](const Expr& expr, int y, int x) {
    return ReplaceAxes(expr, {axes[1], axes[2]},
                       {down * reduce.tile + y, across * reduce.tile + x});
  };
  const Expr product = frame.Lower(at_pixel(Data(reduce, channel), 0, 0));
  const Expr epilogue = frame.Lower(reduce.epilogue);
  const Expr place = frame.Lower(destination);
  const Index tiles = ProperAxes({axes[0], down, across});
  Transforms transforms(b);
  const auto transform = [&](Emitter& at, int) {
    at.Hoist(epilogue);
    TransformSquare(
        reduce.tile + 2,
        [&](const Line& line) { return transforms.Output(line); },
        [&](int y, int x) {
          return at.Emit(ReplaceAxes(product, taps, {y, x}));
        },
        [&](int y, int x, Reg value) {
          b.If(at.Emit(Lt(down * reduce.tile + y, output.dim(1)) &
                       Lt(across * reduce.tile + x, output.dim(2))),
               [&] {
                 Emitter pixel = at;
                 pixel.Define(Expr::Accumulator(DType::kF32), value);
                 pixel.Store(at_pixel(place, y, x),
                             pixel.Emit(at_pixel(epilogue, y, x)));
               });
        });
  };
  ForEachTask(e, tiles, range, [&](Emitter& tile) {
    ForEachVector(tile, channel, Whole(tile, channel),
                  e.target().Lanes(sizeof(float)), 1, transform);
  });
  return Product(Extents(tiles));
}

}  // namespace kiln::kernels
