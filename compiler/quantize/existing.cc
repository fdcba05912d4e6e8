#include "compiler/quantize/existing.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "compiler/analysis/microcontroller.h"
#include "compiler/analysis/product.h"
#include "compiler/builder/byte_weights.h"
#include "compiler/graph/dtype.h"
#include "compiler/graph/traversal.h"
#include "compiler/passes/constness.h"
#include "compiler/passes/rewriting.h"

namespace kiln::quantize {
namespace {

// What DequantizeLinear gives, and views of that.
absl::flat_hash_set<Value> Dequantized(const Graph& graph) {
  absl::flat_hash_set<Value> values;
  for (const Node& node : graph.body.nodes) {
    const Expr element = passes::ElementExpr(node);
    if (!element) continue;
    if (passes::IsView(element)
            ? values.contains(element.source())
            : node.origin != nullptr &&
                  node.origin->op_type == "DequantizeLinear") {
      values.insert(node.output());
    }
  }
  return values;
}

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
  const absl::flat_hash_set<Value> dequantized = Dequantized(graph);
  absl::flat_hash_set<std::string> nodes;
  for (const Node& node : graph.body.nodes) {
    const std::vector<Value> inputs = Inputs(node);
    // Small weights are floats by now, so there the other operand tells.
    const bool seems_folded =
        std::ranges::any_of(
            inputs, [&](const Value& v) { return dequantized.contains(v); }) &&
        std::ranges::any_of(
            inputs, [&](const Value& v) { return constness.IsFixed(v); }) &&
        std::ranges::none_of(inputs, [&](const Value& v) {
          return constness.IsFixed(v) && v.size().upper() > kMaxFoldedElements;
        });
    if (!seems_folded && std::ranges::none_of(inputs, is_quantized)) continue;
    if (node.origin != nullptr &&
        (MatchProduct(node) || (microcontroller && MatchSumOfProducts(node)))) {
      nodes.insert(node.origin->output);
    }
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
