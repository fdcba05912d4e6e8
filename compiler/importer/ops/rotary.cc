#include "compiler/importer/ops/rotary.h"

#include <cstdint>

#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/ops/attention.h"
#include "compiler/importer/ops/axes.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/ops/operators.h"
#include "compiler/importer/ops/signature.h"
#include "compiler/support/status.h"

namespace kiln::importer {
namespace {

// `unspecified` is the number of pairs when no attribute gives it.
absl::Status RotateInput(OpContext& op, const Value& heads,
                         const Angles& angles, Dim unspecified) {
  const int64_t rotated = op.Int("rotary_embedding_dim", 0);
  KILN_ASSIGN_OR_RETURN(
      const Value y,
      Rotate(op, heads, angles, rotated > 0 ? Dim(rotated / 2) : unspecified,
             op.Int("interleaved", 0) != 0));
  return op.SetOutput(0, op.input(0).rank() == 3 ? MergeHeads(op.b, y) : y);
}

absl::StatusOr<Value> InputHeads(OpContext& op, Dim heads) {
  const Value x = op.input(0);
  if (x.rank() != 4) return SplitHeads(op, x, heads);
  return x;
}

absl::StatusOr<Angles> AnglesAt(OpContext& op, const Angles& tables,
                                const Value& x, const Value& positions) {
  const Shape tokens = {x.dim(0), x.dim(2)};
  KILN_RETURN_IF_ERROR(op.RequireBroadcastsTo(positions, tokens));
  // One position that is not in a matrix is that of the first token.
  return LookUpAngles(op, tables, tokens, [&](const Index& i) {
    const Expr given = Cast(DType::kI64, LoadBroadcast(positions, i, tokens));
    const bool is_first = positions.rank() < 2 && positions.size() == Dim(1);
    return is_first ? given + i[1] : given;
  });
}

absl::Status LowerRotaryEmbedding(OpContext& op) {
  KILN_ASSIGN_OR_RETURN(const Value x, InputHeads(op, op.Int("num_heads", 0)));
  Angles angles = {op.input(1), op.input(2)};
  if (op.has_input(3)) {
    KILN_ASSIGN_OR_RETURN(angles, AnglesAt(op, angles, x, op.input(3)));
  }
  return RotateInput(op, x, angles, FloorDiv(x.dim(3), 2));
}

absl::Status LowerMicrosoftRotaryEmbedding(OpContext& op) {
  if (op.Int("is_packed_batching", 0) != 0) {
    return absl::UnimplementedError("is_packed_batching is not supported");
  }
  const Angles tables = {op.input(2), op.input(3)};
  KILN_RETURN_IF_ERROR(op.RequireRank(tables.cosines, 2));
  KILN_RETURN_IF_ERROR(RequireMinimumRank(op.input(0), 3));
  const Dim pairs = tables.cosines.dim(1);
  Dim heads = op.Int("num_heads", 0);
  if (heads == Dim(0)) heads = FloorDiv(op.input(0).dim(2), Max(pairs * 2, 1));
  KILN_ASSIGN_OR_RETURN(const Value x, InputHeads(op, heads));
  KILN_ASSIGN_OR_RETURN(const Angles angles,
                        AnglesAt(op, tables, x, op.input(1)));
  return RotateInput(op, x, angles, pairs);
}

}  // namespace

absl::StatusOr<Angles> LookUpAngles(OpContext& op, const Angles& tables,
                                    const Shape& tokens,
                                    GraphBuilder::IndexFn position) {
  KILN_RETURN_IF_ERROR(op.RequireRank(tables.cosines, 2));
  KILN_RETURN_IF_ERROR(
      RequireShape(op, tables.sines, tables.cosines.shape(), "sin_cache"));
  KILN_RETURN_IF_ERROR(op.b.RequireAll(
      tokens,
      [&](const Index& i) {
        return InRange(position(i), tables.cosines.dim(0));
      },
      "a position is outside cos_cache"));
  const auto rows = [&](const Value& table) {
    return op.b.Map(
        table.dtype(), Join(tokens, table.dim(1)),
        [&](const Index& i) { return table(position(Before(i, 2)), i[2]); });
  };
  return Angles{rows(tables.cosines), rows(tables.sines)};
}

absl::StatusOr<Value> Rotate(OpContext& op, const Value& x,
                             const Angles& angles, Dim pairs,
                             bool interleaved) {
  KILN_RETURN_IF_ERROR(op.b.Require(Le(pairs * 2, x.dim(3)),
                                    "the rotated part is wider than a head"));
  for (const Value& table : {angles.cosines, angles.sines}) {
    KILN_RETURN_IF_ERROR(op.RequireRank(table, 3));
    KILN_RETURN_IF_ERROR(
        op.RequireBroadcastsTo(table, {x.dim(0), x.dim(2), table.dim(2)}));
    KILN_RETURN_IF_ERROR(op.b.Require(Le(pairs, table.dim(2)),
                                      "the caches of angles are too narrow"));
  }
  const Shape rows = Before(x.shape(), 3);
  const Shape halves = interleaved ? Shape{pairs, 2} : Shape{2, pairs};
  const int side_axis = interleaved ? 4 : 3;
  const Value turned =
      op.b.Map(x.dtype(), Join(rows, halves), [&](const Index& i) {
        const Dim side = i[side_axis];
        const auto element = [&](const Index& at) {
          return Widen(x(Join(Before(i, 3), Linearize(From(at, 3), halves))));
        };
        const auto angle = [&](const Value& table) {
          return Cast(
              ComputeType(x.dtype()),
              LoadBroadcast(table, Index{i[0], i[2], i[interleaved ? 3 : 4]},
                            Shape{x.dim(0), x.dim(2), table.dim(2)}));
        };
        const Expr cross =
            element(Replaced(i, side_axis, 1 - side)) * angle(angles.sines);
        return element(i) * angle(angles.cosines) +
               Select(Eq(side, 0), -cross, cross);
      });
  const Value rotated = op.b.Reshape(turned, Join(rows, pairs * 2));
  if (pairs * 2 == x.dim(3)) return rotated;
  const Value rest =
      Narrow(op.b, x, 3, pairs * 2, Max(x.dim(3) - pairs * 2, 0));
  return op.b.Reshape(op.b.Concat({rotated, rest}, 3), x.shape());
}

absl::Span<const Operator> RotaryOperators() {
  static constexpr Operator kOperators[] = {
      {"RotaryEmbedding", LowerRotaryEmbedding},
      Microsoft<LowerMicrosoftRotaryEmbedding, "FIFF">("RotaryEmbedding",
                                                       "no packed batches"),
  };
  return kOperators;
}

}  // namespace kiln::importer
