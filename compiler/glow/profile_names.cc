#include "compiler/glow/profile_names.h"

#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/glow/names.h"
#include "compiler/glow/profile_file.h"
#include "compiler/graph/traversal.h"

namespace kiln::glow {

quantize::Profile ByOnnxNames(const quantize::Profile& profile,
                              const Graph& graph, const ModelFacts& facts) {
  absl::flat_hash_set<std::string> own_names;
  for (const std::string& name : facts.node_names) {
    own_names.insert(Legalize(name));
  }
  for (const Port& port : graph.inputs) own_names.insert(Legalize(port.name));

  // One of a node's parts is its result, so together they never clip it.
  quantize::Profile renamed;
  for (const auto& [name, distribution] : profile) {
    Include(renamed,
            own_names.contains(name) ? name : std::string(WithoutNumber(name)),
            distribution);
  }

  absl::flat_hash_map<Value, const Origin*> makers;
  for (const Node& node : graph.body.nodes) {
    if (node.origin == nullptr) continue;
    for (const Value& output : node.outputs) makers[output] = node.origin.get();
    const std::string name = NodeName(*node.origin);
    // The two parts before a convolution transpose its filter and its input.
    if (const auto result = profile.find(name + "__2");
        node.origin->op_type == "Conv" && result != profile.end() &&
        !own_names.contains(result->first)) {
      renamed[name] = result->second;
    }
    // One that has no entry was folded into the convolution before it.
    if (node.origin->op_type != "BatchNormalization") continue;
    for (const Value& input : Inputs(node)) {
      const auto maker = makers.find(input);
      if (maker == makers.end() || maker->second->op_type != "Conv") continue;
      const auto entry = renamed.find(NodeName(*maker->second));
      if (entry != renamed.end()) renamed.try_emplace(name, entry->second);
    }
  }
  return renamed;
}

}  // namespace kiln::glow
