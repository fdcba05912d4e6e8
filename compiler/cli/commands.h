#ifndef KILN_COMPILER_CLI_COMMANDS_H_
#define KILN_COMPILER_CLI_COMMANDS_H_

// Each gives its exit status, or an error that has yet to be printed.

#include "absl/status/statusor.h"
#include "compiler/cli/options.h"

namespace kiln {

absl::StatusOr<int> CompileCommand(const Options& options);
absl::StatusOr<int> RunCommand(const Options& options);
absl::StatusOr<int> TestCommand(const Options& options);
absl::StatusOr<int> VerifyCommand(const Options& options);
absl::StatusOr<int> BenchCommand(const Options& options);
absl::StatusOr<int> InspectCommand(const Options& options);

}  // namespace kiln

#endif  // KILN_COMPILER_CLI_COMMANDS_H_
