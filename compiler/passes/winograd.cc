#include "compiler/analysis/winograd.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/analysis/product.h"
#include "compiler/passes/constness.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

namespace kiln::passes {
namespace {

constexpr int kWindow = 3;

// Whether `expr` depends on an output axis and a window axis only by their sum.
bool Slides(const Expr& expr, Dim axis, Dim tap) {
  bool slides = IsAxis(axis);
  Visit(expr, [&](const Expr& e) {
    const std::optional<Dim> dim = e.AsDim();
    if (!dim || !slides) return;
    const std::optional<Dim> stride = AxisStride(*dim, Position(axis));
    slides = stride && stride == AxisStride(*dim, Position(tap));
  });
  return slides;
}

// A dense 3x3 convolution at stride 1 from [N,H,W,C] to [N,H,W,M].
bool IsCandidate(const Node& node, const ProductForm& form,
                 const Constness& constness) {
  const Reduce& reduce = *node.As<Reduce>();
  if (reduce.body.dtype() != DType::kF32 || node.output().rank() != 4 ||
      !form.batch.empty() || form.depth.size() != 3 ||
      reduce.extents != Shape{kWindow, kWindow, Extent(form.depth[2])} ||
      !IsView(form.right) || !constness.Folds(form.right.source())) {
    return false;
  }
  const Index axes = Axes(node.output().shape());
  const Padded padded = SplitPadding(form.left);
  return IsView(padded.inside) &&
         LoadStride(padded.inside, form.depth[2]) == Dim(1) &&
         !(padded.condition && Uses(padded.condition, form.depth[2])) &&
         Slides(form.left, axes[1], form.depth[0]) &&
         Slides(form.left, axes[2], form.depth[1]);
}

// The side of the output tile that is fastest, or 0 for the direct product.
int ChooseTile(const Node& node, const Target& target) {
  constexpr double kWeightBytesPerCycle = 6;
  constexpr double kCyclesPerTransformedVector = 3.5;
  constexpr double kLeastGain = 1.2;
  const Value& output = node.output();
  const auto height = static_cast<double>(Typical(output.dim(1)));
  const auto width = static_cast<double>(Typical(output.dim(2)));
  const auto filters = static_cast<double>(Typical(output.dim(3)));
  const auto channels =
      static_cast<double>(Typical(node.As<Reduce>()->extents[2]));
  const double lanes = target.Lanes(sizeof(float));
  const auto product_cycles = [&](double rows, double products) {
    const double weights = products * channels * filters;
    const double arithmetic = std::max(rows, 4.0) * weights / (2 * lanes);
    const double memory = weights * sizeof(float) / kWeightBytesPerCycle;
    return std::max(arithmetic, memory) + std::min(arithmetic, memory) / 3;
  };
  int best = 0;
  double best_cycles =
      product_cycles(height * width, kWindow * kWindow) / kLeastGain;
  for (int tile : {2, 4}) {
    const double tiles = std::ceil(height / tile) * std::ceil(width / tile);
    const double patch = (tile + 2) * (tile + 2);
    const double cycles =
        product_cycles(tiles, patch) + tiles * patch * (channels + filters) /
                                           lanes * kCyclesPerTransformedVector;
    if (cycles < best_cycles) {
      best = tile;
      best_cycles = cycles;
    }
  }
  return best;
}

// Replaces the window axis `along` of `weights` by a patch axis.
Value TransformWeights(const Node& node, const Value& weights,
                       const Value& matrix, int along,
                       std::vector<Node>& before) {
  Shape shape = weights.shape();
  shape[along] = matrix.dim(0);
  const Index axes = Axes(shape);
  Expr sum;
  for (int tap = 0; tap < kWindow; ++tap) {
    Index index = axes;
    index[along] = tap;
    const Expr term = matrix(axes[along], Dim(tap)) * weights(index);
    sum = sum ? sum + term : term;
  }
  return AppendMap(before, node, shape, sum);
}

Value AppendSum(const Node& like, const Shape& shape, Reduce reduce,
                std::vector<Node>& before) {
  reduce.epilogue = Expr::Accumulator(DType::kF32);
  before.push_back({.primitive = std::move(reduce),
                    .outputs = {Value(DType::kF32, shape)},
                    .origin = like.origin});
  return before.back().output();
}

void Decompose(Node& node, const ProductForm& form, int tile,
               std::vector<Node>& before) {
  const WinogradMatrices matrices = MakeWinogradMatrices(tile);
  const Value output = node.output();
  const Index axes = Axes(output.shape());
  const Dim side = tile + 2;
  const Dim channels = Extent(form.depth[2]);
  const auto patches_of = [&](Dim depth) {
    return Shape{output.dim(0),
                 CeilDiv(output.dim(1), tile),
                 CeilDiv(output.dim(2), tile),
                 side,
                 side,
                 depth};
  };

  Value weights =
      Tabulate(before, node, form.right,
               {form.depth[0], form.depth[1], form.depth[2], form.column});
  const Value weight_matrix(matrices.weights);
  weights = TransformWeights(node, weights, weight_matrix, 0, before);
  weights = TransformWeights(node, weights, weight_matrix, 1, before);

  Index i = Axes(patches_of(channels));
  Index r = Axes({side, side}, static_cast<int>(i.size()));
  const Dim y = i[1] * tile + r[0];
  const Dim x = i[2] * tile + r[1];
  const Expr pixel =
      Guard(Lt(y, output.dim(1) + 2) & Lt(x, output.dim(2) + 2),
            ReplaceAxes(form.left,
                        {axes[0], axes[1], axes[2], form.depth[0],
                         form.depth[1], form.depth[2]},
                        {i[0], y, x, 0, 0, i[5]}),
            Like(form.left, 0));
  const Value in(matrices.input);
  const Value patches =
      AppendSum(node, patches_of(channels),
                {.extents = {side, side},
                 .body = in(i[3], r[0]) * in(i[4], r[1]) * pixel,
                 .schedule = Reduce::Schedule::kWinogradInput,
                 .tile = tile},
                before);

  i = Axes(patches_of(output.dim(3)));
  const Dim c = Dim::Axis(static_cast<int>(i.size()), channels);
  const Value products =
      AppendSum(node, patches_of(output.dim(3)),
                {.extents = {channels},
                 .body = patches(i[0], i[1], i[2], i[3], i[4], c) *
                         weights(i[3], i[4], c, i[5])},
                before);

  r = Axes({side, side}, output.rank());
  const Value out(matrices.output);
  Reduce& reduce = *node.As<Reduce>();
  reduce.extents = {side, side};
  reduce.body = out(Mod(axes[1], tile), r[0]) * out(Mod(axes[2], tile), r[1]) *
                products(axes[0], FloorDiv(axes[1], tile),
                         FloorDiv(axes[2], tile), r[0], r[1], axes[3]);
  reduce.schedule = Reduce::Schedule::kWinogradOutput;
  reduce.tile = tile;
}

}  // namespace

void UseWinograd(Graph& graph, const Target& target) {
  // With few channels the transforms cost more than they save.
  constexpr int kFewestChannels = 16;
  if (target.optimize_size || !target.hosted || target.vector_bytes == 0 ||
      target.family == Target::Family::kWasm) {
    return;
  }
  const Constness constness(graph);
  ExpandNodes(graph.body, [&](Node& node, std::vector<Node>& before) {
    const std::optional<ProductForm> form = MatchProduct(node);
    if (!form || constness.Folds(node.output()) ||
        !IsCandidate(node, *form, constness) ||
        Extent(form->depth[2]).lower() < kFewestChannels ||
        Extent(form->column).lower() < kFewestChannels) {
      return;
    }
    if (const int tile = ChooseTile(node, target)) {
      Decompose(node, *form, tile, before);
    }
  });
}

}  // namespace kiln::passes
