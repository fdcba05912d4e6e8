#include "compiler/target/resolve.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/types/span.h"
#include "compiler/support/status.h"
#include "compiler/target/subtarget.h"

namespace kiln {
namespace {

using Family = Target::Family;
using IntegerDot = Target::IntegerDot;

class Cpu {
 public:
  explicit Cpu(const Target& target) : features_(Features(target)) {}

  bool Has(std::string_view feature) const {
    const auto found = features_.find(feature);
    return found != features_.end() && found->second;
  }

 private:
  FeatureSet features_;
};

struct Registers {
  int vector_bytes;
  int count;
  int tile_rows;
  int tile_vectors;
};

constexpr Registers kAvx512 = {64, 32, 6, 4};
constexpr Registers kAvx = {32, 16, 6, 2};
constexpr Registers kNeon = {16, 32, 6, 4};
constexpr Registers kSixteenVectors = {16, 16, 4,
                                       2};          // SSE, ARMv7, WebAssembly
constexpr Registers kEightVectors = {16, 8, 2, 2};  // Helium, 32-bit x86
constexpr Registers kScalarFpu = {0, 32, 4, 4};
constexpr Registers kSoftFloat = {0, 8, 2, 2};

struct Caches {
  std::string_view cpu_prefix;
  int64_t l1_kib;
  int64_t l2_kib;  // that one core can count on
};

// The first match counts. Other CPUs keep Target's defaults.
constexpr auto kCaches = std::to_array<Caches>({
    {"znver5", 48, 1024},         {"znver4", 32, 1024},
    {"x86-64-v4", 32, 1024},      {"skylake-avx512", 32, 1024},
    {"cascadelake", 32, 1024},    {"cooperlake", 32, 1024},
    {"icelake-server", 48, 1280}, {"tigerlake", 48, 1280},
    {"alderlake", 48, 1280},      {"raptorlake", 48, 2048},
    {"meteorlake", 48, 2048},     {"arrowlake", 48, 2048},
    {"sapphirerapids", 48, 2048}, {"emeraldrapids", 48, 2048},
    {"graniterapids", 48, 2048},  {"sandybridge", 32, 256},
    {"ivybridge", 32, 256},       {"haswell", 32, 256},
    {"broadwell", 32, 256},       {"skylake", 32, 256},
    {"apple-", 128, 2048},        {"neoverse-", 64, 1024},
    {"cortex-x", 64, 1024},       {"cortex-a5", 32, 256},
    {"cortex-m", 16, 64},
});

void SetRegisters(const Registers& registers, Target& target) {
  target.vector_bytes = registers.vector_bytes;
  target.vector_registers = registers.count;
  target.tile_rows = registers.tile_rows;
  target.tile_vectors = registers.tile_vectors;
}

absl::Status CheckChoice(std::string_view what, const std::string& value,
                         absl::Span<const std::string_view> choices) {
  if (value.empty() || absl::c_linear_search(choices, value))
    return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "this target has no ", what, " \"", value, "\"",
      choices.empty() ? "" : "; it has ", absl::StrJoin(choices, ", ")));
}

absl::Status Lacks(const Target& target, std::string_view what) {
  return absl::FailedPreconditionError(absl::StrCat(
      "the CPU \"", target.cpu, "\", with these features, lacks ", what));
}

absl::Status DescribeX86(const Cpu& cpu, Target& target) {
  // The x87's excess precision would change results.
  if (!cpu.Has("sse2") || cpu.Has("soft-float"))
    return Lacks(target, "SSE2, which Kiln needs on x86");
  if (target.pointer_bytes == 8 && !cpu.Has("64bit"))
    return Lacks(target, "64-bit mode; use the target i386");
  const bool avx512 =
      cpu.Has("avx512bw") && cpu.Has("avx512dq") && cpu.Has("avx512vl");
  if (target.pointer_bytes == 4) {
    SetRegisters(kEightVectors, target);
  } else if (avx512) {
    SetRegisters(kAvx512, target);
    target.features += target.features.empty() ? "+evex512" : ",+evex512";
  } else {
    SetRegisters(cpu.Has("avx2") ? kAvx : kSixteenVectors, target);
  }
  target.has_fma = cpu.Has("fma");
  target.has_masked_memory = cpu.Has("avx2");
  target.has_f16_conversion = cpu.Has("f16c");
  target.has_prefetch = true;
  target.integer_dot = cpu.Has(avx512 ? "avx512vnni" : "avxvnni")
                           ? IntegerDot::kU8I8Quads
                           : IntegerDot::kI16Pairs;
  return CheckChoice("ABI", target.abi, {});
}

absl::Status DescribeAArch64(const Cpu& cpu, Target& target) {
  if (!cpu.Has("neon"))
    return Lacks(target, "NEON, which Kiln needs on AArch64");
  SetRegisters(kNeon, target);
  target.has_fma = target.has_f16_conversion = target.has_prefetch = true;
  if (cpu.Has("dotprod")) target.integer_dot = IntegerDot::kI8Quads;
  return CheckChoice("ABI", target.abi, {"aapcs", "darwinpcs"});
}

absl::Status DescribeArm(const Cpu& cpu, Target& target) {
  const bool fpu = cpu.Has("vfp2sp") && !cpu.Has("soft-float");
  if (target.hard_float_abi && !fpu)
    return Lacks(target, "an FPU, which the hard float ABI needs");
  if (fpu && cpu.Has("neon")) {
    SetRegisters(kSixteenVectors, target);
    target.has_prefetch = true;
    if (cpu.Has("dotprod")) target.integer_dot = IntegerDot::kI8Quads;
  } else if (fpu && cpu.Has("mve.fp")) {
    SetRegisters(kEightVectors, target);
    target.has_masked_memory = true;
  } else {
    SetRegisters(fpu ? kScalarFpu : kSoftFloat, target);
    if (cpu.Has("dsp") && cpu.Has("v6"))
      target.integer_dot = IntegerDot::kI16Pairs;
  }
  target.has_fma = fpu && cpu.Has("vfp4d16sp");
  target.has_f16_conversion = fpu && cpu.Has("fp16");
  return CheckChoice("ABI", target.abi, {"aapcs", "aapcs-linux"});
}

absl::Status DescribeRiscV(const Cpu& cpu, Target& target) {
  const bool wide = target.pointer_bytes == 8;
  if (!cpu.Has(wide ? "64bit" : "32bit") || cpu.Has(wide ? "32bit" : "64bit")) {
    return Lacks(target, wide ? "64-bit mode; use the target riscv32"
                              : "32-bit mode; use the target riscv64");
  }
  SetRegisters(cpu.Has("f") ? kScalarFpu : kSoftFloat, target);
  target.has_fma = cpu.Has("f");
  const std::string soft =
      absl::StrCat(wide ? "lp64" : "ilp32", cpu.Has("e") ? "e" : "");
  const std::string single = cpu.Has("f") ? soft + "f" : soft;
  const std::string widest = cpu.Has("d") ? soft + "d" : single;
  if (target.abi.empty()) target.abi = target.hard_float_abi ? widest : soft;
  target.hard_float_abi = target.abi != soft;
  const std::array<std::string_view, 3> abis = {soft, single, widest};
  const size_t count = 1 + (cpu.Has("f") ? 1 : 0) + (cpu.Has("d") ? 1 : 0);
  return CheckChoice("ABI", target.abi, absl::MakeConstSpan(abis).first(count));
}

absl::Status DescribeWasm(const Cpu& cpu, Target& target) {
  if (!cpu.Has("simd128") || !cpu.Has("bulk-memory-opt")) {
    return Lacks(target,
                 "simd128 or bulk-memory-opt, which Kiln needs in WebAssembly");
  }
  SetRegisters(kSixteenVectors, target);
  target.has_fma = cpu.Has("relaxed-simd");
  target.integer_dot = IntegerDot::kI16Pairs;
  return CheckChoice("ABI", target.abi, {});
}

absl::Status Describe(Target& target) {
  const Cpu cpu(target);
  switch (target.family) {
    case Family::kX86:
      return DescribeX86(cpu, target);
    case Family::kAArch64:
      return DescribeAArch64(cpu, target);
    case Family::kArm:
      return DescribeArm(cpu, target);
    case Family::kRiscV:
      return DescribeRiscV(cpu, target);
    case Family::kWasm:
      break;
  }
  return DescribeWasm(cpu, target);
}

}  // namespace

absl::StatusOr<Target> ResolveTarget(const TargetOptions& options) {
  KILN_ASSIGN_OR_RETURN(Target target, IdentifyTarget(options));
  KILN_RETURN_IF_ERROR(CheckChoice("code model", target.code_model,
                                   {"small", "medium", "large"}));
  KILN_RETURN_IF_ERROR(Describe(target));
  target.optimize_size = options.optimize_size;
  for (const Caches& caches : kCaches) {
    if (target.cpu.starts_with(caches.cpu_prefix)) {
      target.l1_bytes = caches.l1_kib << 10;
      target.l2_bytes = caches.l2_kib << 10;
      break;
    }
  }
  return target;
}

Target WithRelaxedSimd(Target target) {
  target.features += ",+relaxed-simd";
  target.has_fma = true;
  return target;
}

bool HasFeature(const Target& target, std::string_view feature) {
  // Callers ask about many features of one target, and LLVM is slow to answer.
  thread_local std::map<std::string, Cpu> known;
  const std::string key =
      absl::StrCat(target.triple, " ", target.cpu, " ", target.features);
  return known.try_emplace(key, target).first->second.Has(feature);
}

}  // namespace kiln
