#include "compiler/pipeline/state.h"

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "compiler/graph/graph.h"
#include "compiler/plan/plan.h"
#include "compiler/support/status.h"

namespace kiln {
namespace {

// The index of a plain tensor among all of the ports' tensors.
absl::StatusOr<int> FindTensor(absl::Span<const Port> ports,
                               std::string_view direction,
                               std::string_view name) {
  int index = 0;
  for (const Port& port : ports) {
    if (port.name == name && port.kind == Port::Kind::kTensor &&
        !port.optional) {
      return index;
    }
    index += static_cast<int>(port.tensors.size());
  }
  return absl::FailedPreconditionError(
      absl::StrCat("the model has no ", direction, " tensor \"", name,
                   "\" to keep as state"));
}

}  // namespace

absl::StatusOr<std::vector<std::optional<int>>> PairState(
    Graph& graph, absl::Span<const StatePair> pairs) {
  std::vector<std::optional<int>> inputs(graph.body.results.size());
  for (const StatePair& pair : pairs) {
    KILN_ASSIGN_OR_RETURN(const int input,
                          FindTensor(graph.inputs, "input", pair.input));
    KILN_ASSIGN_OR_RETURN(const int output,
                          FindTensor(graph.outputs, "output", pair.output));
    const Value& before = graph.body.arguments[input];
    const Value& after = graph.body.results[output];
    const auto refuse = [&](std::string_view why) {
      return absl::FailedPreconditionError(
          absl::StrCat("output \"", pair.output, "\" (", after.TypeString(),
                       ") cannot share a buffer with input \"", pair.input,
                       "\" (", before.TypeString(), "): ", why));
    };
    if (inputs[output] || absl::c_linear_search(inputs, input)) {
      return refuse("one of them is paired already");
    }
    if (before.dtype() != after.dtype()) return refuse("their types differ");
    if (IsAllocatedByRun(after)) return refuse("its size depends on data");
    inputs[output] = input;
  }
  return inputs;
}

}  // namespace kiln
