#include "compiler/driver/kernel_cache.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "compiler/graph/text.h"
#include "compiler/graph/traversal.h"
#include "compiler/kernels/kernel.h"
#include "compiler/loops/text.h"

namespace kiln {
namespace {

class Renaming {
 public:
  Renaming(absl::Span<const Value> from, absl::Span<const Value> to) {
    for (size_t i = 0; i < from.size(); ++i) map_[from[i]] = to[i];
  }

  Value operator()(const Value& value) const {
    const auto it = map_.find(value);
    return it == map_.end() ? value : it->second;
  }

 private:
  absl::flat_hash_map<Value, Value> map_;
};

// A graph of just this node, without its origins, that reads only arguments.
Graph Isolate(Node node, absl::Span<const Value> inputs) {
  Graph graph{.symbols = FreeSymbols(node)};
  for (const Value& input : inputs) {
    graph.body.arguments.emplace_back(input.dtype(), input.shape());
  }
  ReplaceInputs(node, Renaming(inputs, graph.body.arguments));
  node.origin = nullptr;
  for (Region* region : Regions(node)) {
    for (Node& inner : region->nodes) inner.origin = nullptr;
  }
  graph.body.nodes.push_back(std::move(node));
  return graph;
}

}  // namespace

KernelCache::Use KernelCache::For(const Node& node, const Inlays& inlays) {
  std::vector<Value> values = Inputs(node);
  const Graph graph = Isolate(node, values);
  values.push_back(node.output());
  std::string key = Print(graph);
  for (const Dim symbol : graph.symbols) {
    absl::StrAppend(&key, " ", symbol.AsAtom()->serial);
  }
  std::vector<Value> stand_ins = graph.body.arguments;
  stand_ins.push_back(node.output());
  Inlays own_inlays;
  for (size_t i = 0; i < values.size(); ++i) {
    const auto inlay = inlays.find(values[i]);
    if (inlay == inlays.end()) continue;
    own_inlays[stand_ins[i]] = inlay->second;
    absl::StrAppend(&key, " ", i, ":", inlay->second.axis, ":",
                    inlay->second.extent);
  }
  const auto [it, added] = entries_.try_emplace(std::move(key));
  Entry& entry = it->second;
  if (added) {
    entry = {Generate(graph.body.nodes.front(), own_inlays),
             std::move(stand_ins)};
  }
  Use use = entry.use;
  const Renaming rename(entry.stand_ins, values);
  for (Value& buffer : use.kernel.buffers) buffer = rename(buffer);
  return use;
}

KernelCache::Use KernelCache::Generate(const Node& node, const Inlays& inlays) {
  Kernel kernel = GenerateKernel(node, program_.target(), inlays);
  loops::Function function =
      std::exchange(kernel.function, {.name = kernel.function.name});
  const auto [it, added] = symbols_.try_emplace(loops::StructuralKey(function));
  if (added) {
    weights_.MixIntoIdentity(it->first);
    function.name = program_.NewName(function.name);
    it->second = program_.Add(std::move(function));
  }
  return {it->second, std::move(kernel)};
}

}  // namespace kiln
