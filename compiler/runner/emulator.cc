#include "compiler/runner/emulator.h"

#include <unistd.h>

#include <cstdlib>
#include <string>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "compiler/target/subtarget.h"

namespace kiln {
namespace {

bool IsOnPath(std::string_view program) {
  const char* path = std::getenv("PATH");
  for (const std::string_view folder :
       absl::StrSplit(path == nullptr ? "" : path, ':', absl::SkipEmpty())) {
    if (access(absl::StrCat(folder, "/", program).c_str(), X_OK) == 0) {
      return true;
    }
  }
  return false;
}

}  // namespace

absl::StatusOr<Emulator> FindEmulator(const Target& target) {
  const auto choose = ArchitectureOf(target).emulator;
  if (choose == nullptr ||
      (target.hosted && !absl::StrContains(target.triple, "linux"))) {
    return absl::FailedPreconditionError(
        absl::StrCat("this machine cannot run code for ", target.triple,
                     "\n  note: use a target for Linux or a microcontroller, "
                     "or kiln compile"));
  }
  Emulator emulator = choose(CpuOf(target));
  const std::string& program = emulator.command.front();
  if (IsOnPath(program)) return emulator;
  return absl::UnavailableError(
      absl::StrCat("running code for ", target.triple, " needs ", program,
                   " on PATH\n  note: on Debian or Ubuntu, apt-get install ",
                   emulator.board ? "qemu-system-arm" : "qemu-user"));
}

}  // namespace kiln
