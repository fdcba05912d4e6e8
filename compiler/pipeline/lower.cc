#include "compiler/pipeline/lower.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "compiler/driver/abi.h"
#include "compiler/driver/driver.h"
#include "compiler/driver/program.h"
#include "compiler/passes/pipeline.h"
#include "compiler/pipeline/compile.h"
#include "compiler/pipeline/state.h"
#include "compiler/plan/liveness.h"
#include "compiler/plan/plan.h"
#include "compiler/plan/typical_sizes.h"
#include "compiler/support/status.h"
#include "compiler/target/resolve.h"

namespace kiln {
namespace {

std::vector<Variant> VariantsFor(const Target& target,
                                 const CompileOptions& options) {
  std::vector<Variant> variants = {{target}};
  if (target.family == Target::Family::kWasm && options.relaxed_simd) {
    variants.push_back({WithRelaxedSimd(target)});
  }
  return variants;
}

// Passes may learn more about a result's shape than the importer knew.
void RefreshOutputShapes(Graph& graph) {
  auto result = graph.body.results.begin();
  for (Port& port : graph.outputs) {
    for (PortTensor& tensor : port.tensors) {
      if (tensor.dtype == result->dtype()) tensor.shape = result->shape();
      ++result;
    }
  }
}

void Count(const Driver& driver, const TypicalSizes& typical,
           Statistics& statistics) {
  for (const Dim size : driver.scratch_sizes) {
    statistics.scratch_bytes =
        std::max(statistics.scratch_bytes, typical(size));
  }
  for (const Dim operations : driver.operations) {
    statistics.operations += typical(operations);
  }
  statistics.kernel_calls = static_cast<int64_t>(driver.operations.size());
  statistics.distinct_kernels = driver.distinct_kernels;
}

absl::Status CheckAddressSpace(const Weights& weights, const Plan& plan,
                               const Target& target) {
  const int64_t activations =
      std::max<int64_t>(plan.activation_bytes.lower(), 0);
  const int64_t limit = MaxBytes(target);
  if (activations <= limit && weights.size() + activations <= 2 * limit) {
    return absl::OkStatus();
  }
  const auto megabytes = [](int64_t bytes) {
    return (bytes + (1 << 19)) >> 20;
  };
  return absl::ResourceExhaustedError(absl::StrFormat(
      "the model is too large for %s: its weights take %d MiB and its "
      "activations %d MiB, but there are %d MiB in all and at most %d MiB for "
      "activations",
      target.triple, megabytes(weights.size()), megabytes(activations),
      megabytes(2 * limit), megabytes(limit)));
}

}  // namespace

absl::StatusOr<Lowered> Lower(Graph graph, const Target& target,
                              const CompileOptions& options) {
  Lowered lowered;
  Bundle& bundle = lowered.bundle;
  Statistics& statistics = bundle.statistics;
  PlanOptions plan_options{.max_bytes = MaxBytes(target)};
  KILN_ASSIGN_OR_RETURN(plan_options.state_inputs,
                        PairState(graph, options.state));
  const TypicalSizes typical(graph);
  for (const Dim symbol : graph.symbols) {
    statistics.symbol_values.push_back(typical(symbol));
  }
  statistics.imported_peak_bytes = PeakLiveBytes(graph, typical);

  if (options.progress) options.progress("optimising");
  KILN_RETURN_IF_ERROR(Optimize(graph, target, options.passes));
  RefreshOutputShapes(graph);

  if (options.progress) options.progress("planning");
  KILN_ASSIGN_OR_RETURN(const Plan plan, MakePlan(graph, plan_options));
  statistics.activation_bytes = typical(plan.activation_bytes);
  Abi abi = MakeAbi(graph, options.name, target.pointer_bytes);
  for (size_t i = 0; i < abi.output_tensors.size(); ++i) {
    abi.output_tensors[i].state_input = plan_options.state_inputs[i];
  }

  if (options.progress) options.progress("generating kernels");
  bundle.variants = VariantsFor(target, options);
  for (const Variant& variant : bundle.variants) {
    Driver driver = GenerateDriver(plan, abi, variant.target,
                                   options.instrument, bundle.weights);
    if (lowered.modules.empty()) {
      Count(driver, typical, statistics);
      lowered.workspace_bytes = driver.overhead_bytes +
                                statistics.activation_bytes +
                                statistics.scratch_bytes;
      bundle.abi = std::move(driver.abi);
    }
    lowered.modules.push_back(std::move(driver.module));
  }
  KILN_RETURN_IF_ERROR(CheckAddressSpace(bundle.weights, plan, target));
  for (loops::Module& module : lowered.modules) {
    module.data.push_back({.name = kWeightsHeaderSymbol,
                           .bytes = bundle.weights.Header(),
                           .alignment = 8});
  }
  return lowered;
}

}  // namespace kiln
