#include "compiler/glow/tool.h"

#include "absl/strings/str_format.h"
#include "compiler/glow/bundle.h"
#include "compiler/support/status.h"
#include "compiler/support/warning.h"

namespace kiln::glow {

absl::Status RunTool(Tool tool, const std::vector<std::string>& arguments) {
  KILN_ASSIGN_OR_RETURN(const Flags flags, ParseFlags(tool, arguments));
  if (flags.help) {
    absl::PrintF("%s", Usage(tool));
    return absl::OkStatus();
  }
  for (const std::string& warning : flags.warnings) Warn(warning);
  return tool == Tool::kProfiler ? EmitProfile(flags) : EmitBundle(flags);
}

}  // namespace kiln::glow
