#ifndef KILN_COMPILER_RUNNER_EXECUTOR_H_
#define KILN_COMPILER_RUNNER_EXECUTOR_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"
#include "compiler/pipeline/compile.h"
#include "compiler/runner/arguments.h"

namespace kiln {

struct ExecutorOptions {
  int threads = 1;
  uint64_t seed = 0;
  // Repeats each run with other guards around its buffers, and fails unless the
  // results are the same.
  bool check_memory = false;
};

// Runs go on until both minimums are met, or there have been `max_runs`.
struct Repetition {
  int64_t min_runs = 1;
  int64_t max_runs = 1;
  double min_seconds = 0;
};

// One call of a kernel of an instrumented bundle.
struct KernelEvent {
  int64_t site = 0;  // in Abi::sites
  double start = 0;  // seconds since its run began
  double seconds = 0;
  double operations = 0;
};

struct TimedRun {
  double seconds = 0;
  std::vector<KernelEvent> kernels;
};

// What a run took on an emulated Cortex-M.
struct RunCost {
  int64_t instructions = 0;
  int64_t stack_bytes = 0;
};

// A model that is ready to run.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual absl::StatusOr<std::vector<PortValue>> Run(
      const Arguments& arguments) = 0;
  virtual absl::StatusOr<std::vector<TimedRun>> Time(
      const Arguments& arguments, const Repetition& repetition) = 0;
  virtual std::optional<RunCost> LastCost() const { return std::nullopt; }
};

// In this process, with each buffer against a guard page.
absl::StatusOr<std::unique_ptr<Executor>> LoadNative(
    const Bundle& bundle, const ExecutorOptions& options);

// Under QEMU, on one thread. It cannot be timed.
absl::StatusOr<std::unique_ptr<Executor>> LoadEmulated(
    const Bundle& bundle, const ExecutorOptions& options);

// Through the bundle's own loader, in a Node process that all models share.
absl::StatusOr<std::unique_ptr<Executor>> LoadWasm(
    const Bundle& bundle, const ExecutorOptions& options);
absl::StatusOr<bool> NodeHasRelaxedSimd();
// The seconds that the fastest of several calls of an export takes there.
absl::StatusOr<double> FastestWasmCall(std::string_view wasm,
                                       std::string_view function,
                                       double argument, int calls);

// Without compiling. It cannot be timed.
std::unique_ptr<Executor> LoadInterpreter(Graph graph,
                                          const ExecutorOptions& options);

}  // namespace kiln

#endif  // KILN_COMPILER_RUNNER_EXECUTOR_H_
