#ifndef KILN_COMPILER_GLOW_TOOL_H_
#define KILN_COMPILER_GLOW_TOOL_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/glow/flags.h"

namespace kiln::glow {

// Does what a command line asks for.
absl::Status RunTool(Tool tool, const std::vector<std::string>& arguments);

}  // namespace kiln::glow

#endif  // KILN_COMPILER_GLOW_TOOL_H_
