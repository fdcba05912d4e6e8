#include "compiler/runner/peak.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/codegen/codegen.h"
#include "compiler/loops/builder.h"
#include "compiler/runner/executor.h"
#include "compiler/support/host.h"
#include "compiler/support/status.h"
#include "compiler/wasm/wasm.h"

namespace kiln {
namespace {

using loops::Reg;

constexpr char kFunction[] = "multiply_add";
// Enough independent sums to hide latency, and few enough for 16 registers.
constexpr int kSums = 12;
// The fastest of many short calls is one that nothing interrupted.
constexpr int64_t kSteps = 100'000;
constexpr int kCalls = 400;

// `f32 (f32)`. The argument and the result keep the work from being folded.
loops::Module MultiplyAddLoop(const Target& target) {
  loops::LoopBuilder b(kFunction, loops::Function::Role::kKernel,
                       target.pointer_bytes);
  const Reg half =
      b.Splat(b.AddParameter({DType::kF32}), target.Lanes(sizeof(float)));
  std::vector<loops::Variable> sums;
  Reg start = half;
  for (int i = 0; i < kSums; ++i) {
    start = b.Add(start, half);
    sums.push_back(b.NewVariable(start));
  }
  b.For(b.Index(0), b.Index(kSteps), 1, [&](Reg) {
    for (const loops::Variable sum : sums) {
      b.Set(sum, b.Apply(Op::kMulAdd, {b.Get(sum), half, half}));
    }
  });
  Reg total = half;
  for (const loops::Variable sum : sums) total = b.Add(total, b.Get(sum));
  b.Return(b.ReduceLanes(Combiner::kSum, total));
  loops::Module module;
  module.functions.emplace_back(b.Finish()).exported = true;
  return module;
}

absl::StatusOr<double> FastestNativeCall(std::string_view object) {
  using Clock = std::chrono::steady_clock;
  KILN_ASSIGN_OR_RETURN(const auto loaded, LoadedObject::Load(object));
  auto* function = reinterpret_cast<float (*)(float)>(loaded->Find(kFunction));
  double fastest = std::numeric_limits<double>::infinity();
  for (int i = 0; i < kCalls; ++i) {
    const Clock::time_point start = Clock::now();
    function(0.5F);
    fastest = std::min(
        fastest, std::chrono::duration<double>(Clock::now() - start).count());
  }
  return fastest;
}

absl::StatusOr<double> FastestCall(const Target& target) {
  const loops::Module module = MultiplyAddLoop(target);
  if (!kHostIsWasm && target.family != Target::Family::kWasm) {
    KILN_ASSIGN_OR_RETURN(const ObjectCode code, GenerateCode(module, target));
    return FastestNativeCall(code.object);
  }
  KILN_ASSIGN_OR_RETURN(const wasm::Object object,
                        wasm::Generate(module, target));
  KILN_ASSIGN_OR_RETURN(const std::string file,
                        wasm::Link(object, {.exports = {kFunction}}));
  return FastestWasmCall(file, kFunction, 0.5, kCalls);
}

}  // namespace

absl::StatusOr<double> MeasurePeak(const Target& target) {
  KILN_ASSIGN_OR_RETURN(const double seconds, FastestCall(target));
  return 2.0 * kSteps * kSums * target.Lanes(sizeof(float)) / seconds;
}

}  // namespace kiln
