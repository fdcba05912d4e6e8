#ifndef KILN_COMPILER_TARGET_TARGET_H_
#define KILN_COMPILER_TARGET_TARGET_H_

#include <algorithm>
#include <cstdint>
#include <string>

namespace kiln {

// The facts about a machine that passes and kernel generators decide by.
struct Target {
  // The widest integer dot product, which adds into i32 lanes.
  enum class IntegerDot : uint8_t {
    kNone,
    kI16Pairs,   // i16 x i16, two per lane
    kI8Quads,    // i8 x i8, four per lane
    kU8I8Quads,  // u8 x i8, four per lane
  };
  // A faster product of bytes than kI16Pairs, which is exact only if no weight
  // is beyond 64 either way.
  enum class SmallDot : uint8_t {
    kNone,
    kUnsigned,    // u8 x i8
    kEitherSign,  // u8 x i8 or i8 x i8, as the WebAssembly engine pleases
  };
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
  IntegerDot integer_dot = IntegerDot::kNone;
  SmallDot small_dot = SmallDot::kNone;

  // The register tile of an f32 matrix product: rows by vectors.
  int tile_rows = 2;
  int tile_vectors = 2;
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
  int unit_bytes = 64;  // wider vectors take several turns of a float unit

  // How many elements of a size fill a vector; 1 without SIMD.
  int Lanes(int element_bytes) const {
    return vector_bytes > element_bytes ? vector_bytes / element_bytes : 1;
  }
  // How many f32 a unit works on in a cycle.
  int UnitLanes() const { return std::min(Lanes(4), unit_bytes / 4); }
};

}  // namespace kiln

#endif  // KILN_COMPILER_TARGET_TARGET_H_
