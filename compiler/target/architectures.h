#ifndef KILN_COMPILER_TARGET_ARCHITECTURES_H_
#define KILN_COMPILER_TARGET_ARCHITECTURES_H_

// The table of the architectures that Kiln compiles for: all that LLVM, the
// runtime and QEMU must be told about each.

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "compiler/target/target.h"

namespace kiln {

struct Cpu {
  std::set<std::string, std::less<>> features;  // as LLVM spells them

  bool Has(std::string_view feature) const {
    return features.contains(feature);
  }
};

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

struct Architecture {
  std::vector<std::string_view> names;  // of LLVM's Triple::ArchType
  Target::Family family;
  int pointer_bytes;
  void (*initialize_back_end)();
  std::string_view baseline_cpu;
  // Those that the CPU's name and the triple do not imply, if there are any.
  std::vector<std::string> (*default_features)(const Target&) = nullptr;
  // Sets the facts that passes and kernels read, or refuses the CPU.
  absl::Status (*describe)(const Cpu&, Target&);
  // As runtime/build_bitcode.sh names them. The later one wins.
  std::vector<std::string_view> runtime_flavours;

  // The rest is only for code that runs under QEMU.

  // Picks the least CPU that will do, so that an instruction which the target
  // lacks is likely to fault.
  Emulator (*emulator)(const Cpu&) = nullptr;
  // Assembly that defines _start and kiln_harness_trap for runtime/harness.c.
  std::string linux_code;
  // The numbers of read, write, exit, mmap, mprotect and munmap.
  std::string_view linux_calls;
};

absl::Span<const Architecture> Architectures();
const Architecture& ArchitectureOf(const Target& target);

// Refuses an option's `value` unless it is empty or one of the choices.
absl::Status CheckChoice(std::string_view what, const std::string& value,
                         absl::Span<const std::string_view> choices);

// The error for a CPU that is not enough.
absl::Status Lacks(const Target& target, std::string_view what);

}  // namespace kiln

#endif  // KILN_COMPILER_TARGET_ARCHITECTURES_H_
