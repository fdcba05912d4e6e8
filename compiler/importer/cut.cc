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

std::vector<RnnState> NameRnnStates(OnnxGraph& graph) {
  constexpr size_t kFirstStateOperand = 5;
  std::vector<RnnState> states;
  std::vector<OnnxNode> copies;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    OnnxNode& node = graph.nodes[i];
    const bool lstm = node.op_type == "LSTM";
    if (!node.domain.empty() ||
        (!lstm && node.op_type != "GRU" && node.op_type != "RNN")) {
      continue;
    }
    const std::string name = NameOf(node);
    const size_t count = lstm ? 2 : 1;
    node.inputs.resize(
        std::max(node.inputs.size(), kFirstStateOperand + count));
    node.outputs.resize(std::max(node.outputs.size(), 1 + count));
    for (size_t k = 0; k < count; ++k) {
      const std::string input = absl::StrCat(name, k == 0 ? ".Y_h" : ".Y_c");
      std::string& last = node.outputs[1 + k];
      if (last.empty()) last = input + ".last";
      states.push_back({i, kFirstStateOperand + k, input, input + ".next"});
      copies.push_back({.op_type = "Identity",
                        .opset = node.opset,
                        .inputs = {last},
                        .outputs = {states.back().output}});
    }
  }
  graph.nodes.insert(graph.nodes.end(), copies.begin(), copies.end());
  return states;
}

std::string NameOf(const OnnxNode& node) {
  if (!node.name.empty()) return node.name;
  return absl::StrCat(node.op_type, "_",
                      node.outputs.empty() ? "" : node.outputs.front());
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
