#ifndef KILN_COMPILER_IMPORTER_USER_OPERATOR_H_
#define KILN_COMPILER_IMPORTER_USER_OPERATOR_H_

#include "absl/status/status.h"
#include "compiler/importer/model.h"
#include "compiler/importer/op_context.h"

namespace kiln::importer {

// Writes a node of `graph` as a call to the user's code.
absl::Status LowerUserOperator(OpContext& op, const UserOperator& user,
                               const OnnxGraph& graph);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_USER_OPERATOR_H_
