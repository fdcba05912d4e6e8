#include "compiler/quantize/existing.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "compiler/graph/dtype.h"
#include "compiler/graph/traversal.h"
#include "compiler/passes/constness.h"

namespace kiln::quantize {
namespace {

// The ONNX nodes with a quantised product, by their first outputs.
absl::flat_hash_set<std::string> QuantizedNodes(const Graph& graph,
                                                bool microcontroller) {
  const passes::Constness constness(graph);
  absl::flat_hash_set<Value> from_integers;
  const auto is_quantized = [&](const Value& value) {
    return from_integers.contains(value) ||
           (constness.IsFixed(value) && IsInteger(value.dtype()) &&
            ByteSize(value.dtype()) == 1);
  };
  absl::flat_hash_set<std::string> nodes;
  for (const Node& node : graph.body.nodes) {
    if (std::ranges::none_of(Inputs(node), is_quantized)) continue;
    if (MatchLayer(node, microcontroller)) nodes.insert(node.origin->output);
    for (const Value& output : node.outputs) {
      if (constness.IsFixed(output)) from_integers.insert(output);
    }
  }
  return nodes;
}

}  // namespace

FloatLayers FindFloatLayers(Graph& graph, bool microcontroller) {
  // First, since folding turns small weights into floats.
  RemoveDeadNodes(graph.body);
  const absl::flat_hash_set<std::string> quantized =
      QuantizedNodes(graph, microcontroller);
  std::vector<Layer> layers = FindLayers(graph, microcontroller);
  std::erase_if(layers, [&](const Layer& layer) {
    return quantized.contains(layer.origin.output);
  });
  return {std::move(layers), quantized.size()};
}

}  // namespace kiln::quantize
