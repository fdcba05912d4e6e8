// Stands for architectures.cc and subtarget.cc in the compiler as WebAssembly,
// where that is the only target, and so is also "native".

#include <string>
#include <string_view>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "compiler/support/status.h"
#include "compiler/target/subtarget.h"
#include "compiler/target/web_assembly.h"

namespace kiln {

const Architecture& ArchitectureOf(const Target& /*target*/) {
  static const absl::NoDestructor<Architecture> kOnly(
      WasmArchitecture(nullptr));
  return *kOnly;
}

absl::StatusOr<Target> IdentifyTarget(const TargetOptions& options) {
  Target target = {.family = Target::Family::kWasm,
                   .triple = "wasm32-unknown-unknown",
                   .abi = options.abi,
                   .position_independent = false,
                   .code_model = options.code_model,
                   .pointer_bytes = 4,
                   .hosted = false};
  const Architecture& architecture = ArchitectureOf(target);
  target.cpu = architecture.baseline_cpu;
  KILN_RETURN_IF_ERROR(CheckChoice("CPU", options.cpu, {target.cpu}));
  std::vector<std::string> features = architecture.default_features(target);
  for (const std::string& feature : options.features) {
    KILN_RETURN_IF_ERROR(CheckChoice("feature", feature, {"+relaxed-simd"}));
    if (!feature.empty()) features.push_back(feature);
  }
  target.features = absl::StrJoin(features, ",");
  return target;
}

Cpu CpuOf(const Target& target) {
  Cpu cpu;
  for (const std::string_view feature : absl::StrSplit(target.features, ',')) {
    cpu.features.emplace(feature.substr(1));
  }
  return cpu;
}

}  // namespace kiln
