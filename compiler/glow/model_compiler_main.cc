#include <cstdio>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "compiler/cli/process.h"
#include "compiler/glow/bundle.h"
#include "compiler/glow/flags.h"
#include "compiler/support/status.h"

namespace kiln::glow {
namespace {

absl::Status Main(const std::vector<std::string>& arguments) {
  KILN_ASSIGN_OR_RETURN(const Flags flags, ParseFlags(arguments));
  if (flags.help) {
    absl::PrintF("%s", Usage());
    return absl::OkStatus();
  }
  for (const std::string& warning : flags.warnings) {
    absl::FPrintF(stderr, "warning: %s\n", warning);
  }
  return EmitBundle(flags);
}

}  // namespace
}  // namespace kiln::glow

int main(int argc, char** argv) {
  kiln::SetUpProcess();
  return kiln::Report(kiln::glow::Main({argv + 1, argv + argc}));
}
