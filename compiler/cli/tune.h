#ifndef KILN_COMPILER_CLI_TUNE_H_
#define KILN_COMPILER_CLI_TUNE_H_

#include "absl/status/statusor.h"
#include "compiler/cli/options.h"

namespace kiln {

// With --tune, measures the choices that the tuning file lacks and adds them to
// it. Gives the options that build with that file.
absl::StatusOr<Options> TuneIfAsked(Options options);

}  // namespace kiln

#endif  // KILN_COMPILER_CLI_TUNE_H_
