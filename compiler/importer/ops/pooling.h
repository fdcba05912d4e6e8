#ifndef KILN_COMPILER_IMPORTER_OPS_POOLING_H_
#define KILN_COMPILER_IMPORTER_OPS_POOLING_H_

#include "compiler/importer/op_context.h"
#include "compiler/support/status.h"

namespace kiln::importer {

// Both pool floats shaped [N, C, spatial...], the first as the node's
// attributes say.
absl::StatusOr<Value> AveragePool(OpContext& op, const Value& x);
absl::StatusOr<Value> GlobalAveragePool(OpContext& op, const Value& x);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_POOLING_H_
