#include "compiler/importer/ops/ml_scores.h"

#include <limits>
#include <numbers>

#include "compiler/graph/expr.h"
#include "compiler/importer/ops/lookup.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/ops/reduction.h"
#include "compiler/importer/ops/softmax.h"

namespace kiln::importer {
namespace {

// By Winitzki's formula for the inverse of erf, as ONNX's reference defines it.
Expr Probit(const Expr& p) {
  constexpr double kA = 0.147;
  const Expr x = 2 * Cast(DType::kF64, p) - 1;
  const Expr log = Log1p(-x * x);
  const Expr middle = 2 / (std::numbers::pi * kA) + log / 2;
  const Expr size = Sqrt(2 * (Sqrt(middle * middle - log / kA) - middle));
  return Select(Lt(x, 0), -size, size);
}

// Zeros stay zeros, and the rest share the whole.
Value SoftmaxZero(GraphBuilder& b, const Value& scores) {
  const auto is_zero = [](const Expr& x) { return Le(Abs(x), 1e-7); };
  const Value masked =
      MapElements(b, scores.dtype(), scores, [&](const Expr& x) {
        return Select(is_zero(x),
                      Like(x, -std::numeric_limits<double>::infinity()), x);
      });
  const Value shares = Softmax(b, masked, 1, 2);
  return b.Map(scores.dtype(), scores.shape(), [&](const Index& i) {
    return Select(is_zero(scores(i)), Like(scores(i), 0), shares(i));
  });
}

absl::Status SetScores(OpContext& op, int output, const Value& scores) {
  KILN_ASSIGN_OR_RETURN(const PostTransform transform, NamedPostTransform(op));
  return op.SetOutput(
      output, Transformed(op.b, op.b.Cast(DType::kF32, scores), transform));
}

}  // namespace

Value FeatureRows(GraphBuilder& b, const Value& x) {
  if (x.rank() < 2) return b.Reshape(x, {1, x.size()});
  return b.Reshape(x, {x.dim(0), Product(From(x.shape(), 1))});
}

absl::StatusOr<Tensor> ClassLabels(const OpContext& op) {
  for (const Tensor& labels : {ListOf(op.Strings("classlabels_strings")),
                               ListOf(op.Ints("classlabels_ints")),
                               ListOf(op.Ints("classlabels_int64s"))}) {
    if (labels.size() > 0) return labels;
  }
  return Invalid("it has no class labels");
}

absl::StatusOr<PostTransform> NamedPostTransform(const OpContext& op) {
  return Choice<PostTransform>(
      op, "post_transform",
      {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
}

Value Transformed(GraphBuilder& b, const Value& scores,
                  PostTransform transform) {
  switch (transform) {
    case PostTransform::kSoftmax:
      return Softmax(b, scores, 1, 2);
    case PostTransform::kLogistic:
      return MapElements(b, scores.dtype(), scores, Sigmoid);
    case PostTransform::kSoftmaxZero:
      return SoftmaxZero(b, scores);
    case PostTransform::kProbit:
      return MapElements(b, scores.dtype(), scores, Probit);
    case PostTransform::kNone:
      break;
  }
  return scores;
}

Value BothClasses(GraphBuilder& b, const Value& second, double total) {
  return b.Map(second.dtype(), {second.dim(0), 2}, [&](const Index& i) {
    const Expr score = second(i[0], 0);
    return Select(Eq(i[1], 0), total - score, score);
  });
}

absl::Status SetRegression(OpContext& op, const Value& scores) {
  return SetScores(op, 0, scores);
}

absl::Status SetClassification(OpContext& op, const Tensor& labels,
                               const Value& merits, const Value& scores) {
  KILN_RETURN_IF_ERROR(
      op.RequireEqual(labels.size(), merits.dim(1), "the number of classes"));
  const Value best =
      ArgExtreme(op.b, merits, 1, Combiner::kMax, /*last=*/false);
  const Value table = op.b.Constant(labels);
  KILN_RETURN_IF_ERROR(op.SetOutput(
      0, op.b.Map(labels.dtype(), {merits.dim(0)},
                  [&](const Index& i) { return table(best(i[0], 0)); })));
  return SetScores(op, 1, scores);
}

}  // namespace kiln::importer
