#ifndef KILN_COMPILER_CLI_FLAGS_H_
#define KILN_COMPILER_CLI_FLAGS_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace kiln {

struct Flag {
  std::string_view name;   // "--target"
  std::string_view value;  // what the help calls it; empty for a switch
  std::string_view help;
  // Gets the value. An error says what was expected.
  std::function<absl::Status(std::string_view)> set;
  std::string_view alias = {};  // "-o"
};

// Applies `--name value`, `--name=value` and switches in order, and returns the
// other arguments. Fails with kFailedPrecondition.
absl::StatusOr<std::vector<std::string>> ParseFlags(
    absl::Span<const Flag> flags, absl::Span<const std::string> arguments);

// A line for each flag.
std::string FlagHelp(absl::Span<const Flag> flags);

}  // namespace kiln

#endif  // KILN_COMPILER_CLI_FLAGS_H_
