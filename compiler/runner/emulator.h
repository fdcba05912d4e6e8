#ifndef KILN_COMPILER_RUNNER_EMULATOR_H_
#define KILN_COMPILER_RUNNER_EMULATOR_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/target/target.h"

namespace kiln {

// Where a Cortex-M board has its memory.
struct Board {
  static constexpr uint32_t kRamBytes = 16 << 20;

  uint32_t code;  // it starts from the vectors there
  uint32_t ram;
  bool code_in_ram = false;  // all but the vectors, for lack of room
};

// How QEMU runs a program for some target.
struct Emulator {
  std::vector<std::string> command;  // the program's file comes next
  std::optional<Board> board;        // without one, it is a Linux program
};

// Fails if QEMU cannot run code for the target, or is not installed.
absl::StatusOr<Emulator> FindEmulator(const Target& target);

}  // namespace kiln

#endif  // KILN_COMPILER_RUNNER_EMULATOR_H_
