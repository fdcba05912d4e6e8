#ifndef KILN_COMPILER_TARGET_TARGET_H_
#define KILN_COMPILER_TARGET_TARGET_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "compiler/target/instructions.h"

namespace kiln {

// The facts about a machine that passes and kernel generators decide by.
struct Target {
  // For code generation and file formats. Passes and kernels read the facts.
  enum class Family : uint8_t { kX86, kArm, kAArch64, kRiscV, kWasm };

  Family family = Family::kX86;
  // As LLVM spells them.
  std::string triple;
  std::string cpu;
  std::string features;
  std::string abi;
  bool hard_float_abi = true;
  bool position_independent = true;
  std::string code_model = "small";

  int pointer_bytes = 8;
  bool hosted = true;  // has an operating system, and so malloc
  bool optimize_size = false;

  int vector_bytes = 0;       // 0 without SIMD
  int vector_registers = 16;  // that generated code can count on
  bool has_fma = false;
  bool has_masked_memory = false;  // partial loads and stores are fast
  bool has_f16_conversion = false;
  bool has_prefetch = false;
  bool has_byte_lookup = false;  // of a whole vector, in a table of 256 bytes
  bool has_any_shuffle = true;   // and not only a few fast patterns
  // Bare metal on a core too simple to prefetch, such as a Cortex-M.
  bool microcontroller = false;
  // An engine compiles the code again. It moves a block's loads to its top,
  // makes no pointers that advance with a loop, and takes a second register for
  // each sum.
  bool has_engine = false;
  bool downloads_weights = false;  // so their size costs more than time
  // Besides kMultiplyAdd.
  std::vector<const ProductInstruction*> instructions;

  // The register tile of an f32 matrix product: rows by vectors.
  int tile_rows = 2;
  int tile_vectors = 2;
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
  int unit_bytes = 64;  // wider vectors take several turns of a float unit

  bool Has(const ProductInstruction& instruction) const {
    return &instruction == &kMultiplyAdd ||
           std::ranges::count(instructions, &instruction) > 0;
  }
  // Whether memory matters more than the last bit of speed.
  bool SavesMemory() const { return optimize_size || microcontroller; }
  // How many elements of a size fill a vector; 1 without SIMD.
  int Lanes(int element_bytes) const {
    return vector_bytes > element_bytes ? vector_bytes / element_bytes : 1;
  }
  // How many f32 a unit works on in a cycle.
  int UnitLanes() const { return std::min(Lanes(4), unit_bytes / 4); }
};

}  // namespace kiln

#endif  // KILN_COMPILER_TARGET_TARGET_H_
