// Where several heads of attention share their keys and values, this makes
// their queries rows of one product. Each key is then read, and packed, once
// for the whole group.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/analysis/access.h"
#include "compiler/analysis/product.h"
#include "compiler/graph/traversal.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

namespace kiln::passes {
namespace {

// Of [batch, head, token, anything].
constexpr int kRank = 4;
constexpr int kHead = 1;
constexpr int kToken = 2;

// How many neighbouring heads share a product's right operand, or 1.
int64_t GroupOf(const Node& node) {
  constexpr int64_t kMostHeads = 1024;
  const std::optional<ProductForm> form = MatchProduct(node);
  if (!form || node.output().rank() != kRank || form->depth.size() != 1)
    return 1;
  const Index axes = Axes(node.output().shape());
  const int64_t heads = Extent(axes[kHead]).AsConstant().value_or(1);
  // One token for certain is read in place, where more rows would be packed.
  if (heads > kMostHeads || std::ranges::count(form->rows, axes[kToken]) == 0)
    return 1;
  int64_t group = heads;
  while (group > 1 && (heads % group != 0 ||
                       !IsSteadyInBlocks(form->right, axes[kHead], group))) {
    --group;
  }
  return std::max<int64_t>(group, 1);
}

// Whether a node reads only its own head and token of a value.
bool KeepsRows(const Node& node, const Value& value) {
  if ((node.As<Map>() == nullptr && node.As<Reduce>() == nullptr) ||
      node.output().rank() <= kToken) {
    return false;
  }
  const Index axes = Axes(node.output().shape());
  return std::ranges::all_of(NodeLoads(node, value), [&](const Expr& load) {
    return std::ranges::all_of(std::array{kHead, kToken}, [&](int k) {
      return load.operand(k) == Expr(axes[k]) &&
             value.dim(k) == Extent(axes[k]);
    });
  });
}

// The nodes from the scores at `first` to the product that weighs the values.
// Empty if there is none, or if the weights are needed in another way.
std::vector<size_t> AttentionFrom(const Region& region, const Dataflow& flow,
                                  size_t first, int64_t group) {
  constexpr size_t kMostNodes = 16;
  std::vector<size_t> members = {first};
  bool weighs_values = false;
  for (size_t k = 0; k < members.size(); ++k) {
    const Node& node = region.nodes[members[k]];
    if (k > 0 && MatchProduct(node)) {
      if (GroupOf(node) != group) return {};
      weighs_values = true;
      continue;
    }
    const auto readers = flow.readers.find(node.output());
    if (readers == flow.readers.end() || members.size() > kMostNodes) return {};
    for (const size_t reader : readers->second) {
      if (!KeepsRows(region.nodes[reader], node.output())) return {};
      if (std::ranges::count(members, reader) == 0) members.push_back(reader);
    }
  }
  return weighs_values ? members : std::vector<size_t>();
}

// Moves the work to a new node in `before`, with a row for each token and each
// head of its group. `node` becomes a view of that.
void Regroup(Node& node, int64_t group, std::vector<Node>& before) {
  Shape shape = node.output().shape();
  Index view = Axes(shape);
  shape[kHead] = FloorDiv(shape[kHead], group);
  shape[kToken] = shape[kToken] * group;
  view[kToken] = view[kToken] * group + Mod(view[kHead], group);
  view[kHead] = FloorDiv(view[kHead], group);
  Index original = Axes(shape);
  original[kHead] = original[kHead] * group + Mod(original[kToken], group);
  original[kToken] = FloorDiv(original[kToken], group);
  Node& moved = before.emplace_back(node);
  ChangeOutput(moved, shape, original);
  node.primitive = Map{moved.output()(view)};
}

}  // namespace

void GroupHeads(Graph& graph, const Goals&) {
  absl::flat_hash_map<Value, int64_t> groups;
  ForEachRegion(graph.body, [&](Region& region) {
    const Dataflow flow(region);
    for (size_t i = 0; i < region.nodes.size(); ++i) {
      const int64_t group = GroupOf(region.nodes[i]);
      if (group == 1) continue;
      const std::vector<size_t> members = AttentionFrom(region, flow, i, group);
      for (const size_t member : members) {
        groups.try_emplace(region.nodes[member].output(), group);
      }
    }
  });
  absl::flat_hash_map<Value, Expr> views;
  ExpandNodes(graph.body, [&](Node& node, std::vector<Node>& before) {
    if (node.outputs.size() != 1 || !groups.contains(node.output())) return;
    for (const Value& input : Inputs(node)) {
      if (!views.contains(input)) continue;
      RewriteExprs(node, [&](const Expr& expr) {
        return InlineElement(expr, input, views[input]);
      });
    }
    Regroup(node, groups[node.output()], before);
    views[node.output()] = node.As<Map>()->body;
  });
}

}  // namespace kiln::passes
