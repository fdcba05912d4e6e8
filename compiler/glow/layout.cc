#include "compiler/glow/layout.h"

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "compiler/glow/names.h"
#include "compiler/glow/types.h"
#include "compiler/graph/dim.h"
#include "compiler/graph/dtype.h"
#include "compiler/support/status.h"

namespace kiln::glow {
namespace {

absl::Status CheckFixed(absl::Span<const Port> ports) {
  for (const Port& port : ports) {
    if (port.kind != Port::Kind::kTensor || port.optional ||
        port.tensors[0].dtype == DType::kString ||
        !AsConstants(port.tensors[0].shape)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "\"", port.name,
          "\" is not a tensor of numbers with a fixed size, which is all that "
          "a Glow bundle can pass\n  note: `kiln compile` has no such limit"));
    }
  }
  return absl::OkStatus();
}

std::string Describe(const Port& port, const ElementType& type) {
  std::string text = absl::StrCat(
      "\"", port.name, "\": ", TypeText(type, port.tensors[0].shape));
  if (type.quantization) {
    // The type's nine decimals are too few for a small scale.
    absl::StrAppendFormat(&text, ", real = %.9g * (q - %d)",
                          type.quantization->scale, type.quantization->offset);
  }
  return text;
}

// Returns its offset.
int64_t Append(Layout& layout, const Port& port, const ElementType& type,
               std::string name) {
  const int64_t elements = Product(port.tensors[0].shape).constant();
  const int64_t offset = layout.mutable_bytes;
  layout.placeholders.push_back({std::move(name), Legalize(port.name),
                                 Describe(port, type), offset, elements});
  layout.mutable_bytes += AlignUp(elements * ByteSize(type.dtype));
  return offset;
}

}  // namespace

int64_t AlignUp(int64_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

absl::StatusOr<Layout> LayOutMutableArea(
    const Abi& abi, const ModelFacts& facts,
    absl::Span<const Conversion> conversions) {
  KILN_RETURN_IF_ERROR(CheckFixed(abi.inputs));
  KILN_RETURN_IF_ERROR(CheckFixed(abi.outputs));
  Layout layout;
  Namespace names(facts.node_names);
  const auto type_of = [&](bool is_input, size_t port) {
    for (const auto& [terminal, type] : conversions) {
      if (terminal.is_input == is_input && terminal.port == port) return type;
    }
    return ElementType{
        (is_input ? abi.inputs : abi.outputs)[port].tensors[0].dtype};
  };
  for (const AbiTensor& tensor : abi.input_tensors) {
    const Port& port = abi.inputs[tensor.port];
    std::string name = names.Take(port.name);
    const bool unused = absl::c_linear_search(facts.unused_inputs, port.name);
    layout.input_offsets.push_back(unused ? 0
                                          : Append(layout, port,
                                                   type_of(true, tensor.port),
                                                   std::move(name)));
  }
  for (const std::string& name : facts.initializer_names) names.Take(name);
  for (const std::string& name : facts.node_names) names.Take(name);
  for (const AbiTensor& tensor : abi.output_tensors) {
    const Port& port = abi.outputs[tensor.port];
    layout.output_offsets.push_back(
        tensor.state_input ? layout.input_offsets[*tensor.state_input]
                           : Append(layout, port, type_of(false, tensor.port),
                                    names.Take(port.name)));
  }
  return layout;
}

}  // namespace kiln::glow
