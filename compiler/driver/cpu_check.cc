#include "compiler/driver/cpu_check.h"

#include <array>
#include <cstdint>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/driver/program.h"
#include "compiler/loops/builder.h"
#include "compiler/target/resolve.h"
#include "compiler/target/target.h"
#include "runtime/kiln.h"

namespace kiln {
namespace {

using loops::Reg;

enum Register : uint8_t { kEax, kEbx, kEcx, kEdx };

struct CpuidBit {
  std::string_view feature;
  uint32_t leaf;
  uint32_t subleaf;
  Register where;
  int bit;
};

constexpr uint32_t kExtended = 0x80000001;

// The extensions that LLVM may use for our code.
constexpr CpuidBit kBits[] = {
    {"sse3", 1, 0, kEcx, 0},
    {"ssse3", 1, 0, kEcx, 9},
    {"fma", 1, 0, kEcx, 12},
    {"sse4.1", 1, 0, kEcx, 19},
    {"sse4.2", 1, 0, kEcx, 20},
    {"movbe", 1, 0, kEcx, 22},
    {"popcnt", 1, 0, kEcx, 23},
    {"avx", 1, 0, kEcx, 27},  // the system has enabled xgetbv
    {"avx", 1, 0, kEcx, 28},
    {"f16c", 1, 0, kEcx, 29},
    {"bmi", 7, 0, kEbx, 3},
    {"avx2", 7, 0, kEbx, 5},
    {"bmi2", 7, 0, kEbx, 8},
    {"avx512f", 7, 0, kEbx, 16},
    {"avx512dq", 7, 0, kEbx, 17},
    {"avx512ifma", 7, 0, kEbx, 21},
    {"avx512cd", 7, 0, kEbx, 28},
    {"avx512bw", 7, 0, kEbx, 30},
    {"avx512vl", 7, 0, kEbx, 31},
    {"avx512vbmi", 7, 0, kEcx, 1},
    {"avx512vbmi2", 7, 0, kEcx, 6},
    {"gfni", 7, 0, kEcx, 8},
    {"avx512vnni", 7, 0, kEcx, 11},
    {"avx512bitalg", 7, 0, kEcx, 12},
    {"avx512vpopcntdq", 7, 0, kEcx, 14},
    {"avx512fp16", 7, 0, kEdx, 23},
    {"avxvnni", 7, 1, kEax, 4},
    {"avx512bf16", 7, 1, kEax, 5},
    {"avxifma", 7, 1, kEax, 23},
    {"avxvnniint8", 7, 1, kEdx, 4},
    {"avxneconvert", 7, 1, kEdx, 5},
    {"avxvnniint16", 7, 1, kEdx, 10},
    {"egpr", 7, 1, kEdx, 21},
    {"lzcnt", kExtended, 0, kEcx, 5},
    {"sse4a", kExtended, 0, kEcx, 6},
    {"xop", kExtended, 0, kEcx, 11},
    {"fma4", kExtended, 0, kEcx, 16},
    {"tbm", kExtended, 0, kEcx, 21},
};

// The register files that the operating system must save.
constexpr uint32_t kAvxState = 0x06;
constexpr uint32_t kAvx512State = 0xe6;

}  // namespace

std::vector<std::string_view> CheckedFeatures(const Target& target) {
  std::vector<std::string_view> features;
  if (target.family != Target::Family::kX86) return features;
  for (const CpuidBit& bit : kBits) {
    if (HasFeature(target, bit.feature)) features.push_back(bit.feature);
  }
  return features;
}

void EmitCpuCheck(loops::LoopBuilder& b, const Target& target) {
  if (target.family != Target::Family::kX86) return;
  std::map<std::pair<uint32_t, uint32_t>, std::array<uint32_t, 4>> masks;
  for (const CpuidBit& bit : kBits) {
    if (!HasFeature(target, bit.feature)) continue;
    masks[{bit.leaf, bit.subleaf}][bit.where] |= uint32_t{1} << bit.bit;
  }
  if (masks.empty()) return;

  const Reg registers = b.Stack(16, 4);
  const auto word = [&](uint32_t value) {
    return b.Int(kI32Type, static_cast<int32_t>(value));
  };
  const auto read = [&](int64_t where) {
    return b.Load(kI32Type, b.Offset(registers, 4 * where));
  };
  const auto refuse_if = [&](Reg condition) {
    b.If(condition, [&] { b.Return(word(KILN_UNSUPPORTED_CPU)); });
  };
  const auto require = [&](Reg bits, uint32_t mask) {
    refuse_if(
        b.Apply(Op::kNe, {b.Apply(Op::kAnd, {bits, word(mask)}), word(mask)}));
  };
  if (masks.contains({7, 0})) {
    b.Call("kiln_cpuid", {word(0), word(0), registers});
    refuse_if(b.Less(read(kEax), word(7)));
  }
  for (const auto& [query, mask] : masks) {
    b.Call("kiln_cpuid", {word(query.first), word(query.second), registers});
    for (const Register where : {kEax, kEbx, kEcx, kEdx}) {
      if (mask[where] != 0) require(read(where), mask[where]);
    }
  }
  if (HasFeature(target, "avx")) {
    require(b.Call("kiln_xgetbv", {}, kI32Type),
            HasFeature(target, "avx512f") ? kAvx512State : kAvxState);
  }
}

}  // namespace kiln
