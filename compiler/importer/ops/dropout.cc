#include <optional>

#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/ops/operators.h"
#include "compiler/importer/ops/random_bits.h"
#include "compiler/support/status.h"

namespace kiln::importer {
namespace {

absl::StatusOr<Expr> IsTraining(OpContext& op) {
  if (op.has_input(2)) return OnlyElement(op, op.input(2), "training_mode");
  return Expr::Bool(op.opset() < 7 && op.Int("is_test", 0) == 0);
}

absl::Status LowerDropout(OpContext& op) {
  const Value x = op.input(0);
  const DType mask_type = op.opset() < 10 ? x.dtype() : DType::kBool;
  KILN_ASSIGN_OR_RETURN(const Expr training, IsTraining(op));
  if (training == Expr::Bool(false)) {
    if (op.has_output(1)) {
      KILN_RETURN_IF_ERROR(
          op.SetOutput(1, op.b.Fill(x.shape(), Expr::Int(mask_type, 1))));
    }
    return op.SetOutput(0, x);
  }

  const DType wide = ComputeType(x.dtype());
  Expr ratio = Expr::Float(wide, op.Float("ratio", 0.5));
  if (op.has_input(1)) {
    KILN_ASSIGN_OR_RETURN(ratio, OnlyElement(op, op.input(1), "ratio"));
  }
  ratio = Select(training, Cast(wide, ratio), Expr::Float(wide, 0));
  KILN_RETURN_IF_ERROR(
      op.b.Require(Ge(ratio, 0) & Lt(ratio, 1), "ratio must be in [0, 1)"));
  std::optional<double> seed;
  if (op.has_attribute("seed")) seed = static_cast<double>(op.Int("seed", 0));
  const RandomBits random(op.b, seed);
  const Value kept = op.b.Map(DType::kBool, x.shape(), [&](const Index& i) {
    return Ge(random.Uniform(wide, Linearize(i, x.shape())), ratio);
  });
  KILN_RETURN_IF_ERROR(op.SetOutput(1, op.b.Cast(mask_type, kept)));
  return op.SetOutput(0, op.b.Map(x.dtype(), x.shape(), [&](const Index& i) {
    return x(i) * Cast(wide, kept(i)) * (1 / (1 - ratio));
  }));
}

}  // namespace

absl::Span<const Operator> DropoutOperators() {
  static constexpr Operator kOperators[] = {{"Dropout", LowerDropout}};
  return kOperators;
}

}  // namespace kiln::importer
