#ifndef KILN_COMPILER_CLI_TIMED_INPUTS_H_
#define KILN_COMPILER_CLI_TIMED_INPUTS_H_

// What a model is timed on: the user's inputs, or else made-up ones.

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/cli/build.h"
#include "compiler/cli/input_source.h"
#include "compiler/cli/options.h"
#include "compiler/runner/arguments.h"

namespace kiln {

absl::StatusOr<std::vector<InputSource>> TimedSources(const Options& options);

absl::StatusOr<Arguments> TimedInputs(const LoadedModel& model,
                                      const InputSource& source,
                                      const Options& options);

// Names the model in a failure, and says if its inputs were made up.
absl::Status AboutTimedRun(const absl::Status& status, const Options& options);

}  // namespace kiln

#endif  // KILN_COMPILER_CLI_TIMED_INPUTS_H_
