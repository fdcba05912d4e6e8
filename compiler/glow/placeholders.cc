#include "compiler/glow/placeholders.h"

#include <cstddef>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/glow/names.h"
#include "compiler/graph/expr.h"
#include "compiler/graph/traversal.h"

namespace kiln::glow {
namespace {

using Neighbours = absl::flat_hash_map<Value, std::vector<Origin>>;

void AddTerminals(bool is_input, absl::Span<const Port> ports,
                  absl::Span<const Value> values, Neighbours& neighbours,
                  std::vector<Terminal>& terminals) {
  size_t position = 0;
  for (size_t port = 0; port < ports.size(); ++port) {
    if (ports[port].kind == Port::Kind::kTensor && !ports[port].optional) {
      terminals.push_back(
          {is_input, port, position, neighbours[values[position]]});
    }
    position += ports[port].tensors.size();
  }
}

Expr Decoded(const Expr& stored, const ElementType& type, DType inner) {
  if (!type.quantization) return Cast(inner, stored);
  const auto [scale, offset] = *type.quantization;
  const DType wide = type.dtype == DType::kI32 ? DType::kI64 : DType::kI32;
  return Cast(inner, Cast(wide, stored) - offset) * scale;
}

Expr Encoded(const Expr& real, const ElementType& type) {
  if (!type.quantization) return Cast(type.dtype, real);
  const auto [scale, offset] = *type.quantization;
  const Expr level = Round(real / scale) + offset;
  return Cast(type.dtype, Min(Max(level, Scalar::Lowest(type.dtype).ToInt()),
                              Scalar::Highest(type.dtype).ToInt()));
}

}  // namespace

const Port& Terminal::PortIn(const Graph& graph) const {
  return (is_input ? graph.inputs : graph.outputs)[port];
}

const Value& Terminal::ValueIn(const Graph& graph) const {
  return (is_input ? graph.body.arguments : graph.body.results)[position];
}

std::string Terminal::ProfileName(const Graph& graph) const {
  return is_input || neighbours.empty() ? Legalize(PortIn(graph).name)
                                        : NodeName(neighbours.front());
}

std::vector<Terminal> FindTerminals(const Graph& graph,
                                    const ModelFacts& facts) {
  Neighbours readers;
  Neighbours makers;
  for (const Node& node : graph.body.nodes) {
    if (node.origin == nullptr) continue;
    for (const Value& input : Inputs(node)) {
      std::vector<Origin>& origins = readers[input];
      if (origins.empty() || origins.back().output != node.origin->output) {
        origins.push_back(*node.origin);
      }
    }
    for (const Value& output : node.outputs) makers[output] = {*node.origin};
  }
  for (const Value& result : graph.body.results) readers.erase(result);
  // Exported state comes after the model's own ports.
  std::vector<Terminal> terminals;
  AddTerminals(true, absl::MakeSpan(graph.inputs).first(facts.inputs.size()),
               graph.body.arguments, readers, terminals);
  AddTerminals(false, absl::MakeSpan(graph.outputs).first(facts.outputs.size()),
               graph.body.results, makers, terminals);
  return terminals;
}

void Convert(Graph& graph, absl::Span<const Conversion> conversions) {
  Region& body = graph.body;
  for (const auto& [terminal, type] : conversions) {
    const Value inner = terminal.ValueIn(graph);
    const Value outer(type.dtype, inner.shape());
    const Index i = Axes(inner.shape());
    if (terminal.is_input) {
      body.nodes.insert(
          body.nodes.begin(),
          Node{Map{Decoded(outer(i), type, inner.dtype())}, {inner}});
      body.arguments[terminal.position] = outer;
      graph.inputs[terminal.port].tensors[0].dtype = type.dtype;
    } else {
      body.nodes.push_back({Map{Encoded(inner(i), type)}, {outer}});
      body.results[terminal.position] = outer;
      graph.outputs[terminal.port].tensors[0].dtype = type.dtype;
    }
  }
}

}  // namespace kiln::glow
