#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/types/span.h"
#include "compiler/cli/commands.h"
#include "compiler/cli/flags.h"
#include "compiler/cli/options.h"
#include "compiler/cli/process.h"
#include "compiler/support/status.h"
#include "compiler/support/suggest.h"

#ifndef __EMSCRIPTEN__
#include "compiler/glow/flags.h"
#include "compiler/glow/tool.h"
#endif

namespace kiln {
namespace {

struct Command {
  std::string_view name;
  std::string_view arguments;
  std::string_view summary;
  std::vector<Flag> (*flags)(Options&);
  absl::StatusOr<int> (*run)(const Options&);
};

constexpr Command kCommands[] = {
    {"compile", "MODEL -o DIR", "Write a native bundle or a WebAssembly module",
     CompileFlags, CompileCommand},
    {"run", "MODEL", "Compile a model and run it on your inputs", RunFlags,
     RunCommand},
    {"test", "CASE_DIR...", "Check cases in ONNX's backend-test layout",
     TestFlags, TestCommand},
    {"verify", "MODEL", "Check a compiled model, and find where it diverges",
     VerifyFlags, VerifyCommand},
    {"bench", "MODEL", "Time a model, or each of its kernels", BenchFlags,
     BenchCommand},
    {"inspect", "MODEL", "Show what a model holds and what it needs",
     InspectFlags, InspectCommand},
};

std::string Usage(const Command& command) {
  return absl::StrCat("kiln ", command.name, " ", command.arguments);
}

void PrintOverview() {
  absl::PrintF("Kiln compiles ONNX models ahead of time.\n\n");
  for (const Command& command : kCommands) {
    absl::PrintF("  %-27s %s\n", Usage(command), command.summary);
  }
  absl::PrintF("\n`kiln COMMAND --help` lists a command's options.\n");
}

bool IsHelp(std::string_view argument) {
  return argument == "--help" || argument == "-h";
}

absl::Status NoSuchCommand(const std::string& name) {
  std::vector<std::string> names = {"--help", "--version"};
  for (const Command& command : kCommands) names.emplace_back(command.name);
  return absl::FailedPreconditionError(absl::StrCat(
      name.empty() ? "no command was given"
                   : absl::StrCat("unknown command \"", name, "\""),
      DidYouMean(name, names), "\n  note: `kiln --help` lists the commands"));
}

absl::StatusOr<int> Invoke(const Command& command,
                           absl::Span<const std::string> arguments) {
  Options options;
  std::vector<Flag> flags = command.flags(options);
  flags.push_back({"--json-diagnostics", "", "errors and warnings as JSON",
                   [](std::string_view) {
                     UseJsonDiagnostics();
                     return absl::OkStatus();
                   }});
  if (std::ranges::any_of(arguments, IsHelp)) {
    absl::PrintF("%s.\n\nusage: %s [OPTION...]\n\n%s", command.summary,
                 Usage(command), FlagHelp(flags));
    return 0;
  }
  KILN_ASSIGN_OR_RETURN(options.paths, ParseFlags(flags, arguments));
  const bool takes_many = command.arguments.ends_with("...");
  if (options.paths.empty() || (options.paths.size() > 1 && !takes_many)) {
    return absl::FailedPreconditionError(absl::StrCat(
        options.paths.empty()
            ? (takes_many ? "no case was given" : "no model was given")
            : absl::StrCat("unexpected argument \"", options.paths[1], "\""),
        "\n  note: usage: ", Usage(command), " [OPTION...]"));
  }
  return command.run(options);
}

absl::StatusOr<int> Main(std::vector<std::string> arguments) {
  if (arguments.empty()) return NoSuchCommand("");
  if (arguments[0] == "help" || IsHelp(arguments[0])) {
    if (arguments.size() == 1) {
      PrintOverview();
      return 0;
    }
    arguments = {arguments[1], "--help"};
  }
  if (arguments[0] == "--version") {
    absl::PrintF("kiln %s\n", KILN_VERSION);
    return 0;
  }
  const Command* command =
      std::ranges::find(kCommands, arguments[0], &Command::name);
  if (command == std::end(kCommands)) return NoSuchCommand(arguments[0]);
  return Invoke(*command, absl::MakeConstSpan(arguments).subspan(1));
}

// One binary is all three programs, so that a release holds LLVM once.
absl::StatusOr<int> RunAs(const std::filesystem::path& program,
                          const std::vector<std::string>& arguments) {
#ifndef __EMSCRIPTEN__
  if (program == "model-compiler") {
    return Report(glow::RunTool(glow::Tool::kCompiler, arguments));
  }
  if (program == "model-profiler") {
    return Report(glow::RunTool(glow::Tool::kProfiler, arguments));
  }
#endif
  return Main(arguments);
}

}  // namespace
}  // namespace kiln

int main(int argc, char** argv) {
  kiln::SetUpProcess();
  const absl::StatusOr<int> status = kiln::RunAs(
      std::filesystem::path(argv[0]).filename(), {argv + 1, argv + argc});
  return std::max(status.value_or(0), kiln::Report(status.status()));
}
