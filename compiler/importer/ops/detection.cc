#include <array>
#include <cstdint>
#include <limits>
#include <vector>

#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/ops/operators.h"
#include "compiler/importer/ops/scalars.h"
#include "compiler/importer/ops/sorting.h"
#include "compiler/importer/sizes.h"
#include "compiler/support/status.h"

namespace kiln::importer {
namespace {

// Each box as its low corner and then its high one.
Value Corners(GraphBuilder& b, const Value& boxes, bool centred) {
  return b.Map(DType::kF32, Join(Before(boxes.shape(), 2), 2, 2),
               [&](const Index& i) {
                 const Expr p = boxes(i[0], i[1], i[3]);
                 const Expr q = boxes(i[0], i[1], i[3] + 2);
                 return centred ? Select(Eq(i[2], 0), p - q / 2, p + q / 2)
                                : Select(Eq(i[2], 0), Min(p, q), Max(p, q));
               });
}

absl::Status LowerNonMaxSuppression(OpContext& op) {
  const Value boxes = op.input(0);
  const Value scores = op.input(1);
  KILN_RETURN_IF_ERROR(op.RequireRank(scores, 3));
  const Dim batches = scores.dim(0);
  const Dim classes = scores.dim(1);
  const Dim count = scores.dim(2);
  KILN_RETURN_IF_ERROR(RequireShape(op, boxes, {batches, count, 4}, "boxes"));
  const auto is_given = [&](int k) {
    return op.has_input(k) && op.input(k).size() != 0;
  };
  Dim limit = 0;
  if (is_given(2)) {
    KILN_ASSIGN_OR_RETURN(
        limit, OnlyDim(op, op.input(2), "max_output_boxes_per_class"));
    limit = Min(Max(limit, 0), count);
  }
  Expr overlap = Expr::Float(DType::kF32, 0);
  if (is_given(3)) {
    KILN_ASSIGN_OR_RETURN(overlap,
                          OnlyElement(op, op.input(3), "iou_threshold"));
  }
  Expr floor;
  if (is_given(4)) {
    KILN_ASSIGN_OR_RETURN(floor,
                          OnlyElement(op, op.input(4), "score_threshold"));
  }
  const Value keys = MapElements(op.b, DType::kI32, scores, [&](const Expr& x) {
    const Expr key = Not(OrderKey(x));
    return floor ? Select(Gt(x, floor), key, Expr(Scalar::Highest(DType::kI32)))
                 : key;
  });
  const Dim rows = batches * classes;
  const Value numbers =
      op.b.Map(DType::kI64, {rows}, [](const Index& i) { return i[0]; });
  const Value corners =
      Corners(op.b, boxes, op.Int("center_point_box", 0) != 0);
  const Value kept = op.b.Call("suppress_boxes",
                               {numbers, keys, corners, op.b.Fill({}, overlap)},
                               {rows, count, classes, limit},
                               {Value(DType::kI64, {rows, limit + 1}),
                                Value(DType::kI64, {2 * count, 2})})[0];
  const Dim most = rows * limit;
  const std::vector<Value> found =
      op.b.Call("list_boxes", {kept}, {batches, classes, limit},
                {Value(DType::kI64, {1}), Value(DType::kI64, {most, 3})});
  const Dim total = op.b.ToDim(found[0](0), 0, most.upper());
  return op.SetOutput(0, op.b.Map(DType::kI64, {total, 3},
                                  [&](const Index& i) { return found[1](i); }));
}

// In what follows, side 0 is the height and side 1 the width.
using Sides = std::array<Dim, 2>;

// Averages or maximises bilinear samples on a grid within each bin of a region.
class RoiAligner {
 public:
  RoiAligner(OpContext& op, Sides bins, bool half_pixel, bool average)
      : b_(op.b),
        x_(ToChannelsLast(op.b, op.input(0))),
        rois_(op.input(1)),
        batch_indices_(op.input(2)),
        real_(ComputeType(x_.dtype())),
        scale_(op.Float("spatial_scale", 1)),
        bins_(bins),
        half_pixel_(half_pixel),
        average_(average) {}

  Expr BinSize(Dim roi, int side) const {
    const Expr size = Edge(roi, 3 - side) - Edge(roi, 1 - side);
    return (half_pixel_ ? size : Max(size, 1)) / Cast(real_, bins_[side]);
  }

  // Gives [count, bins..., channels] for the regions from `first`.
  Value Pool(Dim first, Dim count, Sides grid) const {
    const Taps rows = TapsAlong(first, count, 0, grid[0]);
    const Taps columns = TapsAlong(first, count, 1, grid[1]);
    const Value pooled = b_.Reduce(
        real_, Join(count, bins_, x_.dim(3)), {grid[0], grid[1], 2, 2},
        average_ ? Combiner::kSum : Combiner::kMax,
        [&](const Index& i, const Index& r) {
          const Index row = {i[0], i[1], r[0], r[2]};
          const Index column = {i[0], i[2], r[1], r[3]};
          return rows.weights(row) * columns.weights(column) *
                 x_(batch_indices_(first + i[0]), rows.positions(row),
                    columns.positions(column), i[3]);
        });
    const Dim samples = grid[0] * grid[1];
    return MapElements(b_, x_.dtype(), pooled, [&](const Expr& value) {
      return Select(Eq(samples, 0), Like(value, 0),
                    average_ ? value / Cast(real_, samples) : value);
    });
  }

 private:
  // The two neighbours of each sample: [regions, bins, samples, 2].
  struct Taps {
    Value positions;
    Value weights;
  };

  Expr Edge(Dim roi, int column) const {
    return rois_(roi, column) * scale_ - (half_pixel_ ? 0.5 : 0.0);
  }

  Taps TapsAlong(Dim first, Dim count, int side, Dim samples) const {
    const Dim size = x_.dim(1 + side);
    const auto place = [&](const Index& i) {
      const Expr bin = BinSize(first + i[0], side);
      return Edge(first + i[0], 1 - side) + Cast(real_, i[1]) * bin +
             (Cast(real_, i[2]) + 0.5) * bin / Cast(real_, samples);
    };
    const auto position = [&](const Index& i) {
      const Expr low = Min(Max(Cast(DType::kI64, place(i)), 0), Expr(size - 1));
      return Min(low + Expr(i[3]), Expr(size - 1));
    };
    const auto weight = [&](const Index& i) {
      const Expr at = place(i);
      const Expr inside = Min(Max(at, 0), Cast(real_, size - 1));
      const Expr fraction = inside - Floor(inside);
      return Select(Lt(at, -1) | Gt(at, Cast(real_, size)), Like(at, 0),
                    Select(Eq(i[3], 0), 1 - fraction, fraction));
    };
    const Shape shape = {count, bins_[side], samples, 2};
    return {b_.Map(DType::kI64, shape, position), b_.Map(real_, shape, weight)};
  }

  GraphBuilder& b_;
  Value x_;
  Value rois_;
  Value batch_indices_;
  DType real_;
  double scale_;
  Sides bins_;
  bool half_pixel_;
  bool average_;
};

// Each region has a grid of its own, about as fine as the pixels.
absl::StatusOr<Value> PoolAdaptively(GraphBuilder& b, const RoiAligner& aligner,
                                     Dim count) {
  constexpr int64_t kFinestGrid = 1 << 20;
  using Values = GraphBuilder::Values;
  KILN_ASSIGN_OR_RETURN(
      const Values stacked,
      b.While(count, /*conditional=*/false, {},
              [&](Dim roi, const Values&) -> absl::StatusOr<Values> {
                Sides grid;
                for (const int side : {0, 1}) {
                  const Expr samples = Ceil(aligner.BinSize(roi, side));
                  KILN_RETURN_IF_ERROR(b.Require(Le(samples, kFinestGrid),
                                                 "a region is far too large"));
                  grid[side] = b.ToDim(Cast(DType::kI64, Max(samples, 0)), 0,
                                       kFinestGrid);
                }
                return Values{aligner.Pool(roi, 1, grid)};
              }));
  return stacked[0];
}

absl::Status LowerRoiAlign(OpContext& op) {
  const Value x = op.input(0);
  const Value batch_indices = op.input(2);
  KILN_RETURN_IF_ERROR(op.RequireRank(x, 4));
  KILN_RETURN_IF_ERROR(op.RequireRank(batch_indices, 1));
  const Dim count = batch_indices.dim(0);
  KILN_RETURN_IF_ERROR(RequireShape(op, op.input(1), {count, 4}, "rois"));
  KILN_ASSIGN_OR_RETURN(const int mode,
                        ChoiceIndex(op, "mode", {"avg", "max"}));
  KILN_ASSIGN_OR_RETURN(const int transformation,
                        ChoiceIndex(op, "coordinate_transformation_mode",
                                    {"half_pixel", "output_half_pixel"}));
  const Sides bins = {op.Int("output_height", 1), op.Int("output_width", 1)};
  const int64_t ratio = op.Int("sampling_ratio", 0);
  KILN_RETURN_IF_ERROR(ValidShape(op.b, Join(bins, ratio, ratio)).status());
  KILN_RETURN_IF_ERROR(op.b.RequireAll(
      {count},
      [&](const Index& i) {
        return InRange(batch_indices(i), x.dim(0)) & Gt(x.dim(2), 0) &
               Gt(x.dim(3), 0);
      },
      "a batch index is out of range, or its image is empty"));

  const RoiAligner aligner(op, bins, op.opset() >= 16 && transformation == 0,
                           mode == 0);
  KILN_ASSIGN_OR_RETURN(const Value pooled,
                        ratio > 0 ? aligner.Pool(0, count, {ratio, ratio})
                                  : PoolAdaptively(op.b, aligner, count));
  return op.SetOutput(
      0,
      ToChannelsFirst(op.b, op.b.Reshape(pooled, Join(count, bins, x.dim(1)))));
}

// The pixels of each bin along one side: [regions, bins].
struct Spans {
  Value begins;
  Value lengths;
  Dim longest;
};

Spans BinSpans(OpContext& op, int side, Dim bins) {
  const Value rois = op.input(1);
  const Dim size = op.input(0).dim(2 + side);
  const DType real = ComputeType(rois.dtype());
  const auto edge = [&](Dim roi, int column) {
    const Expr at =
        Cast(DType::kF64, rois(roi, column) * op.Float("spatial_scale", 1));
    return Cast(real, Select(Lt(at, 0), Ceil(at - 0.5), Floor(at + 0.5)));
  };
  const auto boundary = [&](const Index& i, bool end) {
    const Expr first = edge(i[0], 2 - side);
    const Expr bin =
        Max(edge(i[0], 4 - side) - first + 1, 1) / Cast(real, bins);
    const Expr offset = Cast(real, i[1] + (end ? 1 : 0)) * bin;
    const Expr at = first + (end ? Ceil(offset) : Floor(offset));
    return Min(Max(Cast(DType::kI64, at), 0), Expr(size));
  };
  const Shape shape = {rois.dim(0), bins};
  const Value begins = op.b.Map(
      DType::kI64, shape, [&](const Index& i) { return boundary(i, false); });
  const Value lengths = op.b.Map(DType::kI64, shape, [&](const Index& i) {
    return boundary(i, true) - begins(i);
  });
  const Value longest =
      op.b.Reduce(DType::kI64, {}, shape, Combiner::kMax,
                  [&](const Index&, const Index& r) { return lengths(r); });
  return {begins, lengths,
          op.b.ToDim(Max(longest(Index{}), 0), 0, size.upper())};
}

absl::Status LowerMaxRoiPool(OpContext& op) {
  const Value x = op.input(0);
  const Value rois = op.input(1);
  KILN_RETURN_IF_ERROR(op.RequireRank(x, 4));
  KILN_RETURN_IF_ERROR(op.RequireRank(rois, 2));
  KILN_RETURN_IF_ERROR(op.RequireEqual(rois.dim(1), 5, "the width of rois"));
  KILN_ASSIGN_OR_RETURN(const Shape bins,
                        ValidShape(op.b, MakeShape(op.Ints("pooled_shape"))));
  if (bins.size() != 2) return Invalid("pooled_shape must have two elements");
  const auto image = [&](Dim roi) { return Cast(DType::kI64, rois(roi, 0)); };
  KILN_RETURN_IF_ERROR(op.b.RequireAll(
      {rois.dim(0)},
      [&](const Index& i) { return InRange(image(i[0]), x.dim(0)); },
      "a batch index is out of range"));

  const Spans rows = BinSpans(op, 0, bins[0]);
  const Spans columns = BinSpans(op, 1, bins[1]);
  const Value pixels = ToChannelsLast(op.b, x);
  const Value largest = op.b.Reduce(
      x.dtype(), Join(rois.dim(0), bins, x.dim(1)),
      {rows.longest, columns.longest}, Combiner::kMax,
      [&](const Index& i, const Index& r) {
        return Guard(
            Lt(r[0], rows.lengths(i[0], i[1])) &
                Lt(r[1], columns.lengths(i[0], i[2])),
            pixels(image(i[0]), rows.begins(i[0], i[1]) + Expr(r[0]),
                   columns.begins(i[0], i[2]) + Expr(r[1]), i[3]),
            Expr::Float(x.dtype(), -std::numeric_limits<double>::infinity()));
      });
  return op.SetOutput(0, op.b.Map(x.dtype(), Join(rois.dim(0), x.dim(1), bins),
                                  [&](const Index& i) {
                                    return Select(
                                        Gt(rows.lengths(i[0], i[2]), 0) &
                                            Gt(columns.lengths(i[0], i[3]), 0),
                                        largest(i[0], i[2], i[3], i[1]),
                                        Expr::Float(x.dtype(), 0));
                                  }));
}

}  // namespace

absl::Span<const Operator> DetectionOperators() {
  static constexpr Operator kOperators[] = {
      {"MaxRoiPool", LowerMaxRoiPool},
      {"NonMaxSuppression", LowerNonMaxSuppression},
      {"RoiAlign", LowerRoiAlign},
  };
  return kOperators;
}

}  // namespace kiln::importer
