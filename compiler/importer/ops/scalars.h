#ifndef KILN_COMPILER_IMPORTER_OPS_SCALARS_H_
#define KILN_COMPILER_IMPORTER_OPS_SCALARS_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/sizes.h"
#include "compiler/support/status.h"

namespace kiln::importer {

// The one integer of a tensor, known now or read at run time.
inline absl::StatusOr<Dim> OnlyDim(OpContext& op, const Value& value,
                                   std::string_view what) {
  KILN_ASSIGN_OR_RETURN(const Expr element, OnlyElement(op, value, what));
  if (!value.size().is_constant()) return IntegerOf(op.b, element);
  KILN_ASSIGN_OR_RETURN(const std::vector<Dim> dims, op.Dims(value));
  return dims.empty() ? Dim(0) : dims.front();
}

// Requires that a length is at least `least` and far from overflowing.
inline absl::StatusOr<Dim> ValidLength(OpContext& op, Dim length, int64_t least,
                                       std::string_view what) {
  constexpr int64_t kLongest = int64_t{1} << 40;
  KILN_RETURN_IF_ERROR(
      op.b.Require(Ge(length, least) & Le(length, kLongest),
                   absl::StrCat(what, " must be from ", least, " to 2^40")));
  return length.has_runtime_symbols() ? Clamp(length, least, kLongest) : length;
}

inline absl::StatusOr<Dim> InputLength(OpContext& op, int input, int64_t least,
                                       std::string_view what) {
  KILN_ASSIGN_OR_RETURN(const Dim length, OnlyDim(op, op.input(input), what));
  return ValidLength(op, length, least, what);
}

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_SCALARS_H_
