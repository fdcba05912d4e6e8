#ifndef KILN_COMPILER_PIPELINE_COMPILE_H_
#define KILN_COMPILER_PIPELINE_COMPILE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/driver/abi.h"
#include "compiler/graph/graph.h"
#include "compiler/passes/pipeline.h"
#include "compiler/plan/weights.h"
#include "compiler/target/target.h"

namespace kiln {

// An output that the caller may give the same buffer as an input. Both are
// names of ports that are plain tensors, or both have a `*` that stands for the
// same text.
struct StatePair {
  std::string input;
  std::string output;
  // The output is the input with more appended, and the axis that grows moves
  // to the front of both ports.
  bool is_cache = false;
};

struct CompileOptions {
  std::string name = "model";  // a legal C identifier
  PassOptions passes;
  std::vector<StatePair> state;
  // The sizes that input symbols will mostly have, by name.
  std::map<std::string, int64_t> expected;
  // Calls the hooks of kiln_options around each kernel, and fills Abi::sites.
  bool instrument = false;
  // With `instrument`: as KernelHooks::kSitesAndOperands. They are then dense.
  bool show_operands = false;
  // Orders nodes for the smallest workspace, as small targets always do.
  bool least_memory = false;
  // For WebAssembly: whether to add a variant for relaxed SIMD.
  bool relaxed_simd = true;
  // For x86: more CPUs to compile for. NAME_init picks the best that can run.
  std::vector<Target> more_cpus;
  // Told of each stage as it starts.
  std::function<void(std::string_view stage)> progress;
  // Given each form of each variant's code, such as "code.ll".
  std::function<void(std::string_view name, std::string_view contents)>
      dump_code;
};

// Sizes are those for `symbol_values`.
struct Statistics {
  std::vector<int64_t> symbol_values;  // an expected size for each input symbol
  // The peak of live bytes among the imported graph's intermediate values.
  int64_t imported_peak_bytes = 0;
  int64_t activation_bytes = 0;  // in the workspace
  int64_t scratch_bytes = 0;     // for each thread
  int64_t operations = 0;        // counting each loop body once
  int64_t kernel_calls = 0;
  int64_t distinct_kernels = 0;
  // What the CPUs after the best add to the weights file.
  int64_t other_levels_weight_bytes = 0;
};

// The memory that a run on one thread takes, but for its weights and any heap.
struct Footprint {
  struct Tensor {
    int64_t bytes = 0;
    std::string type;
    Origin origin;  // may be empty
  };
  // For each input symbol, its upper bound or else an expected size.
  std::vector<int64_t> symbol_values;
  int64_t input_bytes = 0;
  int64_t output_bytes = 0;  // less those that share an input's buffer
  int64_t workspace_bytes = 0;
  int64_t stack_bytes = 0;
  int64_t code_bytes = 0;
  std::vector<Tensor> peak;  // in the workspace when it is fullest
};

// The code for one instruction set.
struct Variant {
  Target target;
  std::string object;  // relocatable, or a module if the target uses the loader
  std::string module_for_threads;
};

struct Bundle {
  Abi abi;
  // One; or for WebAssembly SIMD128 and then relaxed SIMD, which is left out
  // where its code would be the same.
  std::vector<Variant> variants;
  Weights weights;
  Statistics statistics;
  Footprint footprint;
};

// Whether the target's bundles come with the JavaScript loader. Emscripten's
// are objects with a C header instead.
bool UsesLoader(const Target& target);

// Optimises an imported graph, plans its memory and generates its code.
absl::StatusOr<Bundle> Compile(Graph graph, const Target& target,
                               const CompileOptions& options);

}  // namespace kiln

#endif  // KILN_COMPILER_PIPELINE_COMPILE_H_
