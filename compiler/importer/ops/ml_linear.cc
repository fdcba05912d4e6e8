// Linear models and support vector machines.

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/ops/lookup.h"
#include "compiler/importer/ops/ml_scores.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/ops/operators.h"
#include "compiler/support/status.h"

namespace kiln::importer {
namespace {

Value Features(OpContext& op) {
  return op.b.Cast(DType::kF32, FeatureRows(op.b, op.input(0)));
}

// An attribute's numbers as `rows` equal rows.
absl::StatusOr<Value> Matrix(OpContext& op, std::string_view name,
                             int64_t rows) {
  const Tensor list = ListOf(op.Floats(name));
  if (rows <= 0 || list.size() == 0 || list.size() % rows != 0) {
    return Invalid(name, " has ", list.size(), " elements, which are not ",
                   rows, " rows");
  }
  return op.b.Constant(list.Reshaped({rows, list.size() / rows}));
}

absl::StatusOr<Value> List(OpContext& op, std::string_view name, int64_t size) {
  const Tensor list = ListOf(op.Floats(name));
  if (list.size() != size) {
    return Invalid(name, " must have ", size, " elements, not ", list.size());
  }
  return op.b.Constant(list);
}

// Sums `term` over the features of each row of `x` and each row of `vectors`.
absl::StatusOr<Value> SumPairs(OpContext& op, const Value& x,
                               const Value& vectors,
                               Expr (*term)(const Expr&, const Expr&)) {
  KILN_RETURN_IF_ERROR(
      op.RequireEqual(x.dim(1), vectors.dim(1), "the number of features"));
  const Value columns = op.b.Transpose(vectors, {1, 0});
  return op.b.Reduce(DType::kF32, {x.dim(0), vectors.dim(0)}, {vectors.dim(1)},
                     Combiner::kSum, [&](const Index& i, const Index& r) {
                       return term(x(i[0], r[0]), columns(r[0], i[1]));
                     });
}

Expr Times(const Expr& a, const Expr& b) { return a * b; }
Expr SquaredDistance(const Expr& a, const Expr& b) { return (a - b) * (a - b); }

// x times the rows of `coefficients`, plus an attribute that has a number for
// each, one for all, or none.
absl::StatusOr<Value> Affine(OpContext& op, const Value& x, int64_t rows,
                             std::string_view offsets_name) {
  KILN_ASSIGN_OR_RETURN(const Value weights, Matrix(op, "coefficients", rows));
  KILN_ASSIGN_OR_RETURN(const Value sums, SumPairs(op, x, weights, Times));
  const size_t count = op.Floats(offsets_name).size();
  if (count == 0) return sums;
  KILN_ASSIGN_OR_RETURN(const Value offsets,
                        List(op, offsets_name, count == 1 ? 1 : rows));
  return op.b.Map(DType::kF32, sums.shape(),
                  [&](const Index& i) { return sums(i) + offsets(i[1]); });
}

absl::Status LowerLinearRegressor(OpContext& op) {
  KILN_ASSIGN_OR_RETURN(
      const Value scores,
      Affine(op, Features(op), op.Int("targets", 1), "intercepts"));
  return SetRegression(op, scores);
}

absl::Status LowerLinearClassifier(OpContext& op) {
  KILN_ASSIGN_OR_RETURN(const Tensor labels, ClassLabels(op));
  const Value x = Features(op);
  const size_t intercepts = op.Floats("intercepts").size();
  const bool one_row = labels.size() == 2 &&
                       (intercepts == 1 ||
                        x.dim(1) == Dim(std::ssize(op.Floats("coefficients"))));
  KILN_ASSIGN_OR_RETURN(
      Value scores, Affine(op, x, one_row ? 1 : labels.size(), "intercepts"));
  if (one_row) scores = BothClasses(op.b, scores, 0);
  return SetClassification(op, labels, scores, scores);
}

// The kernel of each row with each support vector.
absl::StatusOr<Value> Kernels(OpContext& op, int64_t count) {
  enum class Kind { kLinear, kPolynomial, kRadial, kSigmoid };
  KILN_ASSIGN_OR_RETURN(
      const Kind kind,
      Choice<Kind>(op, "kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"}));
  std::vector<double> parameters = op.Floats("kernel_params");
  parameters.resize(3);
  const double gamma = parameters[0];
  KILN_ASSIGN_OR_RETURN(const Value vectors,
                        Matrix(op, "support_vectors", count));
  KILN_ASSIGN_OR_RETURN(
      const Value sums,
      SumPairs(op, Features(op), vectors,
               kind == Kind::kRadial ? SquaredDistance : Times));
  return MapElements(op.b, DType::kF32, sums, [&](const Expr& sum) {
    if (kind == Kind::kLinear) return sum;
    if (kind == Kind::kRadial) return Exp(-gamma * sum);
    const Expr shifted = gamma * sum + parameters[1];
    return kind == Kind::kSigmoid ? Tanh(shifted) : Pow(shifted, parameters[2]);
  });
}

absl::Status LowerSvmRegressor(OpContext& op) {
  const int64_t count = op.Int("n_supports", 0);
  KILN_ASSIGN_OR_RETURN(const Value x,
                        count > 0 ? Kernels(op, count) : Features(op));
  KILN_ASSIGN_OR_RETURN(const Value scores, Affine(op, x, 1, "rho"));
  if (op.Int("one_class", 0) == 0) return SetRegression(op, scores);
  return SetRegression(
      op, MapElements(op.b, DType::kF32, scores, [](const Expr& score) {
        return Select(Gt(score, 0), Like(score, 1), Like(score, -1));
      }));
}

// The score of each pair of classes i < j, which is positive where i wins.
absl::StatusOr<Value> PairScores(OpContext& op,
                                 const std::vector<int64_t>& sizes) {
  const int64_t classes = std::ssize(sizes);
  KILN_ASSIGN_OR_RETURN(const Value weights,
                        Matrix(op, "coefficients", classes - 1));
  const int64_t count = weights.dim(1).constant();
  KILN_ASSIGN_OR_RETURN(const Value kernels, Kernels(op, count));
  KILN_ASSIGN_OR_RETURN(const Value rho,
                        List(op, "rho", classes * (classes - 1) / 2));

  // What each class's vectors say against each of the other classes.
  std::vector<Value> parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > count - start) break;
    parts.push_back(op.b.Reduce(
        DType::kF32, {kernels.dim(0), classes - 1}, {size}, Combiner::kSum,
        [&](const Index& i, const Index& r) {
          return kernels(i[0], start + r[0]) * weights(i[1], start + r[0]);
        }));
    start += size;
  }
  if (start != count || parts.size() != sizes.size()) {
    return Invalid("vectors_per_class must add up to ", count);
  }
  const Value says = op.b.Concat(parts, 1);
  std::vector<int64_t> firsts;
  std::vector<int64_t> seconds;
  for (int64_t i = 0; i < classes; ++i) {
    for (int64_t j = i + 1; j < classes; ++j) {
      firsts.push_back(i * (classes - 1) + j - 1);
      seconds.push_back(j * (classes - 1) + i);
    }
  }
  const Value first = op.b.Constant(ListOf(firsts));
  const Value second = op.b.Constant(ListOf(seconds));
  return op.b.Map(DType::kF32, {says.dim(0), rho.size()}, [&](const Index& i) {
    return says(i[0], first(i[1])) + says(i[0], second(i[1])) + rho(i[1]);
  });
}

// How many of its pairs each class wins.
Value Votes(GraphBuilder& b, const Value& pair_scores, int64_t classes) {
  return b.Reduce(DType::kI32, {pair_scores.dim(0), classes}, {classes - 1},
                  Combiner::kSum, [&](const Index& i, const Index& r) {
                    const Expr low = Min(i[1], r[0]);
                    const Expr high = Max(i[1], r[0] + 1);
                    const Expr pair =
                        low * (2 * classes - 3 - low) / 2 + high - 1;
                    const Expr low_wins = Gt(pair_scores(i[0], pair), 0);
                    return Cast(DType::kI32, low_wins ^ Gt(i[1], r[0]));
                  });
}

// Platt's probability for each pair, coupled into one for each class.
absl::StatusOr<Value> Probabilities(OpContext& op, const Value& pair_scores,
                                    int64_t classes) {
  constexpr double kLeast = 1e-7;
  const int64_t pairs = pair_scores.dim(1).constant();
  KILN_ASSIGN_OR_RETURN(const Value slope, List(op, "prob_a", pairs));
  KILN_ASSIGN_OR_RETURN(const Value offset, List(op, "prob_b", pairs));
  const Value wins =
      op.b.Map(DType::kF64, pair_scores.shape(), [&](const Index& i) {
        const Expr p = Sigmoid(-(pair_scores(i) * slope(i[1]) + offset(i[1])));
        return Min(Max(p, kLeast), 1 - kLeast);
      });
  return op.b.Call("couple_pairs", {wins}, {wins.dim(0), classes},
                   {Value(DType::kF64, {wins.dim(0), classes}),
                    Value(DType::kF64, {classes + 1, classes})})[0];
}

absl::Status LowerSvmClassifier(OpContext& op) {
  KILN_ASSIGN_OR_RETURN(const Tensor labels, ClassLabels(op));
  const int64_t classes = labels.size();
  if (op.Floats("support_vectors").empty()) {
    KILN_ASSIGN_OR_RETURN(const Value scores,
                          Affine(op, Features(op), classes, "rho"));
    return SetClassification(op, labels, scores, scores);
  }
  const std::vector<int64_t> sizes = op.Ints("vectors_per_class");
  if (std::ssize(sizes) != classes) {
    return Invalid("vectors_per_class must have an element for each class");
  }
  KILN_ASSIGN_OR_RETURN(Value scores, PairScores(op, sizes));
  const Value votes = Votes(op.b, scores, classes);
  if (!op.Floats("prob_a").empty()) {
    KILN_ASSIGN_OR_RETURN(scores, Probabilities(op, scores, classes));
  } else if (classes == 2) {
    scores = BothClasses(op.b, scores, 0);
  }
  return SetClassification(op, labels, votes, scores);
}

}  // namespace

absl::Span<const Operator> MlLinearOperators() {
  static constexpr Operator kOperators[] = {
      Ml("LinearClassifier", LowerLinearClassifier),
      Ml("LinearRegressor", LowerLinearRegressor),
      Ml("SVMClassifier", LowerSvmClassifier),
      Ml("SVMRegressor", LowerSvmRegressor),
  };
  return kOperators;
}

}  // namespace kiln::importer
