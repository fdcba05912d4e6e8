#include "compiler/importer/ops/string_elements.h"

#include "compiler/importer/op_context.h"
#include "compiler/support/status.h"

namespace kiln::importer {

absl::StatusOr<Value> CastStrings(OpContext& op, const Value& x, DType to) {
  return absl::UnimplementedError("casts to and from strings are unsupported");
}

absl::StatusOr<Value> EqualStrings(OpContext& op, const Value& a,
                                   const Value& b) {
  return absl::UnimplementedError("comparing strings is unsupported");
}

}  // namespace kiln::importer
