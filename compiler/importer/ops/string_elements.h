#ifndef KILN_COMPILER_IMPORTER_OPS_STRING_ELEMENTS_H_
#define KILN_COMPILER_IMPORTER_OPS_STRING_ELEMENTS_H_

#include "compiler/importer/op_context.h"
#include "compiler/support/status.h"

namespace kiln::importer {

// The element-wise work that has to look inside strings.

// A cast where `x` or `to`, but not both, is a string.
absl::StatusOr<Value> CastStrings(OpContext& op, const Value& x, DType to);
// Compares two string tensors of one shape.
absl::StatusOr<Value> EqualStrings(OpContext& op, const Value& a,
                                   const Value& b);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_STRING_ELEMENTS_H_
