#ifndef KILN_COMPILER_RUNNER_ISOLATION_H_
#define KILN_COMPILER_RUNNER_ISOLATION_H_

#include <cstddef>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace kiln {

// Does jobs [0, count) in order in a forked process, and reports each outcome
// in this one. A job that crashes or overruns fails, and a new process goes on
// with the next.
absl::Status RunIsolated(
    size_t count, double timeout_seconds,
    absl::FunctionRef<absl::Status(size_t)> job,
    absl::FunctionRef<void(size_t, const absl::Status&)> report);

}  // namespace kiln

#endif  // KILN_COMPILER_RUNNER_ISOLATION_H_
