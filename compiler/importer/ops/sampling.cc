#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/ops/conv.h"
#include "compiler/importer/ops/interpolation.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/ops/operators.h"
#include "compiler/importer/ops/signature.h"
#include "compiler/importer/ops/window.h"
#include "compiler/importer/sizes.h"
#include "compiler/support/status.h"

namespace kiln::importer {
namespace {

enum class Padding : uint8_t { kZeros, kBorder, kReflection };

// Keeps a coordinate, an infinite one too, where it converts to an index.
Expr Bounded(const Expr& x) {
  constexpr double kFar = 0x1p40;
  return Min(Max(x, -kFar), kFar);
}

// How GridSample reads along one axis of its input.
struct GridAxis {
  Dim size;
  Padding padding;
  bool align_corners;
  Interpolation kind;

  // From [-1, 1] to elements.
  Expr Place(const Expr& normalized) const {
    const Expr length = Cast(ComputeType(normalized.dtype()), size);
    return Bounded(align_corners ? (normalized + 1) * 0.5 * (length - 1)
                                 : ((normalized + 1) * length - 1) * 0.5);
  }

  // The whole position of a tap near `place`.
  Expr Tap(const Expr& place, Dim tap) const {
    if (kind == Interpolation::kNearest) return Round(place);
    return Floor(place) + Cast(place.dtype(), tap + 1 - Filter{kind}.radius());
  }

  // The element that a tap reads, or -1 for a zero.
  Expr Element(const Expr& tap) const {
    const Expr index = Cast(DType::kI64, tap);
    if (padding == Padding::kZeros) {
      return Select(InRange(index, size), index, Dim(-1));
    }
    if (padding == Padding::kBorder) return ClampIndex(index, size);
    const Dim period = align_corners ? Max(size * 2 - 2, 1) : size * 2;
    const Dim mirror = align_corners ? period : period - 1;
    const Expr within =
        (align_corners ? Abs(index) : Max(index, -1 - index)) % period;
    return Min(within, mirror - within);
  }
};

absl::Status LowerGridSample(OpContext& op) {
  const Value x = op.input(0);
  const Value grid = op.input(1);
  KILN_RETURN_IF_ERROR(RequireMinimumRank(x, 3));
  KILN_RETURN_IF_ERROR(op.RequireRank(grid, x.rank()));
  const int rank = x.rank() - 2;
  const Shape points = Join(x.dim(0), Between(grid.shape(), 1, -1));
  KILN_RETURN_IF_ERROR(RequireShape(op, grid, Join(points, rank), "the grid"));
  const Shape shape = Join(Before(x.shape(), 2), From(points, 1));
  KILN_RETURN_IF_ERROR(op.b.Require(Gt(x.size(), 0) | Eq(Product(shape), 0),
                                    "the input is empty"));
  KILN_ASSIGN_OR_RETURN(const Interpolation kind,
                        ReadInterpolation(op, Interpolation::kLinear));
  KILN_ASSIGN_OR_RETURN(
      const Padding padding,
      Choice<Padding>(op, "padding_mode", {"zeros", "border", "reflection"}));
  const bool nearest = kind == Interpolation::kNearest;
  if (!nearest && x.dtype() == DType::kString) {
    return Invalid("cannot interpolate strings");
  }

  // The channels share these tables, shaped [tap, points...].
  const Filter filter = {kind};
  const Dim taps = nearest ? 1 : 2 * filter.radius();
  std::vector<Value> elements;
  std::vector<Value> weights;
  for (int k = 0; k < rank; ++k) {
    const GridAxis axis = {x.dim(2 + k), padding,
                           op.Int("align_corners", 0) != 0, kind};
    const auto place = [&](const Index& i) {
      return axis.Place(grid(Join(From(i, 1), rank - 1 - k)));
    };
    elements.push_back(
        op.b.Map(DType::kI64, Join(taps, points), [&](const Index& i) {
          return axis.Element(axis.Tap(place(i), i[0]));
        }));
    if (nearest) continue;
    weights.push_back(
        op.b.Map(RealType(x.dtype()), Join(taps, points), [&](const Index& i) {
          return filter.Weight(axis.Tap(place(i), i[0]) - place(i));
        }));
  }

  // A point's channels then fill vectors, where else each would be gathered.
  constexpr int64_t kFewChannels = 4;
  const bool channels_last = !nearest && x.dim(1).upper() > kFewChannels;
  const Value source = channels_last ? ToChannelsLast(op.b, x) : x;
  const Expr zero = ZeroElement(op.b, x.dtype());
  const auto term = [&](const Index& i, const Index& tap) {
    std::vector<Expr> index = {i[0], i[1]};
    Expr inside = Expr::Bool(true);
    Expr weight;
    for (int k = 0; k < rank; ++k) {
      const Index at = Join(tap[k], i[0], From(i, 2));
      index.push_back(elements[k](at));
      if (padding == Padding::kZeros) inside = inside & Ge(index.back(), 0);
      if (!nearest) weight = weight ? weight * weights[k](at) : weights[k](at);
    }
    if (channels_last) {
      std::rotate(index.begin() + 1, index.begin() + 2, index.end());
    }
    const Expr value = Guard(inside, source(index), zero);
    return nearest ? value : Weighted(weight, value);
  };
  if (nearest) {
    return op.SetOutput(0, op.b.Map(x.dtype(), shape, [&](const Index& i) {
      return term(i, Index(rank, 0));
    }));
  }
  if (!channels_last) {
    return op.SetOutput(0, op.b.Reduce(x.dtype(), shape, Shape(rank, taps),
                                       Combiner::kSum, term));
  }
  const Value sums =
      op.b.Reduce(x.dtype(), Join(points, x.dim(1)), Shape(rank, taps),
                  Combiner::kSum, [&](const Index& i, const Index& tap) {
                    return term(Join(i[0], i.back(), Between(i, 1, -1)), tap);
                  });
  return op.SetOutput(0, ToChannelsFirst(op.b, sums));
}

absl::Status LowerAffineGrid(OpContext& op) {
  const Value theta = op.input(0);
  KILN_ASSIGN_OR_RETURN(Shape size, op.Dims(op.input(1)));
  const int rank = static_cast<int>(size.size()) - 2;
  if (rank != 2 && rank != 3) return Invalid("size must have 4 or 5 elements");
  KILN_RETURN_IF_ERROR(
      RequireShape(op, theta, {size[0], rank, rank + 1}, "theta"));
  KILN_ASSIGN_OR_RETURN(size, ValidShape(op.b, size));
  const bool align_corners = op.Int("align_corners", 0) != 0;
  // Terms of opposite sign cancel, so the sum needs more digits than they have.
  const Shape shape = Join(theta.dim(0), From(size, 2), rank);
  return op.SetOutput(0, op.b.Map(theta.dtype(), shape, [&](const Index& i) {
    Expr sum = F64(theta(i[0], i.back(), rank));
    for (int k = 0; k < rank; ++k) {
      const Dim at = i[rank - k];
      const Dim extent = shape[rank - k];
      const Expr normalized = align_corners
                                  ? F64(at * 2) / F64(Max(extent - 1, 1))
                                  : F64(at * 2 + 1) / F64(extent);
      sum = sum + F64(theta(i[0], i.back(), k)) * (normalized - 1);
    }
    return sum;
  }));
}

// Interpolates image (n, c) of `x` linearly at `place`, with zeros around it.
Expr SampleLinearly(const Value& x, Dim n, Dim c,
                    absl::Span<const Expr> place) {
  Expr sum;
  for (size_t corner = 0; corner < size_t{1} << place.size(); ++corner) {
    std::vector<Expr> index = {n, c};
    Expr inside = Expr::Bool(true);
    Expr weight = Like(place[0], 1);
    for (size_t k = 0; k < place.size(); ++k) {
      const Expr tap = Floor(place[k]) + ((corner >> k) & 1);
      index.push_back(Cast(DType::kI64, tap));
      inside = inside & InRange(index.back(), x.shape()[2 + k]);
      weight = weight * Filter{Interpolation::kLinear}.Weight(tap - place[k]);
    }
    const Expr term = Guard(inside, weight * x(index), Like(weight, 0));
    sum = sum ? sum + term : term;
  }
  return sum;
}

// What each tap of a deformable kernel sees: [N, output..., kernel..., C].
absl::StatusOr<Value> DeformedPatches(OpContext& op, const Window& window) {
  const Value x = op.input(0);
  const Value offsets = op.input(2);
  const Value mask = op.input(4);
  const int rank = window.rank();
  if (rank > 4) return Invalid("at most 4 spatial dimensions are supported");
  const int64_t groups = op.Int("offset_group", 1);
  KILN_ASSIGN_OR_RETURN(
      const Dim members,
      DivideExactly(op, x.dim(1), groups, "the number of channels"));
  const Shape taps = Join(groups, window.kernel());
  KILN_RETURN_IF_ERROR(RequireShape(
      op, offsets, Join(x.dim(0), Product(taps) * rank, window.output()),
      "offset"));
  if (mask) {
    KILN_RETURN_IF_ERROR(RequireShape(
        op, mask, Join(x.dim(0), Product(taps), window.output()), "mask"));
  }
  const DType wide = ComputeType(x.dtype());
  const Shape outer = Join(x.dim(0), window.output(), window.kernel());
  const Value patches =
      op.b.Map(wide, Join(outer, groups, members), [&](const Index& i) {
        const Index out = Between(i, 1, 1 + rank);
        const Index in_kernel = Between(i, 1 + rank, -2);
        const Dim group = i[outer.size()];
        const Dim tap = Linearize(Join(group, in_kernel), taps);
        std::vector<Expr> place;
        for (const Dim regular : window.Position(out, in_kernel)) {
          const Dim row = tap * rank + std::ssize(place);
          place.push_back(
              Bounded(Cast(wide, regular) + offsets(Join(i[0], row, out))));
        }
        const Expr sample =
            SampleLinearly(x, i[0], group * members + i.back(), place);
        return mask ? sample * mask(Join(i[0], tap, out)) : sample;
      });
  return op.b.Reshape(patches, Join(outer, x.dim(1)));
}

absl::Status LowerDeformConv(OpContext& op) {
  const Value x = op.input(0);
  const Value w = op.input(1);
  KILN_RETURN_IF_ERROR(RequireMinimumRank(x, 3));
  KILN_RETURN_IF_ERROR(op.RequireRank(w, x.rank()));
  KILN_ASSIGN_OR_RETURN(const int64_t groups, CheckGroups(op, x, w));
  KILN_ASSIGN_OR_RETURN(const Shape kernel, KernelShape(op, w));
  KILN_ASSIGN_OR_RETURN(const Window window,
                        SlidingWindow(op, From(x.shape(), 2), kernel));
  KILN_ASSIGN_OR_RETURN(const Value patches, DeformedPatches(op, window));
  const Shape pixels = Join(x.dim(0), window.output());
  const Dim filters = FloorDiv(w.dim(0), groups);
  const Value sum = op.b.Reduce(
      patches.dtype(), Join(pixels, groups, filters),
      Join(window.kernel(), w.dim(1)), Combiner::kSum,
      [&](const Index& i, const Index& r) {
        const Dim group = i[pixels.size()];
        return patches(Join(Before(i, -2), Before(r, -1),
                            group * w.dim(1) + r.back())) *
               w(Join(group * filters + i.back(), r.back(), Before(r, -1)));
      });
  KILN_ASSIGN_OR_RETURN(
      const Value y,
      FinishConvolution(op, x.dtype(),
                        op.b.Reshape(sum, Join(pixels, w.dim(0))),
                        op.input(3)));
  return op.SetOutput(0, y);
}

}  // namespace

absl::Span<const Operator> SamplingOperators() {
  static constexpr Operator kOperators[] = {
      {"AffineGrid", LowerAffineGrid},
      {"DeformConv", LowerDeformConv, "at most 4 spatial dimensions"},
      {"GridSample", LowerGridSample},
      Microsoft<LowerGridSample, "NF">("GridSample"),
  };
  return kOperators;
}

}  // namespace kiln::importer
