#include <utility>

#include "absl/container/flat_hash_map.h"
#include "compiler/graph/traversal.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

namespace kiln::passes {

void MergeDuplicates(Graph& graph, const Target&) {
  ForEachRegion(graph.body, [](Region& region) {
    absl::flat_hash_map<std::pair<Expr, Shape>, Value> first;
    absl::flat_hash_map<Value, Value> merged;
    const auto current = [&](const Value& value) {
      const auto found = merged.find(value);
      return found == merged.end() ? value : found->second;
    };
    for (Node& node : region.nodes) {
      if (!merged.empty()) ReplaceInputs(node, current);
      const Map* map = node.As<Map>();
      if (map == nullptr) continue;
      const auto [entry, added] = first.try_emplace(
          std::pair(map->body, node.output().shape()), node.output());
      if (!added) merged[node.output()] = entry->second;
    }
    for (Value& result : region.results) result = current(result);
  });
}

}  // namespace kiln::passes
