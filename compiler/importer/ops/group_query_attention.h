#ifndef KILN_COMPILER_IMPORTER_OPS_GROUP_QUERY_ATTENTION_H_
#define KILN_COMPILER_IMPORTER_OPS_GROUP_QUERY_ATTENTION_H_

#include "absl/status/status.h"
#include "compiler/importer/op_context.h"

namespace kiln::importer {

absl::Status LowerGroupQueryAttention(OpContext& op);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_GROUP_QUERY_ATTENTION_H_
