#include "compiler/importer/ops/group_query_attention.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "compiler/graph/expr.h"
#include "compiler/importer/ops/attention.h"
#include "compiler/importer/ops/axes.h"
#include "compiler/importer/ops/microsoft_heads.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/ops/rotary.h"
#include "compiler/importer/ops/signature.h"
#include "compiler/importer/sizes.h"
#include "compiler/support/status.h"

namespace kiln::importer {
namespace {

// Each sequence of the batch has its own length, within a cache that may have
// room to spare.
class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(OpContext& op) : op_(op) {}

  absl::Status Lower() {
    KILN_RETURN_IF_ERROR(RefuseUnsupported(
        op_, {12, 13, 14, 15, 16}, {"sliding_window_cache", "qk_output"}));

    KILN_ASSIGN_OR_RETURN(Heads heads, ReadHeads());
    KILN_RETURN_IF_ERROR(ReadLengths(heads.queries));
    if (op_.Int("do_rotary", 0) != 0) KILN_RETURN_IF_ERROR(RotateHeads(heads));
    KILN_ASSIGN_OR_RETURN(heads.keys, Store(op_.input(kPastKeys), heads.keys));
    KILN_ASSIGN_OR_RETURN(heads.values,
                          Store(op_.input(kPastValues), heads.values));
    KILN_RETURN_IF_ERROR(op_.SetOutput(1, heads.keys));
    KILN_RETURN_IF_ERROR(op_.SetOutput(2, heads.values));
    for (Value* cache : {&heads.keys, &heads.values})
      *cache = Narrow(op_.b, *cache, 2, 0, Max(total_, 0));
    KILN_ASSIGN_OR_RETURN(Value scores, Scores(heads));
    KILN_ASSIGN_OR_RETURN(scores, AppendSinks(scores));
    return op_.SetOutput(0, Attend(op_.b, heads, scores));
  }

 private:
  enum Input : uint8_t {
    kPastKeys = 3,
    kPastValues,
    kLastKeys,
    kTotal,
    kCosines,
    kSines,
    kPositions,
    kBias,
    kSinks,
  };

  absl::StatusOr<Heads> ReadHeads() const {
    if (op_.has_input(1)) {
      KILN_RETURN_IF_ERROR(RequireInputs(op_, {1, 2}));
      return SplitAllHeads(op_, {op_.input(0), op_.input(1), op_.input(2)});
    }
    const Value packed = op_.input(0);
    KILN_RETURN_IF_ERROR(op_.RequireRank(packed, 3));
    const Dim heads = std::max<int64_t>(op_.Int("num_heads", 0), 0);
    const Dim shared = std::max<int64_t>(op_.Int("kv_num_heads", 0), 0);
    const Dim width = FloorDiv(packed.dim(2), heads + shared * 2);
    return UnpackHeads(op_, packed,
                       {heads * width, shared * width, shared * width});
  }

  absl::Status ReadLengths(const Value& queries) {
    const Dim batch = queries.dim(0);
    fresh_ = queries.dim(2);
    KILN_ASSIGN_OR_RETURN(
        const Expr total,
        OnlyElement(op_, op_.input(kTotal), "total_sequence_length"));
    KILN_ASSIGN_OR_RETURN(total_, IntegerOf(op_.b, total));
    const Value given = op_.input(kLastKeys);
    KILN_RETURN_IF_ERROR(
        op_.RequireEqual(given.size(), batch, "seqlens_k and the batch"));
    const Value last = op_.b.Reshape(given, {batch});
    ends_ = MapElements(op_.b, DType::kI64, last,
                        [](const Expr& e) { return Cast(DType::kI64, e) + 1; });
    // A first prompt starts at 0, and may be padded at its end.
    starts_ = MapElements(op_.b, DType::kI64, ends_, [&](const Expr& end) {
      return Select(Eq(total_, fresh_), Dim(0), end - fresh_);
    });
    return absl::OkStatus();
  }

  absl::Status RotateHeads(Heads& heads) const {
    KILN_RETURN_IF_ERROR(RequireInputs(op_, {kCosines, kSines}));
    const Shape tokens = {heads.queries.dim(0), fresh_};
    const Value positions = op_.input(kPositions);
    if (positions) {
      KILN_RETURN_IF_ERROR(op_.RequireBroadcastsTo(positions, tokens));
    }
    KILN_ASSIGN_OR_RETURN(
        const Angles angles,
        LookUpAngles(op_, {op_.input(kCosines), op_.input(kSines)}, tokens,
                     [&](const Index& i) {
                       if (!positions) return starts_(i[0]) + i[1];
                       return Cast(DType::kI64,
                                   LoadBroadcast(positions, i, tokens));
                     }));
    for (Value* x : {&heads.queries, &heads.keys}) {
      KILN_ASSIGN_OR_RETURN(*x, Rotate(op_, *x, angles, angles.sines.dim(2),
                                       op_.Int("rotary_interleaved", 0) != 0));
    }
    return absl::OkStatus();
  }

  // The cache with the new rows after each sequence's old ones.
  absl::StatusOr<Value> Store(const Value& past, const Value& rows) const {
    KILN_RETURN_IF_ERROR(RequireShape(
        op_, rows, {starts_.dim(0), rows.dim(1), fresh_, rows.dim(3)},
        "the keys and values"));
    Dim held = 0;
    if (past) {
      KILN_RETURN_IF_ERROR(op_.RequireRank(past, 4));
      held = past.dim(2);
      KILN_RETURN_IF_ERROR(RequireShape(
          op_, past, Replaced(rows.shape(), 2, held), "the cache"));
    }
    KILN_RETURN_IF_ERROR(op_.b.RequireAll(
        starts_.shape(),
        [&](const Index& i) {
          return InRange(starts_(i), held + 1) & InRange(ends_(i), total_ + 1) &
                 Le(starts_(i) + fresh_, total_);
        },
        "seqlens_k does not fit the cache or total_sequence_length"));
    if (past && ProvablyLessEqual(total_, held)) {
      // An update, which can be made in the caller's own buffer.
      return op_.b.Scatter(
          op_.b.Cast(rows.dtype(), past), rows.shape(), std::nullopt,
          [&](const Index& i) {
            return GraphBuilder::Update{
                .index = {i[0], i[1], starts_(i[0]) + i[2], i[3]},
                .value = rows(i)};
          });
    }
    const Expr zero = Expr::Float(rows.dtype(), 0);
    return op_.b.Map(
        rows.dtype(), Replaced(rows.shape(), 2, Max(total_, held)),
        [&](const Index& i) {
          const Expr row = i[2] - starts_(i[0]);
          const Expr old =
              past ? Guard(Lt(row, 0), Cast(rows.dtype(), past(i)), zero)
                   : zero;
          return Guard(InRange(row, fresh_), rows(i[0], i[1], row, i[3]), old);
        });
  }

  absl::StatusOr<Value> Scores(const Heads& heads) const {
    KILN_ASSIGN_OR_RETURN(
        const Value product,
        QueryKeyProduct(op_, heads.queries, heads.keys, heads.values));
    const Value bias = op_.input(kBias);
    Shape bias_shape;
    if (bias) {
      KILN_RETURN_IF_ERROR(op_.RequireRank(bias, 4));
      bias_shape = Replaced(product.shape(), 3, bias.dim(3));
      KILN_RETURN_IF_ERROR(op_.RequireBroadcastsTo(bias, bias_shape));
    }
    const int64_t window = op_.Int("local_window_size", -1);
    return op_.b.Map(product.dtype(), product.shape(), [&](const Index& i) {
      Expr score =
          CapScore(op_, ScaleScore(op_, product(i), heads.queries.dim(3)));
      if (bias) {
        score = score +
                Guard(Lt(i[3], bias.dim(3)),
                      Cast(score.dtype(), LoadBroadcast(bias, i, bias_shape)),
                      Like(score, 0));
      }
      const Expr age = starts_(i[0]) + (i[2] - i[3]);
      Expr visible = Lt(i[3], ends_(i[0]));
      if (op_.Int("causal", 1) != 0) visible = visible & Ge(age, 0);
      if (window > 0) visible = visible & Lt(age, window);
      return Select(visible, score, Expr(Scalar::Lowest(score.dtype())));
    });
  }

  // A sink is one more score, which has no value.
  absl::StatusOr<Value> AppendSinks(const Value& scores) const {
    const Value sinks = op_.input(kSinks);
    if (!sinks && op_.Int("smooth_softmax", 0) != 1) return scores;
    if (sinks) {
      KILN_RETURN_IF_ERROR(
          RequireShape(op_, sinks, {scores.dim(1)}, "head_sink"));
    }
    const Value column = op_.b.Map(
        scores.dtype(), Replaced(scores.shape(), 3, 1), [&](const Index& i) {
          return sinks ? sinks(i[1]) : Expr::Float(scores.dtype(), 0);
        });
    return op_.b.Concat({scores, column}, 3);
  }

  OpContext& op_;
  Dim fresh_;     // the number of new tokens
  Dim total_;     // the longest sequence's length
  Value starts_;  // where each sequence's new tokens go
  Value ends_;    // each sequence's length
};

}  // namespace

absl::Status LowerGroupQueryAttention(OpContext& op) {
  return GroupQueryAttention(op).Lower();
}

}  // namespace kiln::importer
