#ifndef KILN_COMPILER_IMPORTER_OPS_STRING_ELEMENTS_H_
#define KILN_COMPILER_IMPORTER_OPS_STRING_ELEMENTS_H_

#include <string>
#include <string_view>

#include "compiler/importer/op_context.h"

namespace kiln::importer {

// The element-wise work that has to look inside strings.

// Reads numbers into a 64-bit type from which a cast to `to` rounds correctly.
// The run fails on a string that is not a number.
absl::StatusOr<Value> ParseNumbers(GraphBuilder& b, const Value& strings,
                                   DType to);
// Floats get the fewest digits that read back the same.
Value FormatNumbers(GraphBuilder& b, const Value& numbers);
// Lowers an operator that broadcasts two inputs into a run-time function.
absl::Status CombineStrings(OpContext& op, const std::string& function,
                            DType result);

Expr StringConstant(GraphBuilder& b, std::string_view text);
// The text and a NUL, as a u8 constant.
Value TextBytes(GraphBuilder& b, std::string_view text);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_STRING_ELEMENTS_H_
