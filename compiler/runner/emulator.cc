#include "compiler/runner/emulator.h"

#include <unistd.h>

#include <cstdlib>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "compiler/support/check.h"
#include "compiler/target/resolve.h"

namespace kiln {
namespace {

using Family = Target::Family;

Emulator OnBoard(std::string_view machine, const Board& board) {
  // -icount makes time a count of instructions.
  const std::string command =
      absl::StrCat("qemu-system-arm -machine ", machine,
                   " -nodefaults -display none -icount shift=5,sleep=off"
                   " -semihosting-config enable=on,target=native -kernel");
  return {absl::StrSplit(command, ' '), board};
}

// Here and below, the least CPU that will do, so that an instruction which the
// target lacks is likely to fault.
Emulator ForCortexM(const Target& target) {
  const auto has = [&](std::string_view name) {
    return HasFeature(target, name);
  };
  if (has("v8.1m.main") || (has("8msecext") && has("fp64"))) {
    return OnBoard("mps3-an547", {0, 0x60000000, /*code_in_ram=*/true});
  }
  if (has("8msecext") || has("acquire-release")) {
    return OnBoard("mps2-an505", {0x10000000, 0x80000000});
  }
  if (has("fp-armv8d16sp") || has("fp64")) {
    return OnBoard("mps2-an500", {0, 0x60000000});
  }
  if (has("dsp") || has("vfp2sp")) {
    return OnBoard("mps2-an386", {0, 0x21000000});
  }
  if (has("v7")) return OnBoard("mps2-an385", {0, 0x21000000});
  return OnBoard(
      absl::StrCat("microbit -global nrf51-soc.flash-size=", 4 << 20,
                   " -global nrf51-soc.sram-size=", Board::kRamBytes),
      {0, 0x20000000});
}

Emulator Choose(const Target& target) {
  const auto has = [&](std::string_view name) {
    return HasFeature(target, name);
  };
  const auto on_linux = [](std::string_view architecture, std::string cpu) {
    return Emulator{
        {absl::StrCat("qemu-", architecture), "-cpu", std::move(cpu)}};
  };
  const int bits = 8 * target.pointer_bytes;
  switch (target.family) {
    case Family::kX86:
      return on_linux("i386", "max");
    case Family::kAArch64:
      return on_linux("aarch64",
                      has("v8.1a") || has("dotprod") || has("fullfp16")
                          ? "max"
                          : "cortex-a53");
    case Family::kArm:
      if (has("mclass")) return ForCortexM(target);
      if (has("v8") || has("dotprod")) return on_linux("arm", "max");
      return on_linux(
          "arm", has("hwdiv") || has("vfp4d16sp") ? "cortex-a15" : "cortex-a9");
    case Family::kRiscV:
      return on_linux(
          absl::StrCat("riscv", bits),
          absl::StrCat("rv", bits, has("v") ? ",v=true,vext_spec=v1.0" : "",
                       has("zfhmin") ? ",Zfh=true" : ""));
    case Family::kWasm:
      break;
  }
  KILN_BUG("WebAssembly needs no emulator");
}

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
  if (target.family == Family::kWasm ||
      (target.family == Family::kX86 && target.pointer_bytes == 8) ||
      (target.hosted && !absl::StrContains(target.triple, "linux"))) {
    return absl::FailedPreconditionError(
        absl::StrCat("this machine cannot run code for ", target.triple,
                     "\n  note: use a target for Linux or a microcontroller, "
                     "or kiln compile"));
  }
  Emulator emulator = Choose(target);
  const std::string& program = emulator.command.front();
  if (IsOnPath(program)) return emulator;
  return absl::UnavailableError(
      absl::StrCat("running code for ", target.triple, " needs ", program,
                   " on PATH\n  note: on Debian or Ubuntu, apt-get install ",
                   emulator.board ? "qemu-system-arm" : "qemu-user"));
}

}  // namespace kiln
