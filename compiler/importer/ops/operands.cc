#include "compiler/importer/ops/operands.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/ops/axes.h"
#include "compiler/importer/sizes.h"
#include "compiler/support/status.h"

namespace kiln::importer {

std::vector<Dim> Between(absl::Span<const Dim> dims, int begin, int end) {
  const auto at = [&](int position) {
    return (position < 0 ? dims.end() : dims.begin()) + position;
  };
  return {at(begin), at(end)};
}

std::vector<Dim> Before(absl::Span<const Dim> dims, int position) {
  return Between(dims, 0, position);
}

std::vector<Dim> From(absl::Span<const Dim> dims, int position) {
  return Between(dims, position, static_cast<int>(dims.size()));
}

std::vector<Dim> Replaced(std::vector<Dim> dims, int position, Dim value) {
  *((position < 0 ? dims.end() : dims.begin()) + position) = value;
  return dims;
}

Expr ToReal(const Expr& x) { return Cast(RealType(x.dtype()), x); }

DType RealType(DType type) {
  return IsFloat(type) ? ComputeType(type) : DType::kF64;
}

Expr IsNan(const Expr& x) {
  return IsFloat(x.dtype()) ? Ne(x, x) : Expr::Bool(false);
}

Expr ZeroElement(GraphBuilder& b, DType type) {
  return b.Constant(Tensor(type, {}))();
}

Expr AllInRange(const Index& index, const Shape& shape) {
  Expr inside = Expr::Bool(true);
  for (size_t k = 0; k < shape.size(); ++k) {
    inside = inside & InRange(index[k], shape[k]);
  }
  return inside;
}

absl::Status RequireInputs(const OpContext& op, absl::Span<const int> inputs) {
  for (const int k : inputs) {
    if (!op.has_input(k)) return Invalid("input ", k, " is missing");
  }
  return absl::OkStatus();
}

absl::Status RequireMinimumRank(const Value& value, int rank) {
  if (value.rank() >= rank) return absl::OkStatus();
  return Invalid("expected a tensor of rank ", rank, " or more, but got ",
                 value.TypeString());
}

absl::Status RequireShape(OpContext& op, const Value& value, const Shape& shape,
                          std::string_view what) {
  const std::string message =
      absl::StrCat(what, " must have the shape ", ToString(shape), ", but is ",
                   value.TypeString());
  if (value.shape().size() != shape.size()) return Invalid(message);
  Expr agree = Expr::Bool(true);
  for (int k = 0; k < value.rank(); ++k) {
    agree = agree & Eq(value.dim(k), shape[k]);
  }
  return op.b.Require(agree, message);
}

absl::StatusOr<Dim> CommonDim(OpContext& op, Dim a, Dim b,
                              std::string_view what) {
  KILN_RETURN_IF_ERROR(op.RequireEqual(a, b, what));
  return Simpler(a, b);
}

absl::StatusOr<Dim> DivideExactly(OpContext& op, Dim total, Dim parts,
                                  std::string_view what) {
  const Dim quotient = FloorDiv(total, parts);
  KILN_RETURN_IF_ERROR(op.b.Require(
      Gt(parts, 0) & Eq(quotient * parts, total),
      absl::StrCat(what, " (", total, ") cannot be divided by ", parts)));
  return quotient;
}

absl::StatusOr<Expr> OnlyElement(OpContext& op, const Value& value,
                                 std::string_view what) {
  KILN_RETURN_IF_ERROR(op.b.Require(
      Eq(value.size(), 1), absl::StrCat(what, " must have one element, but is ",
                                        value.TypeString())));

  return value(Index(value.rank(), 0));
}

absl::StatusOr<int> ChoiceIndex(const OpContext& op, std::string_view name,
                                absl::Span<const std::string_view> choices) {
  const std::string text = op.String(name, choices.front());
  const auto* found = std::ranges::find(choices, text);
  if (found == choices.end()) {
    return Invalid("attribute ", name, " cannot be \"", text, "\"");
  }
  return static_cast<int>(found - choices.begin());
}

Value MapElements(GraphBuilder& b, DType dtype, const Value& x,
                  absl::FunctionRef<Expr(const Expr&)> function) {
  return b.Map(dtype, x.shape(),
               [&](const Index& i) { return function(x(i)); });
}

Value ToChannelsLast(GraphBuilder& b, const Value& x) {
  return MoveAxis(b, x, 1, x.rank() - 1);
}

Value ToChannelsFirst(GraphBuilder& b, const Value& x) {
  return MoveAxis(b, x, x.rank() - 1, 1);
}

}  // namespace kiln::importer
