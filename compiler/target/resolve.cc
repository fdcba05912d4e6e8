#include "compiler/target/resolve.h"

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/support/status.h"
#include "compiler/target/architectures.h"
#include "compiler/target/subtarget.h"
#include "compiler/target/web_assembly.h"

namespace kiln {
namespace {

struct Core {
  std::string_view cpu_prefix;
  int64_t l1_kib;
  int64_t l2_kib;  // that one core can count on
  int unit_bytes = 64;
  bool pairs = false;  // has adders beside its multipliers
};

// The first match counts. Other CPUs keep Target's defaults.
constexpr auto kCores = std::to_array<Core>({
    {"znver5", 48, 1024, 64, true}, {"znver4", 32, 1024, 32, true},
    {"znver3", 32, 512, 32, true},  {"x86-64-v4", 32, 1024},
    {"skylake-avx512", 32, 1024},   {"cascadelake", 32, 1024},
    {"cooperlake", 32, 1024},       {"icelake-server", 48, 1280},
    {"tigerlake", 48, 1280, 32},    {"icelake-client", 48, 512, 32},
    {"rocketlake", 48, 512, 32},    {"alderlake", 48, 1280},
    {"raptorlake", 48, 2048},       {"meteorlake", 48, 2048},
    {"arrowlake", 48, 2048},        {"sapphirerapids", 48, 2048},
    {"emeraldrapids", 48, 2048},    {"graniterapids", 48, 2048},
    {"sandybridge", 32, 256},       {"ivybridge", 32, 256},
    {"haswell", 32, 256},           {"broadwell", 32, 256},
    {"skylake", 32, 256},           {"apple-", 128, 2048},
    {"neoverse-", 64, 1024},        {"cortex-x", 64, 1024},
    {"cortex-a5", 32, 256},         {"cortex-m", 16, 64},
});

}  // namespace

absl::Status Lacks(const Target& target, std::string_view what) {
  return absl::FailedPreconditionError(absl::StrCat(
      "the CPU \"", target.cpu, "\", with these features, lacks ", what));
}

absl::Status CheckChoice(std::string_view what, const std::string& value,
                         absl::Span<const std::string_view> choices) {
  if (value.empty() || absl::c_linear_search(choices, value))
    return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "this target has no ", what, " \"", value, "\"",
      choices.empty() ? "" : "; it has ", absl::StrJoin(choices, ", ")));
}

absl::StatusOr<Target> ResolveTarget(const TargetOptions& options) {
  KILN_ASSIGN_OR_RETURN(Target target, IdentifyTarget(options));
  KILN_RETURN_IF_ERROR(CheckChoice("code model", target.code_model,
                                   {"small", "medium", "large"}));
  KILN_RETURN_IF_ERROR(ArchitectureOf(target).describe(CpuOf(target), target));
  target.optimize_size = options.optimize_size;
  target.microcontroller =
      !target.hosted && !target.has_prefetch && !target.has_engine;
  for (const Core& core : kCores) {
    if (target.cpu.starts_with(core.cpu_prefix)) {
      target.l1_bytes = core.l1_kib << 10;
      target.l2_bytes = core.l2_kib << 10;
      target.unit_bytes = core.unit_bytes;
      if (core.pairs && target.has_fma) {
        target.instructions.push_back(
            target.vector_bytes == 64 ? &kPairedThirds : &kPairedQuarters);
      }
      break;
    }
  }
  return target;
}

Target WithRelaxedSimd(Target target) {
  target.features += ",+relaxed-simd";
  DescribeRelaxedSimd(target);
  return target;
}

bool HasFeature(const Target& target, std::string_view feature) {
  // Callers ask about many features of one target, and LLVM is slow to answer.
  thread_local std::map<std::string, Cpu> known;
  const std::string key =
      absl::StrCat(target.triple, " ", target.cpu, " ", target.features);
  auto found = known.find(key);
  if (found == known.end()) found = known.emplace(key, CpuOf(target)).first;
  return found->second.Has(feature);
}

}  // namespace kiln
