// The command lines of kiln, model-compiler and model-profiler.

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "compiler/cli/flags.h"
#include "compiler/cli/options.h"
#include "compiler/glow/flags.h"
#include "compiler/target/resolve.h"
#include "tests/fuzz/harness.h"

namespace kiln::fuzz {

void TestOneInput(std::string_view input) {
  const std::vector<std::string> words = absl::StrSplit(input, ' ');
  for (const auto flags_of : {CompileFlags, TestFlags, BenchFlags}) {
    Options options;
    if (Accepted(ParseFlags(flags_of(options), words).status())) {
      Accepted(ResolveTarget(options.target).status());
      break;
    }
  }

  // The input is a response file, and must not open others.
  if (absl::StrContains(input, '@')) return;
  const std::string file = "@" + SaveAs("flags", input).string();
  for (const auto tool : {glow::Tool::kCompiler, glow::Tool::kProfiler}) {
    const auto flags = glow::ParseFlags(tool, {file});
    if (Accepted(flags.status())) {
      Accepted(ResolveTarget(flags->target).status());
    }
  }
}

}  // namespace kiln::fuzz
