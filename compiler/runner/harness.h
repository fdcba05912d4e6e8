#ifndef KILN_COMPILER_RUNNER_HARNESS_H_
#define KILN_COMPILER_RUNNER_HARNESS_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/pipeline/compile.h"
#include "compiler/runner/emulator.h"

namespace kiln {

// Links a bundle's object with runtime/harness.c into an executable for the
// board, or else for Linux. No library takes part.
absl::StatusOr<std::string> LinkHarness(const Bundle& bundle,
                                        const std::optional<Board>& board);

}  // namespace kiln

#endif  // KILN_COMPILER_RUNNER_HARNESS_H_
