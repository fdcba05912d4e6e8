#ifndef KILN_COMPILER_IMPORTER_OPS_OPERANDS_H_
#define KILN_COMPILER_IMPORTER_OPS_OPERANDS_H_

#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/support/status.h"

namespace kiln::importer {

// Small tools for taking apart the operands of arithmetic operators.

// The parts end to end. Each is a Dim or a list of them.
template <typename... Parts>
std::vector<Dim> Join(const Parts&... parts) {
  std::vector<Dim> joined;
  const auto append = [&](const auto& part) {
    if constexpr (requires { part.begin(); }) {
      joined.insert(joined.end(), part.begin(), part.end());
    } else {
      joined.emplace_back(part);
    }
  };
  (append(parts), ...);
  return joined;
}

// Negative positions count from the end.
std::vector<Dim> Before(absl::Span<const Dim> dims, int position);
std::vector<Dim> From(absl::Span<const Dim> dims, int position);
std::vector<Dim> Between(absl::Span<const Dim> dims, int begin, int end);
std::vector<Dim> Replaced(std::vector<Dim> dims, int position, Dim value);

// A floating type that holds `type` well: f64 for an integer.
DType RealType(DType type);
Expr ToReal(const Expr& x);
Expr IsNan(const Expr& x);
// Zero, false or the empty string.
Expr ZeroElement(GraphBuilder& b, DType type);

// Whether each of `index` lies within its dimension of `shape`.
Expr AllInRange(const Index& index, const Shape& shape);

// For optional inputs that others, or attributes, make necessary.
absl::Status RequireInputs(const OpContext& op, absl::Span<const int> inputs);

absl::Status RequireMinimumRank(const Value& value, int rank);
absl::Status RequireShape(OpContext& op, const Value& value, const Shape& shape,
                          std::string_view what);
// Requires that two dimensions agree, and gives the better known of them.
absl::StatusOr<Dim> CommonDim(OpContext& op, Dim a, Dim b,
                              std::string_view what);
// Requires that `parts` divides `total`, and gives the quotient.
absl::StatusOr<Dim> DivideExactly(OpContext& op, Dim total, Dim parts,
                                  std::string_view what);
// The element of a tensor, of any rank, that has just one.
absl::StatusOr<Expr> OnlyElement(OpContext& op, const Value& value,
                                 std::string_view what);
// The position among `choices` of a string attribute, which defaults to the
// first, as an enumerator declared in the same order.
absl::StatusOr<int> ChoiceIndex(const OpContext& op, std::string_view name,
                                absl::Span<const std::string_view> choices);
template <typename Enum>
absl::StatusOr<Enum> Choice(const OpContext& op, std::string_view name,
                            absl::Span<const std::string_view> choices) {
  KILN_ASSIGN_OR_RETURN(const int index, ChoiceIndex(op, name, choices));
  return static_cast<Enum>(index);
}

// Applies `function` to each element.
Value MapElements(GraphBuilder& b, DType dtype, const Value& x,
                  absl::FunctionRef<Expr(const Expr&)> function);
// Between [N, C, spatial...] and [N, spatial..., C].
Value ToChannelsLast(GraphBuilder& b, const Value& x);
Value ToChannelsFirst(GraphBuilder& b, const Value& x);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_OPERANDS_H_
