#include "compiler/target/web_assembly.h"

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace kiln {
namespace {

// What every engine with SIMD128 has.
std::vector<std::string> WasmFeatures(const Target& /*target*/) {
  return {"+simd128",  "+bulk-memory",         "+bulk-memory-opt",
          "+sign-ext", "+nontrapping-fptoint", "+mutable-globals"};
}

absl::Status DescribeWasm(const Cpu& cpu, Target& target) {
  for (const std::string& feature : WasmFeatures(target)) {
    if (cpu.Has(feature.substr(1))) continue;
    return Lacks(target,
                 feature.substr(1) + ", which Kiln needs in WebAssembly");
  }
  target.vector_bytes = target.vector_registers = 16;
  target.tile_rows = 4;
  target.tile_vectors = 2;
  target.has_engine = target.downloads_weights = true;
  target.has_any_shuffle = false;
  target.instructions = {&kDotI16, &kPairsI8U4};
  if (cpu.Has("relaxed-simd")) DescribeRelaxedSimd(target);
  return CheckChoice("ABI", target.abi, {});
}

}  // namespace

Architecture WasmArchitecture(void (*initialize_back_end)()) {
  return {.names = {"wasm32"},
          .family = Target::Family::kWasm,
          .pointer_bytes = 4,
          .initialize_back_end = initialize_back_end,
          .baseline_cpu = "mvp",
          .default_features = WasmFeatures,
          .describe = DescribeWasm,
          .runtime_flavours = {"portable32"}};
}

void DescribeRelaxedSimd(Target& target) {
  target.has_fma = true;
  if (target.Has(kRelaxedDot)) return;
  target.instructions.push_back(&kRelaxedDot);
  target.instructions.push_back(&kRelaxedPairs);
}

}  // namespace kiln
