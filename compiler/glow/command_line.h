#ifndef KILN_COMPILER_GLOW_COMMAND_LINE_H_
#define KILN_COMPILER_GLOW_COMMAND_LINE_H_

// The syntax of LLVM's command lines. LLVM's own parser would bring in every
// option of the LLVM library.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace kiln::glow {

struct FlagSpec {
  enum class Kind : uint8_t { kBoolean, kValue, kRepeated };
  std::string_view name;
  Kind kind;
  std::string_view alias;
};

// The values of each flag that was given. A boolean's is "true" or "false".
using FlagValues = std::map<std::string_view, std::vector<std::string>>;

// One dash or two, `=` or a space before a value, and @file for more arguments.
absl::StatusOr<FlagValues> ParseCommandLine(
    absl::Span<const std::string> arguments, absl::Span<const FlagSpec> specs);

}  // namespace kiln::glow

#endif  // KILN_COMPILER_GLOW_COMMAND_LINE_H_
