#include "compiler/cli/process.h"

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <new>
#include <string>
#include <string_view>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "compiler/support/check.h"
#include "compiler/support/host.h"
#include "compiler/support/json.h"
#include "compiler/support/warning.h"

namespace kiln {
namespace {

constexpr std::string_view kBug = "this is a bug in Kiln, not in your model: ";
constexpr int kBugStatus = 70;

// Safe in a signal handler.
[[noreturn]] void Die(std::string_view first, std::string_view second,
                      int status) {
  for (const std::string_view text :
       {std::string_view("error: "), first, second, std::string_view("\n")}) {
    if (write(STDERR_FILENO, text.data(), text.size()) < 0) break;
  }
  std::_Exit(status);
}

void OnCrash(int signal) {
  const bool is_memory = signal == SIGSEGV || signal == SIGBUS;
  Die(kBug,
      is_memory           ? "invalid memory access"
      : signal == SIGFPE  ? "arithmetic fault"
      : signal == SIGABRT ? "aborted"
                          : "invalid instruction",
      kBugStatus);
}

// A name from a model may hold anything, and must not start a line of its own
// or steer the terminal. Our own further lines are indented.
std::string Printable(std::string_view message) {
  std::string text;
  for (size_t i = 0; i < message.size(); ++i) {
    const std::string_view rest = message.substr(i);
    if (absl::ascii_iscntrl(rest[0]) && !rest.starts_with("\n  ")) {
      text += absl::CHexEscape(rest.substr(0, 1));
    } else {
      text += rest[0];
    }
  }
  return text;
}

void PrintJson(std::string_view severity, std::string_view message) {
  absl::FPrintF(stderr, "%s\n",
                JsonText({{"severity", severity}, {"message", message}}));
}

void (*print_error)(std::string_view) = [](std::string_view message) {
  absl::FPrintF(stderr, "error: %s\n", message);
};

void CatchSignals() {
  // The handler needs a stack of its own when the fault is an overflow.
  static char memory[1 << 16];
  const stack_t stack = {.ss_sp = memory, .ss_size = sizeof memory};
  sigaltstack(&stack, nullptr);
  struct sigaction action = {};
  action.sa_handler = OnCrash;
  action.sa_flags = SA_ONSTACK;
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP}) {
    sigaction(signal, &action, nullptr);
  }
  // A closed pipe or a file size limit makes the write fail instead.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

}  // namespace

void SetUpProcess() {
  if (!kHostIsWasm) CatchSignals();
  std::set_terminate([] { KILN_BUG("an exception was not caught"); });
  std::set_new_handler([] { Die("out of memory", "", 1); });
  if (const char* folder = std::getenv("BUILD_WORKING_DIRECTORY")) {
    std::error_code error;
    std::filesystem::current_path(folder, error);
  }
}

void UseJsonDiagnostics() {
  print_error = [](std::string_view text) { PrintJson("error", text); };
  print_warning = [](std::string_view text) { PrintJson("warning", text); };
}

int Report(const absl::Status& status) {
  const bool printed = std::fflush(stdout) == 0 && std::ferror(stdout) == 0;
  if (status.ok()) {
    // A reader that has closed its pipe, as `head` does, has all that it wants.
    if (printed || errno == EPIPE) return 0;
    std::perror("error: cannot write to standard output");
    return 1;
  }
  if (absl::IsInternal(status)) {
    print_error(absl::StrCat(kBug, status.message()));
    return kBugStatus;
  }
  print_error(Printable(status.message()));
  return absl::IsFailedPrecondition(status) ? 2 : 1;
}

}  // namespace kiln
