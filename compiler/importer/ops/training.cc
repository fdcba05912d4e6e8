#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/ops/operators.h"
#include "compiler/importer/ops/softmax.h"
#include "compiler/support/status.h"

namespace kiln::importer {
namespace {

// Sets the first output from log-probabilities [N, C, ...].
absl::Status SetLoss(OpContext& op, const Value& log_probabilities) {
  const Value labels = op.input(1);
  const Value weights = op.input(2);
  const DType dtype = op.input(0).dtype();
  const Dim classes = log_probabilities.dim(1);
  const Shape shape =
      Join(log_probabilities.dim(0), From(log_probabilities.shape(), 2));
  KILN_RETURN_IF_ERROR(RequireShape(op, labels, shape, "the labels"));
  if (weights) {
    KILN_RETURN_IF_ERROR(RequireShape(op, weights, {classes}, "the weights"));
  }
  enum class Mode { kMean, kSum, kNone };
  KILN_ASSIGN_OR_RETURN(const Mode mode,
                        Choice<Mode>(op, "reduction", {"mean", "sum", "none"}));
  const auto label = [&](const Index& i) {
    return Cast(DType::kI64, labels(i));
  };
  const auto ignored = [&](const Index& i) {
    return op.has_attribute("ignore_index")
               ? Eq(label(i), op.Int("ignore_index", 0))
               : Expr::Bool(false);
  };
  KILN_RETURN_IF_ERROR(op.b.RequireAll(
      shape,
      [&](const Index& i) { return ignored(i) | InRange(label(i), classes); },
      "a label is out of range"));

  const Expr zero = Expr::Float(ComputeType(dtype), 0);
  const auto weight = [&](const Index& i) {
    return Guard(ignored(i), zero,
                 weights ? Widen(weights(label(i))) : Like(zero, 1));
  };
  const auto loss = [&](const Index& i) {
    std::vector<Expr> index(i.begin(), i.end());
    index.insert(index.begin() + 1, label(i));
    return Guard(ignored(i), zero, -Load(log_probabilities, index) * weight(i));
  };
  if (mode == Mode::kNone) return op.SetOutput(0, op.b.Map(dtype, shape, loss));
  const auto sum = [&](GraphBuilder::IndexFn term) {
    return op.b.Reduce(
        zero.dtype(), {}, shape, Combiner::kSum,
        [&](const Index&, const Index& r) { return term(r); })(Index{});
  };
  Expr total = sum(loss);
  if (mode == Mode::kMean) total = total / sum(weight);
  return op.SetOutput(0, op.b.Fill({}, Cast(dtype, total)));
}

absl::Status LowerNegativeLogLikelihood(OpContext& op) {
  KILN_RETURN_IF_ERROR(RequireMinimumRank(op.input(0), 2));
  return SetLoss(op, op.input(0));
}

absl::Status LowerSoftmaxCrossEntropy(OpContext& op) {
  const Value scores = op.input(0);
  KILN_RETURN_IF_ERROR(RequireMinimumRank(scores, 2));
  const Value logs =
      LogSoftmax(op.b, op.b.Cast(ComputeType(scores.dtype()), scores), 1, 2);
  KILN_RETURN_IF_ERROR(op.SetOutput(1, op.b.Cast(scores.dtype(), logs)));
  return SetLoss(op, logs);
}

// One element's view of an optimiser's step, all in the element's type.
struct Step {
  Expr rate;
  Expr count;  // of earlier steps
  Expr x;
  Expr gradient;  // regularised
  std::vector<Expr> state;
};

// The inputs are the rate, the count, and then all tensors, all gradients and
// each kind of state in turn. `update` gives the new element and then its
// state.
absl::Status Optimize(
    OpContext& op, int state_count,
    absl::FunctionRef<std::vector<Expr>(const Step&)> update) {
  const int tensors = (op.input_count() - 2) / (2 + state_count);
  if (op.input_count() != 2 + tensors * (2 + state_count) ||
      op.output_count() != tensors * (1 + state_count)) {
    return Invalid("each tensor needs ", 2 + state_count, " inputs and ",
                   1 + state_count, " outputs");
  }
  for (int k = 0; k < op.input_count(); ++k) {
    KILN_RETURN_IF_ERROR(RequireInputs(op, {k}));
  }
  KILN_ASSIGN_OR_RETURN(const Expr rate, OnlyElement(op, op.input(0), "R"));
  KILN_ASSIGN_OR_RETURN(const Expr count, OnlyElement(op, op.input(1), "T"));
  for (int t = 0; t < tensors; ++t) {
    std::vector<Value> operands;
    for (int k = 2 + t; k < op.input_count(); k += tensors) {
      operands.push_back(op.input(k));
    }
    KILN_ASSIGN_OR_RETURN(const Shape shape, op.BroadcastShapes(operands));
    const DType dtype = operands[0].dtype();
    const auto step = [&](const Index& i) {
      std::vector<Expr> at;
      for (const Value& operand : operands) {
        at.push_back(Cast(dtype, LoadBroadcast(operand, i, shape)));
      }
      return Step{Cast(dtype, rate),
                  Cast(dtype, count),
                  at[0],
                  op.Float("norm_coefficient", 0) * at[0] + at[1],
                  {at.begin() + 2, at.end()}};
    };
    for (int k = 0; k <= state_count; ++k) {
      KILN_RETURN_IF_ERROR(op.SetOutput(
          t + k * tensors, op.b.Map(dtype, shape, [&](const Index& i) {
            return update(step(i))[k];
          })));
    }
  }
  return absl::OkStatus();
}

absl::Status LowerAdagrad(OpContext& op) {
  return Optimize(op, 1, [&](const Step& s) -> std::vector<Expr> {
    const Expr rate = s.rate / (1 + s.count * op.Float("decay_factor", 0));
    const Expr squares = s.state[0] + s.gradient * s.gradient;
    return {
        s.x - rate * s.gradient / (Sqrt(squares) + op.Float("epsilon", 1e-6F)),
        squares};
  });
}

absl::Status LowerAdam(OpContext& op) {
  const double alpha = op.Float("alpha", 0.9F);
  const double beta = op.Float("beta", 0.999F);
  return Optimize(op, 2, [&](const Step& s) -> std::vector<Expr> {
    const Expr mean = alpha * s.state[0] + (1 - alpha) * s.gradient;
    const Expr squares =
        beta * s.state[1] + (1 - beta) * s.gradient * s.gradient;
    const Expr count = Cast(DType::kF64, s.count);
    const Expr bias = Sqrt(1 - Pow(beta, count)) / (1 - Pow(alpha, count));
    const Expr rate =
        Select(Gt(s.count, 0), s.rate * Cast(s.x.dtype(), bias), s.rate);
    const Expr x =
        s.x - rate * mean / (Sqrt(squares) + op.Float("epsilon", 1e-6F));
    return {(1 - op.Float("norm_coefficient_post", 0)) * x, mean, squares};
  });
}

absl::Status LowerMomentum(OpContext& op) {
  KILN_ASSIGN_OR_RETURN(const bool nesterov,
                        ChoiceIndex(op, "mode", {"standard", "nesterov"}));
  const double alpha = op.Float("alpha", 0);
  return Optimize(op, 1, [&](const Step& s) -> std::vector<Expr> {
    const Expr beta =
        Select(Gt(s.count, 0), Like(s.x, op.Float("beta", 1)), Like(s.x, 1));
    const Expr velocity = alpha * s.state[0] + beta * s.gradient;
    return {
        s.x - s.rate * (nesterov ? s.gradient + alpha * velocity : velocity),
        velocity};
  });
}

}  // namespace

absl::Span<const Operator> TrainingOperators() {
  static constexpr std::string_view kDomain = "ai.onnx.preview.training";
  static constexpr Operator kOperators[] = {
      {"Adagrad", LowerAdagrad, "", kDomain},
      {"Adam", LowerAdam, "", kDomain},
      {"Momentum", LowerMomentum, "", kDomain},
      {"NegativeLogLikelihoodLoss", LowerNegativeLogLikelihood},
      {"SoftmaxCrossEntropyLoss", LowerSoftmaxCrossEntropy},
  };
  return kOperators;
}

}  // namespace kiln::importer
