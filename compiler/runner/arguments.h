#ifndef KILN_COMPILER_RUNNER_ARGUMENTS_H_
#define KILN_COMPILER_RUNNER_ARGUMENTS_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/graph/dim.h"
#include "compiler/graph/graph.h"
#include "compiler/graph/tensor.h"

namespace kiln {

// A tensor for each of a Port's. A 2- or 4-bit element takes a byte here.
using PortValue = std::vector<Tensor>;

// What a model takes and gives.
struct Signature {
  std::vector<Dim> symbols;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

// Inputs that fit a signature.
struct Arguments {
  std::vector<int64_t> symbols;
  std::vector<PortValue> inputs;
};

bool IsAbsent(const Port& port, const PortValue& value);

// Checks the inputs' types and shapes, and takes the symbols' values from them.
absl::StatusOr<Arguments> BindInputs(const Signature& signature,
                                     std::vector<PortValue> inputs);

// Inputs to time a model with: fixed noise for floats, and ones for integers,
// which suits masks and indices. Optionals are absent.
absl::StatusOr<Arguments> MakeUpInputs(const Signature& signature,
                                       absl::Span<const int64_t> symbols);

// Deals tensors out to the ports that they belong to, in order.
std::vector<PortValue> GroupByPort(absl::Span<const Port> ports,
                                   absl::Span<const Tensor> tensors);

}  // namespace kiln

#endif  // KILN_COMPILER_RUNNER_ARGUMENTS_H_
