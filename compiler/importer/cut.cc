#include "compiler/importer/cut.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/support/suggest.h"

namespace kiln::importer {

absl::Status CutAtOutputs(OnnxGraph& graph,
                          const std::vector<std::string>& names) {
  std::vector<std::string> known;
  for (const Declaration& input : graph.inputs) known.push_back(input.name);
  for (const Initializer& initializer : graph.initializers) {
    known.push_back(initializer.name);
  }
  for (const OnnxNode& node : graph.nodes) {
    known.insert(known.end(), node.outputs.begin(), node.outputs.end());
  }
  graph.outputs.clear();
  for (const std::string& name : names) {
    if (name.empty() || std::ranges::count(known, name) == 0) {
      return absl::FailedPreconditionError(absl::StrCat(
          "the model has no value ", Quote(name), DidYouMean(name, known)));
    }
    graph.outputs.push_back({name, {}});
  }
  return absl::OkStatus();
}

void CutAtInput(OnnxGraph& graph, const Declaration& input) {
  const auto named = [&](const auto& x) { return x.name == input.name; };
  std::erase_if(graph.inputs, named);
  std::erase_if(graph.initializers, named);
  for (OnnxNode& node : graph.nodes) {
    std::ranges::replace(node.outputs, input.name, "");
  }
  graph.inputs.push_back(input);
}

DeclaredType DeclaredTypeOf(const Port& port) {
  const PortTensor& first = port.tensors[port.optional ? 1 : 0];
  DeclaredType type = {
      .kind = port.kind, .optional = port.optional, .dtype = first.dtype};
  if (port.kind == Port::Kind::kTensor) {
    ShapeSpec& shape = type.shape.emplace();
    for (const Dim dim : first.shape) {
      const DimAtom* atom = dim.AsAtom();
      const bool is_symbol =
          atom != nullptr && atom->kind == DimAtom::Kind::kInputSymbol;
      shape.emplace_back(is_symbol ? atom->name : "");
      if (dim.is_constant()) shape.back() = dim.constant();
    }
  } else if (port.kind != Port::Kind::kSequence) {
    type.key_dtype = first.dtype;
    type.dtype = port.tensors.back().dtype;
  }
  return type;
}

}  // namespace kiln::importer
