#include "compiler/importer/ops/attention.h"

#include <cstdint>
#include <limits>
#include <string_view>

#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/ops/axes.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/ops/operators.h"
#include "compiler/importer/ops/softmax.h"
#include "compiler/support/status.h"

namespace kiln::importer {
namespace {

enum Input : uint8_t {
  kQueries,
  kKeys,
  kValues,
  kMask,
  kPastKeys,
  kPastValues,
  kKeyCounts,
};

// The stage whose result is the fourth output.
enum Stage : uint8_t { kScaled, kCapped, kMasked, kProbabilities };

Dim SharedHead(Dim head, Dim heads, const Value& shared) {
  if (heads == shared.dim(1)) return head;
  return FloorDiv(head, FloorDiv(heads, shared.dim(1)));
}

absl::StatusOr<Value> InputHeads(OpContext& op, Input input,
                                 std::string_view count) {
  const Value x = op.input(input);
  if (x.rank() != 4) return SplitHeads(op, x, op.Int(count, 0));
  return x;
}

Dim MaskLength(const Value& mask) {
  return mask.rank() == 0 ? 1 : mask.dim(-1);
}

absl::Status CheckMasks(OpContext& op, const Shape& scores) {
  if (const Value mask = op.input(kMask)) {
    const Dim length = MaskLength(mask);
    KILN_RETURN_IF_ERROR(
        op.RequireBroadcastsTo(mask, Replaced(scores, 3, length)));
    KILN_RETURN_IF_ERROR(op.b.Require(Le(length, Max(scores[3], 1)),
                                      "the mask is longer than the keys"));
  }
  if (!op.has_input(kKeyCounts)) return absl::OkStatus();
  return RequireShape(op, op.input(kKeyCounts), {scores[0]},
                      "nonpad_kv_seqlen");
}

Expr MaskScore(const OpContext& op, Expr score, const Index& i,
               const Shape& shape) {
  const Expr never = Like(score, -std::numeric_limits<double>::infinity());
  if (const Value mask = op.input(kMask)) {
    // A short mask hides the keys past its end, but until opset 24 one of
    // length 1 broadcasts.
    const Dim length = MaskLength(mask);
    const bool may_broadcast =
        length != shape[3] && (op.opset() < 24 || mask.rank() == 0);
    const Dim key = may_broadcast ? Choose(IsEqual(length, 1), 0, i[3]) : i[3];
    const Expr element =
        LoadBroadcast(mask, Replaced(i, 3, key), Replaced(shape, 3, length));
    const Expr bias = mask.dtype() == DType::kBool
                          ? Select(element, Like(score, 0), never)
                          : Cast(score.dtype(), element);
    score = score + Guard(Lt(key, length), bias, never);
  }
  if (op.Int("is_causal", 0) != 0) {
    const Dim past = op.has_input(kPastKeys) ? op.input(kPastKeys).dim(2) : 0;
    score = Select(Le(i[3], i[2] + past), score, never);
  }
  if (const Value counts = op.input(kKeyCounts)) {
    score = Select(Lt(i[3], counts(i[0])), score, never);
  }
  return score;
}

absl::Status LowerAttention(OpContext& op) {
  KILN_ASSIGN_OR_RETURN(const Value queries,
                        InputHeads(op, kQueries, "q_num_heads"));
  KILN_ASSIGN_OR_RETURN(Value keys, InputHeads(op, kKeys, "kv_num_heads"));
  KILN_ASSIGN_OR_RETURN(Value values, InputHeads(op, kValues, "kv_num_heads"));
  KILN_ASSIGN_OR_RETURN(keys, AppendToCache(op, op.input(kPastKeys), keys));
  KILN_ASSIGN_OR_RETURN(values,
                        AppendToCache(op, op.input(kPastValues), values));
  KILN_ASSIGN_OR_RETURN(const Value product,
                        QueryKeyProduct(op, queries, keys, values));
  const Shape& shape = product.shape();
  KILN_RETURN_IF_ERROR(CheckMasks(op, shape));
  KILN_ASSIGN_OR_RETURN(const DType precision,
                        op.Type("softmax_precision", product.dtype()));

  const auto scores = [&](DType dtype, int64_t stage) {
    return op.b.Map(dtype, shape, [&](const Index& i) {
      Expr score = ScaleScore(op, product(i), queries.dim(3));
      if (stage >= kCapped) score = CapScore(op, score);
      return stage >= kMasked ? MaskScore(op, score, i, shape) : score;
    });
  };
  const DType wide = precision == DType::kF64 ? precision : product.dtype();
  const Value probabilities = Softmax(op.b, scores(wide, kMasked), 3, 4);
  const DType dtype = queries.dtype();
  if (op.has_output(3)) {
    const int64_t stage = op.Int("qk_matmul_output_mode", kScaled);
    KILN_RETURN_IF_ERROR(op.SetOutput(3, stage == kProbabilities
                                             ? op.b.Cast(dtype, probabilities)
                                             : scores(dtype, stage)));
  }
  KILN_RETURN_IF_ERROR(op.SetOutput(1, keys));
  KILN_RETURN_IF_ERROR(op.SetOutput(2, values));
  const Value y = WeighValues(op.b, dtype, probabilities, values);
  return op.SetOutput(0,
                      op.input(kQueries).rank() == 3 ? MergeHeads(op.b, y) : y);
}

}  // namespace

absl::StatusOr<Value> SplitHeads(OpContext& op, const Value& x, Dim heads) {
  KILN_RETURN_IF_ERROR(op.RequireRank(x, 3));
  if (heads.upper() < 1) return Invalid("the number of heads must be given");
  KILN_ASSIGN_OR_RETURN(const Dim width,
                        DivideExactly(op, x.dim(2), heads, "the hidden size"));
  return op.b.Transpose(op.b.Reshape(x, {x.dim(0), x.dim(1), heads, width}),
                        {0, 2, 1, 3});
}

Value MergeHeads(GraphBuilder& b, const Value& x) {
  return b.Reshape(b.Transpose(x, {0, 2, 1, 3}),
                   {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

absl::StatusOr<Value> AppendToCache(OpContext& op, const Value& past,
                                    const Value& fresh) {
  if (!past) return fresh;
  KILN_RETURN_IF_ERROR(op.RequireRank(past, 4));
  return Concatenate(op, {op.b.Cast(fresh.dtype(), past), fresh}, 2);
}

absl::StatusOr<Value> QueryKeyProduct(OpContext& op, const Value& queries,
                                      const Value& keys, const Value& values) {
  for (const Value& operand : {queries, keys, values}) {
    KILN_RETURN_IF_ERROR(op.RequireRank(operand, 4));
  }
  const Dim heads = queries.dim(1);
  const Shape stored = {queries.dim(0), keys.dim(1), keys.dim(2)};
  KILN_RETURN_IF_ERROR(
      RequireShape(op, keys, Join(stored, queries.dim(3)), "the keys"));
  KILN_RETURN_IF_ERROR(
      RequireShape(op, values, Join(stored, values.dim(3)), "the values"));
  if (heads != keys.dim(1)) {
    KILN_RETURN_IF_ERROR(
        DivideExactly(op, heads, keys.dim(1), "the number of query heads")
            .status());
  }
  const DType wide = ComputeType(queries.dtype());
  return op.b.Reduce(
      wide, Replaced(queries.shape(), 3, keys.dim(2)), {queries.dim(3)},
      Combiner::kSum, [&](const Index& i, const Index& r) {
        return queries(i[0], i[1], i[2], r[0]) *
               Cast(wide,
                    keys(i[0], SharedHead(i[1], heads, keys), i[3], r[0]));
      });
}

Expr ScaleScore(const OpContext& op, const Expr& product, Dim width) {
  // onnxruntime's operators write 0 for the default.
  const double scale = op.Float("scale", 0);
  if (scale != 0) return product * scale;
  return product * (1 / Sqrt(Cast(product.dtype(), width)));
}

Expr CapScore(const OpContext& op, const Expr& score) {
  const double cap = op.Float("softcap", 0);
  return cap > 0 ? Tanh(score / cap) * cap : score;
}

Value WeighValues(GraphBuilder& b, DType dtype, const Value& probabilities,
                  const Value& values) {
  const Dim heads = probabilities.dim(1);
  return b.Reduce(
      dtype, Replaced(probabilities.shape(), 3, values.dim(3)), {values.dim(2)},
      Combiner::kSum, [&](const Index& i, const Index& r) {
        return probabilities(i[0], i[1], i[2], r[0]) *
               Cast(probabilities.dtype(),
                    values(i[0], SharedHead(i[1], heads, values), r[0], i[3]));
      });
}

absl::Span<const Operator> AttentionOperators() {
  static constexpr Operator kOperators[] = {{"Attention", LowerAttention}};
  return kOperators;
}

}  // namespace kiln::importer
