// Operators that move or repeat elements.

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/importer/item.h"
#include "compiler/importer/ops/axes.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/ops/operators.h"
#include "compiler/importer/ops/signature.h"
#include "compiler/importer/sizes.h"

namespace kiln::importer {
namespace {

constexpr int64_t kMaxBlockSize = 1 << 20;

absl::Status Transpose(OpContext& op) {
  const Value x = op.input(0);
  std::vector<int> order(x.rank());
  std::iota(order.rbegin(), order.rend(), 0);
  if (op.has_attribute("perm")) {
    const std::vector<int64_t> given = op.Ints("perm");
    if (!std::ranges::is_permutation(given, order)) {
      return Invalid("perm ", ToString(MakeShape(given)),
                     " does not permute the axes of ", x.TypeString());
    }
    order.assign(given.begin(), given.end());
  }
  return op.SetOutput(0, op.b.Transpose(x, order));
}

absl::Status Expand(OpContext& op) {
  const Value x = op.input(0);
  KILN_ASSIGN_OR_RETURN(Shape shape, op.Dims(op.input(1)));
  KILN_ASSIGN_OR_RETURN(shape, ValidShape(op.b, shape));
  KILN_ASSIGN_OR_RETURN(shape, op.BroadcastShapes(x.shape(), shape));
  KILN_ASSIGN_OR_RETURN(shape, ValidShape(op.b, shape));
  if (shape == x.shape()) return op.SetOutput(0, x);
  return op.SetOutput(0, op.b.Map(x.dtype(), shape, [&](const Index& i) {
    return LoadBroadcast(x, i, shape);
  }));
}

absl::StatusOr<Shape> TileCounts(OpContext& op) {
  const int rank = op.input(0).rank();
  KILN_ASSIGN_OR_RETURN(const Shape counts, op.Dims(op.input(1)));
  if (!op.has_input(2)) return counts;
  // The first version repeats along one axis.
  KILN_ASSIGN_OR_RETURN(std::vector<Dim> axes, op.Dims(op.input(2)));
  KILN_ASSIGN_OR_RETURN(axes, DistinctAxes(op, axes, rank));
  if (axes.size() != counts.size())
    return Invalid("it needs one count and axis");
  return Spread(op.b, axes, counts, Shape(rank, 1));
}

// Rows are copied in one piece up to the last axis that repeats. Where only a
// run tells which that is, there is a kernel for each.
absl::StatusOr<Value> Repeated(GraphBuilder& b, const Value& x,
                               const Shape& counts) {
  Shape shape;
  for (int k = 0; k < x.rank(); ++k) shape.push_back(x.dim(k) * counts[k]);
  int last = x.rank() - 1;
  while (last > 0 && counts[last] == 1) --last;
  const auto element = [&](Index i) {
    for (int k = 0; k < x.rank(); ++k) {
      if (counts[k] != 1 && x.dim(k) != 0) i[k] = Mod(i[k], x.dim(k));
    }
    return x(i);
  };
  if (last <= 0 || !counts[last].has_runtime_symbols()) {
    return b.Map(x.dtype(), shape, element);
  }
  const auto as_given = [&] {
    const Shape split =
        Join(Before(shape, last), counts[last], From(x.shape(), last));
    const Value y = b.Map(x.dtype(), split, [&](const Index& i) {
      return element(Join(Before(i, last), From(i, last + 1)));
    });
    return GraphBuilder::Values{b.Reshape(y, shape)};
  };
  const auto once = [&]() -> absl::StatusOr<GraphBuilder::Values> {
    KILN_ASSIGN_OR_RETURN(const Value y,
                          Repeated(b, x, Replaced(counts, last, 1)));
    return GraphBuilder::Values{y};
  };
  KILN_ASSIGN_OR_RETURN(const GraphBuilder::Values results,
                        b.If(Eq(counts[last], 1), once, as_given));
  return b.Reshape(results[0], shape);
}

absl::Status Tile(OpContext& op) {
  const Value x = op.input(0);
  KILN_ASSIGN_OR_RETURN(Shape counts, TileCounts(op));
  if (std::ssize(counts) != x.rank()) {
    return Invalid(x.TypeString(), " needs ", x.rank(), " repeats, not ",
                   counts.size());
  }
  KILN_ASSIGN_OR_RETURN(counts, ValidShape(op.b, counts));
  Shape shape;
  for (int k = 0; k < x.rank(); ++k) {
    KILN_RETURN_IF_ERROR(ValidShape(op.b, {x.dim(k), counts[k]}).status());
    shape.push_back(x.dim(k) * counts[k]);
  }
  KILN_RETURN_IF_ERROR(ValidShape(op.b, shape).status());
  KILN_ASSIGN_OR_RETURN(const Value y, Repeated(op.b, x, counts));
  return op.SetOutput(0, y);
}

absl::Status Concat(OpContext& op) {
  KILN_ASSIGN_OR_RETURN(const Value result,
                        Concatenate(op, op.inputs(), op.Int("axis", 1)));
  return op.SetOutput(0, result);
}

absl::StatusOr<Dim> BlockSize(OpContext& op) {
  KILN_RETURN_IF_ERROR(op.RequireRank(op.input(0), 4));
  const int64_t size = op.Int("blocksize", 0);
  if (size < 1 || size > kMaxBlockSize) {
    return Invalid("blocksize cannot be ", size);
  }
  return Dim(size);
}

// Whether a channel's number counts the depth or the place in a block fastest.
enum class Order : uint8_t { kDepthLast, kDepthFirst };

absl::Status DepthToSpace(OpContext& op) {
  const Value x = op.input(0);
  KILN_ASSIGN_OR_RETURN(const Dim block, BlockSize(op));
  KILN_ASSIGN_OR_RETURN(const Order order,
                        Choice<Order>(op, "mode", {"DCR", "CRD"}));
  KILN_ASSIGN_OR_RETURN(
      const Dim depth,
      DivideExactly(op, x.dim(1), block * block, "the number of channels"));
  const Shape shape = {x.dim(0), depth, x.dim(2) * block, x.dim(3) * block};
  return op.SetOutput(0, op.b.Map(x.dtype(), shape, [&](const Index& i) {
    const Dim cell = Mod(i[2], block) * block + Mod(i[3], block);
    const Dim channel = order == Order::kDepthLast
                            ? cell * depth + i[1]
                            : i[1] * block * block + cell;
    return x(i[0], channel, FloorDiv(i[2], block), FloorDiv(i[3], block));
  }));
}

absl::Status SpaceToDepth(OpContext& op) {
  const Value x = op.input(0);
  KILN_ASSIGN_OR_RETURN(const Dim block, BlockSize(op));
  KILN_ASSIGN_OR_RETURN(const Dim height,
                        DivideExactly(op, x.dim(2), block, "the height"));
  KILN_ASSIGN_OR_RETURN(const Dim width,
                        DivideExactly(op, x.dim(3), block, "the width"));
  KILN_ASSIGN_OR_RETURN(const Order order,
                        Choice<Order>(op, "mode", {"DCR", "CRD"}));
  Value cells =
      op.b.Map(x.dtype(), {x.dim(0), block, block, x.dim(1), height, width},
               [&](const Index& i) {
                 return x(i[0], i[3], i[4] * block + i[1], i[5] * block + i[2]);
               });
  if (order == Order::kDepthFirst) cells = MoveAxis(op.b, cells, 3, 1);
  return op.SetOutput(
      0,
      op.b.Reshape(cells, {x.dim(0), block * block * x.dim(1), height, width}));
}

absl::Status ReverseSequence(OpContext& op) {
  const Value x = op.input(0);
  const Value lengths = op.input(1);
  KILN_RETURN_IF_ERROR(RequireMinimumRank(x, 2));
  KILN_ASSIGN_OR_RETURN(const int batch,
                        op.Axis(op.Int("batch_axis", 1), x.rank()));
  KILN_ASSIGN_OR_RETURN(const int time,
                        op.Axis(op.Int("time_axis", 0), x.rank()));
  if (batch == time) return Invalid("batch_axis and time_axis must differ");
  KILN_RETURN_IF_ERROR(
      RequireShape(op, lengths, {x.dim(batch)}, "sequence_lens"));
  KILN_RETURN_IF_ERROR(op.b.RequireAll(
      lengths.shape(),
      [&](const Index& i) { return InRange(lengths(i), x.dim(time) + 1); },
      absl::StrCat("a sequence length is out of range for ", x.TypeString())));
  return op.SetOutput(0, op.b.Map(x.dtype(), x.shape(), [&](const Index& i) {
    std::vector<Expr> index(i.begin(), i.end());
    const Expr length = lengths(i[batch]);
    index[time] =
        Select(Lt(index[time], length), length - 1 - index[time], index[time]);
    return x(index);
  }));
}

absl::Status Trilu(OpContext& op) {
  const Value x = op.input(0);
  KILN_RETURN_IF_ERROR(RequireMinimumRank(x, 2));
  Expr diagonal = Dim(0);
  if (op.has_input(1)) {
    KILN_ASSIGN_OR_RETURN(diagonal, OnlyElement(op, op.input(1), "k"));
  }
  const bool upper = op.Int("upper", 1) != 0;
  const Expr zero = Zero(op.b, x.dtype());
  return op.SetOutput(0, op.b.Map(x.dtype(), x.shape(), [&](const Index& i) {
    const Expr above = i[x.rank() - 1] - i[x.rank() - 2];
    return Select(upper ? Ge(above, diagonal) : Le(above, diagonal), x(i),
                  zero);
  }));
}

constexpr Operator kOperators[] = {
    {"Concat", Concat},
    {"DepthToSpace", DepthToSpace},
    {"Expand", Expand},
    {"ReverseSequence", ReverseSequence},
    {"SpaceToDepth", SpaceToDepth},
    {"Tile", Tile},
    {"Transpose", Transpose},
    {"Trilu", Trilu},
    Microsoft<Trilu, "Ni">("Trilu"),
};

}  // namespace

absl::Span<const Operator> RearrangingOperators() { return kOperators; }

}  // namespace kiln::importer
