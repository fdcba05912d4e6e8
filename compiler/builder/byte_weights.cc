#include "compiler/builder/byte_weights.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/builder/elements.h"
#include "compiler/graph/traversal.h"
#include "compiler/interpreter/interpreter.h"

namespace kiln {

bool DequantizesWeights(const Node& node) {
  const Map* map = node.As<Map>();
  if (map == nullptr || map->body.op() != Op::kMul ||
      map->body.dtype() != DType::kF32 || node.output().rank() < 2) {
    return false;
  }
  return std::ranges::any_of(Inputs(node), [&](const Value& input) {
    return input.constant() != nullptr &&
           (input.dtype() == DType::kI8 || input.dtype() == DType::kU8) &&
           input.shape() == node.output().shape();
  });
}

void FoldSmallWeights(Region& region) {
  absl::flat_hash_map<Value, Value> folded;
  const auto current = [&](const Value& value) {
    const auto found = folded.find(value);
    return found == folded.end() ? value : found->second;
  };
  for (Node& node : region.nodes) {
    const bool follows = !folded.empty() &&
                         std::ranges::any_of(Inputs(node), [&](const Value& v) {
                           return folded.contains(v);
                         });
    if (follows) ReplaceInputs(node, current);
    for (Region* inner : Regions(node)) FoldSmallWeights(*inner);
    const bool moves =
        node.As<Map>() != nullptr || node.As<Reshape>() != nullptr;
    if (!(follows ? moves : DequantizesWeights(node)) ||
        !SizeWithin(node.output().shape(), kMaxFoldedElements)) {
      continue;
    }
    if (std::optional<std::vector<Tensor>> tensors = Fold(node)) {
      folded[node.output()] = Value(std::move(tensors->front()));
    }
  }
  for (Value& result : region.results) result = current(result);
  if (!folded.empty()) RemoveDeadNodes(region);
}

}  // namespace kiln
