#ifndef KILN_COMPILER_IMPORTER_BROADCAST_H_
#define KILN_COMPILER_IMPORTER_BROADCAST_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "compiler/importer/op_context.h"

namespace kiln::importer {

// NumPy's broadcast of two shapes, in its simplest form that is right whenever
// the checks that this adds pass.
absl::StatusOr<Shape> BroadcastChecked(
    OpContext& op, Shape left, Shape right,
    absl::FunctionRef<std::string()> describe_mismatch);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_BROADCAST_H_
