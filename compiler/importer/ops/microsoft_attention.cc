#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/ops/attention.h"
#include "compiler/importer/ops/axes.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/ops/operators.h"
#include "compiler/importer/ops/product.h"
#include "compiler/importer/ops/quantization.h"
#include "compiler/importer/ops/rotary.h"
#include "compiler/importer/ops/signature.h"
#include "compiler/importer/ops/softmax.h"
#include "compiler/importer/sizes.h"
#include "compiler/support/status.h"

namespace kiln::importer {
namespace {

struct Heads {
  Value queries;
  Value keys;
  Value values;
};

absl::Status Refuse(const OpContext& op, absl::Span<const int> inputs,
                    absl::Span<const std::string_view> attributes) {
  for (const int k : inputs) {
    if (op.has_input(k)) {
      return absl::UnimplementedError(
          absl::StrCat("input ", k, " is not supported"));
    }
  }
  for (const std::string_view name : attributes) {
    if (op.Int(name, 0) != 0) {
      return absl::UnimplementedError(absl::StrCat(name, " is not supported"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Heads> SplitAll(OpContext& op, const Heads& merged) {
  const int64_t count = op.Int("num_heads", 0);
  const int64_t shared = op.Int("kv_num_heads", count);
  Heads heads;
  KILN_ASSIGN_OR_RETURN(heads.queries, SplitHeads(op, merged.queries, count));
  KILN_ASSIGN_OR_RETURN(heads.keys, SplitHeads(op, merged.keys, shared));
  KILN_ASSIGN_OR_RETURN(heads.values, SplitHeads(op, merged.values, shared));
  return heads;
}

// From queries, keys and values of the given widths, side by side.
absl::StatusOr<Heads> Unpack(OpContext& op, const Value& packed,
                             const Shape& widths) {
  KILN_RETURN_IF_ERROR(op.RequireRank(packed, 3));
  KILN_ASSIGN_OR_RETURN(const auto parts, SplitBySizes(op, packed, 2, widths));
  return SplitAll(op, {parts[0], parts[1], parts[2]});
}

absl::Status CheckKeyMask(OpContext& op, const Value& mask,
                          const Shape& scores) {
  const Dim batch = scores[0];
  if (mask.rank() == 1) {
    const Dim size = mask.dim(0);
    return op.b.Require(
        Eq(size, batch) | Eq(size, batch * 2) | Eq(size, batch * 3 + 2),
        "the mask's length does not fit the batch");
  }
  if (mask.rank() == 2) return op.RequireBroadcastsTo(mask, {batch, scores[3]});
  if (mask.rank() == 4) {
    KILN_RETURN_IF_ERROR(RequireShape(
        op, mask, {batch, 1, mask.dim(2), mask.dim(2)}, "the mask"));
    return op.b.Require(Le(scores[2], scores[3]) & Le(scores[3], mask.dim(2)),
                        "the mask is smaller than the sequence");
  }
  return RequireShape(op, mask, {batch, scores[2], scores[3]}, "the mask");
}

// A mask holds flags, or each sequence's end and then perhaps its start.
Expr IsVisible(const Value& mask, const Index& i, const Shape& scores) {
  // Megatron's covers the longest sequence, whose last rows are the queries'.
  if (mask.rank() == 4) {
    return Gt(mask(i[0], 0, scores[3] - scores[2] + i[2], i[3]), 0);
  }
  if (mask.rank() == 3) return Gt(mask(i[0], i[2], i[3]), 0);
  if (mask.rank() == 2) {
    return Gt(
        LoadBroadcast(mask, Index{i[0], i[3]}, Shape{scores[0], scores[3]}), 0);
  }
  const Expr start = Guard(Eq(mask.dim(0), scores[0] * 2),
                           Cast(DType::kI64, mask(scores[0] + i[0])), Dim(0));
  return Ge(i[3], start) & Lt(i[3], Cast(DType::kI64, mask(i[0])));
}

// The masked scores of Attention and MultiHeadAttention. The mask and the bias
// may be null.
absl::StatusOr<Value> MaskedScores(OpContext& op, const Heads& heads, Dim past,
                                   const Value& mask, const Value& bias) {
  KILN_ASSIGN_OR_RETURN(
      const Value product,
      QueryKeyProduct(op, heads.queries, heads.keys, heads.values));
  const Shape& shape = product.shape();
  if (mask) KILN_RETURN_IF_ERROR(CheckKeyMask(op, mask, shape));
  if (bias) KILN_RETURN_IF_ERROR(op.RequireBroadcastsTo(bias, shape));
  return op.b.Map(product.dtype(), shape, [&](const Index& i) {
    Expr score = ScaleScore(op, product(i), heads.queries.dim(3));
    if (bias)
      score = score + Cast(score.dtype(), LoadBroadcast(bias, i, shape));
    if (mask) {
      score = score + Select(IsVisible(mask, i, shape), Like(score, 0),
                             Like(score, op.Float("mask_filter_value", -1e4)));
    }
    if (op.Int("unidirectional", 0) == 0) return score;
    return Select(Le(i[3], i[2] + past) | Eq(shape[2], 1), score,
                  Expr(Scalar::Lowest(score.dtype())));
  });
}

Value Attend(GraphBuilder& b, const Heads& heads, const Value& scores) {
  return MergeHeads(b, WeighValues(b, heads.queries.dtype(),
                                   Softmax(b, scores, 3, 4), heads.values));
}

// GPT-NeoX's rotary embedding, for tokens from position `first`.
absl::Status RotateByPosition(OpContext& op, Dim first, Heads& heads) {
  constexpr double kBase = 10000;
  const int64_t given = op.Int("rotary_embedding_dim", 0);
  const Dim pairs = FloorDiv(given > 0 ? given : heads.queries.dim(3), 2);
  const auto table = [&](Op function) {
    return op.b.Map(
        DType::kF32, {1, heads.queries.dim(2), pairs}, [&](const Index& i) {
          const Expr share = Cast(DType::kF32, i[2]) / Cast(DType::kF32, pairs);
          const Expr angle =
              Cast(DType::kF32, first + i[1]) * Exp(share * -std::log(kBase));
          return Expr::Apply(function, {angle});
        });
  };
  const Angles angles = {table(Op::kCos), table(Op::kSin)};
  for (Value* x : {&heads.queries, &heads.keys}) {
    KILN_ASSIGN_OR_RETURN(*x,
                          Rotate(op, *x, angles, pairs, /*interleaved=*/false));
  }
  return absl::OkStatus();
}

// What follows the projection in Attention and QAttention, whose cache holds
// keys and values in one tensor.
absl::Status AttendProjected(OpContext& op, const Value& projected,
                             const Value& mask, const Value& past,
                             const Value& bias) {
  KILN_RETURN_IF_ERROR(Refuse(op, {}, {"past_present_share_buffer"}));
  KILN_RETURN_IF_ERROR(op.RequireRank(projected, 3));
  const std::vector<int64_t> given = op.Ints("qkv_hidden_sizes");
  if (!given.empty() && (given.size() != 3 || std::ranges::min(given) < 0)) {
    return Invalid("qkv_hidden_sizes must hold three sizes");
  }
  KILN_ASSIGN_OR_RETURN(
      Heads heads,
      Unpack(op, projected,
             given.empty() ? Shape(3, FloorDiv(projected.dim(2), 3))
                           : MakeShape(given)));
  if (past) KILN_RETURN_IF_ERROR(op.RequireRank(past, 5));
  const Dim earlier = past ? past.dim(3) : 0;
  if (op.Int("do_rotary", 0) != 0) {
    KILN_RETURN_IF_ERROR(RotateByPosition(op, earlier, heads));
  }
  if (past) {
    KILN_RETURN_IF_ERROR(
        RequireShape(op, past, Replaced(past.shape(), 0, 2), "past"));
    KILN_ASSIGN_OR_RETURN(
        heads.keys, AppendToCache(op, TakeAt(op.b, past, 0, 0), heads.keys));
    KILN_ASSIGN_OR_RETURN(
        heads.values,
        AppendToCache(op, TakeAt(op.b, past, 0, 1), heads.values));
  }
  KILN_ASSIGN_OR_RETURN(const Value scores,
                        MaskedScores(op, heads, earlier, mask, bias));
  if (op.has_output(1)) {
    const Shape& shape = heads.keys.shape();
    KILN_RETURN_IF_ERROR(RequireShape(op, heads.values, shape, "the values"));
    KILN_RETURN_IF_ERROR(op.SetOutput(
        1, op.b.Concat({op.b.Reshape(heads.keys, Join(1, shape)),
                        op.b.Reshape(heads.values, Join(1, shape))},
                       0)));
  }
  return op.SetOutput(0, Attend(op.b, heads, scores));
}

// Adds the part of `bias`, unless it is null, that starts at `offset`.
absl::StatusOr<Value> AddBias(OpContext& op, DType dtype, const Value& x,
                              const Value& bias, Dim offset) {
  if (!bias) return op.b.Cast(dtype, x);
  KILN_RETURN_IF_ERROR(op.RequireRank(bias, 1));
  KILN_RETURN_IF_ERROR(op.RequireRank(x, 3));
  KILN_RETURN_IF_ERROR(op.b.Require(Le(offset + x.dim(2), bias.dim(0)),
                                    "the bias is too short"));
  return op.b.Map(dtype, x.shape(), [&](const Index& i) {
    return x(i) + Cast(x.dtype(), bias(offset + i[2]));
  });
}

absl::Status LowerAttention(OpContext& op) {
  KILN_ASSIGN_OR_RETURN(const Value product,
                        MatrixProduct(op, {op.input(0)}, {op.input(1)}));
  KILN_ASSIGN_OR_RETURN(
      const Value projected,
      AddBias(op, op.input(0).dtype(), product, op.input(2), 0));
  return AttendProjected(op, projected, op.input(3), op.input(4), op.input(5));
}

absl::Status LowerQAttention(OpContext& op) {
  KILN_ASSIGN_OR_RETURN(
      const IntegerSums product,
      QuantizedProduct(op, {op.input(0), op.input(3), op.input(6)},
                       {op.input(1), op.input(4), op.input(7)}));
  KILN_ASSIGN_OR_RETURN(const Value projected,
                        Rescale(op, op.input(2).dtype(), product, op.input(2)));
  return AttendProjected(op, projected, op.input(5), op.input(8), Value());
}

// Queries, keys and values as [batch, sequence, hidden], however they are
// packed. Keys and values of rank 4 are left as they are.
absl::StatusOr<Heads> MultiHeadInputs(OpContext& op) {
  std::array parts = {op.input(0), op.input(1), op.input(2)};
  const int first = parts[1] ? 1 : 0;
  const Value packed = parts.at(first);
  if (packed.rank() == 5) {
    KILN_RETURN_IF_ERROR(RequireShape(op, packed,
                                      Replaced(packed.shape(), 3, 3 - first),
                                      "the packed input"));
    for (int k = first; k < 3; ++k) {
      parts.at(k) = op.b.Reshape(
          TakeAt(op.b, packed, 3, k - first),
          {packed.dim(0), packed.dim(1), packed.dim(2) * packed.dim(4)});
    }
  } else {
    KILN_RETURN_IF_ERROR(RequireInputs(op, {1, 2}));
  }
  Dim offset = 0;
  for (Value& part : parts) {
    if (part.rank() == 4 && &part != parts.data()) break;
    KILN_ASSIGN_OR_RETURN(part,
                          AddBias(op, part.dtype(), part, op.input(3), offset));
    KILN_ASSIGN_OR_RETURN(part, SplitHeads(op, part, op.Int("num_heads", 0)));
    offset = offset + part.dim(1) * part.dim(3);
  }
  KILN_RETURN_IF_ERROR(op.RequireRank(parts[2], 4));
  return Heads{parts[0], parts[1], parts[2]};
}

absl::Status LowerMultiHeadAttention(OpContext& op) {
  KILN_RETURN_IF_ERROR(Refuse(op, {8, 9}, {}));
  KILN_ASSIGN_OR_RETURN(Heads heads, MultiHeadInputs(op));
  const Value past = op.input(6);
  KILN_ASSIGN_OR_RETURN(heads.keys, AppendToCache(op, past, heads.keys));
  KILN_ASSIGN_OR_RETURN(heads.values,
                        AppendToCache(op, op.input(7), heads.values));
  KILN_ASSIGN_OR_RETURN(const Value scores,
                        MaskedScores(op, heads, past ? past.dim(2) : 0,
                                     op.input(4), op.input(5)));
  KILN_RETURN_IF_ERROR(op.SetOutput(1, heads.keys));
  KILN_RETURN_IF_ERROR(op.SetOutput(2, heads.values));
  KILN_RETURN_IF_ERROR(
      op.SetOutput(3, op.b.Cast(heads.queries.dtype(), scores)));
  return op.SetOutput(0, Attend(op.b, heads, scores));
}

// Each sequence of the batch has its own length, within a cache that may have
// room to spare.
class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(OpContext& op) : op_(op) {}

  absl::Status Lower() {
    KILN_RETURN_IF_ERROR(Refuse(op_, {12, 13, 14, 15, 16},
                                {"sliding_window_cache", "qk_output"}));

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
      return SplitAll(op_, {op_.input(0), op_.input(1), op_.input(2)});
    }
    const Value packed = op_.input(0);
    KILN_RETURN_IF_ERROR(op_.RequireRank(packed, 3));
    const Dim heads = std::max<int64_t>(op_.Int("num_heads", 0), 0);
    const Dim shared = std::max<int64_t>(op_.Int("kv_num_heads", 0), 0);
    const Dim width = FloorDiv(packed.dim(2), heads + shared * 2);
    return Unpack(op_, packed, {heads * width, shared * width, shared * width});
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

absl::Status LowerGroupQueryAttention(OpContext& op) {
  return GroupQueryAttention(op).Lower();
}

}  // namespace

absl::Span<const Operator> MicrosoftAttentionOperators() {
  static constexpr std::string_view kPackedLimits = "no shared cache buffer";
  static constexpr Operator kOperators[] = {
      Microsoft<LowerAttention, "FFfiff">("Attention", kPackedLimits),
      Microsoft<LowerGroupQueryAttention, "FffffIIffiff">(
          "GroupQueryAttention",
          "no quantised or windowed cache, query and key norms, "
          "query_seqlens or qk_output"),
      Microsoft<LowerMultiHeadAttention, "Ffffifff">(
          "MultiHeadAttention", "no shared cache buffer or cache_indirection"),
      Microsoft<LowerQAttention, "IIFFFiiif">("QAttention", kPackedLimits),
  };
  return kOperators;
}

}  // namespace kiln::importer
