#include "compiler/passes/attention.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/analysis/access.h"
#include "compiler/analysis/product.h"
#include "compiler/graph/traversal.h"
#include "compiler/passes/rewriting.h"

namespace kiln::passes {
namespace {

// Whether an expression is 0 where `zero` is.
bool Vanishes(const Expr& e, const Expr& zero) {
  if (e == zero || IsZero(e)) return true;
  if (e.op() == Op::kSelect)
    return Vanishes(e.operand(1), zero) && Vanishes(e.operand(2), zero);
  return (e.op() == Op::kMul || e.op() == Op::kDiv) &&
         Vanishes(e.operand(0), zero);
}

// The axis that a node goes through the keys by.
Dim KeyAxis(const Node& node) {
  const Reduce* reduce = node.As<Reduce>();
  if (reduce == nullptr) return Axes(node.output().shape()).back();
  return reduce->extents.size() == 1
             ? Axes(reduce->extents, node.output().rank())[0]
             : Dim(0);
}

// Whether the scores, which come first, go through a softmax into a sum, and
// nothing else is made of them.
bool WeighsBySoftmax(absl::Span<const Node> nodes) {
  const Value& scores = nodes.front().output();
  absl::flat_hash_set<Value> weights;
  Value largest;
  for (const Node& node : nodes.subspan(1)) {
    if (node.As<Reshape>() != nullptr) return false;
    std::vector<Expr> loads = NodeLoads(node);
    std::erase_if(loads, [&](const Expr& load) {
      return load.source() != scores && !weights.contains(load.source());
    });
    if (loads.empty()) continue;
    const Expr& load = loads.front();
    const Dim key = KeyAxis(node);
    if (loads.size() > 1 || !IsAxis(key) || Extent(key) != scores.dim(-1) ||
        load.operands().back() != Expr(key))
      return false;
    if (const Reduce* reduce = node.As<Reduce>()) {
      const bool of_scores = load.source() == scores;
      if (reduce->combiner != (of_scores ? Combiner::kMax : Combiner::kSum) ||
          Contains(reduce->epilogue, load) ||
          (of_scores ? reduce->body != load : !Vanishes(reduce->body, load))) {
        return false;
      }
      // A floor leaves it no smaller.
      const Expr sum = Expr::Accumulator(DType::kF32);
      if (of_scores &&
          (reduce->epilogue == sum || (reduce->epilogue.op() == Op::kMax &&
                                       reduce->epilogue.operand(0) == sum))) {
        largest = node.output();
      }
      continue;
    }
    const Expr& body = node.As<Map>()->body;
    if (load.source() == scores) {
      Index row = Axes(node.output().shape());
      const bool aligned =
          node.output().shape() == scores.shape() && load == scores(row);
      row.back() = 0;
      if (!aligned || !largest || largest.rank() != scores.rank() ||
          body != Exp(load - largest(row)))
        return false;
    } else if (!Vanishes(body, load)) {
      return false;
    }
    weights.insert(node.output());
  }
  return !weights.empty() && nodes.back().As<Reduce>() != nullptr;
}

}  // namespace

void RewriteAttention(
    Graph& graph, CostModel& costs,
    absl::FunctionRef<std::vector<Node>(absl::Span<const Node>)> rewrite) {
  ForEachRegion(graph.body, [&](Region& region) {
    for (Node& node : region.nodes) {
      Tiled* tiled = node.As<Tiled>();
      if (tiled == nullptr || !tiled->carries.empty()) continue;
      std::vector<Node>& all = tiled->body.nodes;
      const auto scores = std::ranges::find_if(all, [](const Node& member) {
        return MatchProduct(member).has_value();
      });
      const auto members =
          absl::MakeConstSpan(all).subspan(scores - all.begin());
      if (members.empty() || !WeighsBySoftmax(members)) continue;
      costs.expected().AtFirstTile(node);
      const std::vector<Node> rewritten = rewrite(members);
      if (rewritten.empty()) continue;
      all.erase(scores, all.end());
      all.insert(all.end(), rewritten.begin(), rewritten.end());
    }
  });
}

std::vector<Node> TakeKeys(absl::Span<const Node> members, Dim first,
                           Dim count) {
  std::vector<Node> nodes;
  absl::flat_hash_map<Value, Expr> parts;  // over the axes of the whole
  for (Node node : members) {
    const std::vector<Value> inputs = Inputs(node);
    const bool reads = std::ranges::any_of(
        inputs, [&](const Value& input) { return parts.contains(input); });
    const Value whole = node.output();
    if (parts.empty() || (reads && node.As<Map>() != nullptr)) {
      Shape shape = whole.shape();
      shape.back() = count;
      Index index = Axes(shape);
      index.back() = index.back() + first;
      ChangeOutput(node, shape, index);
      index = Axes(whole.shape());
      index.back() = index.back() - first;
      parts[whole] = node.output()(index);
    } else if (reads) {
      ChangeExtents(node, {count}, {Axes({count}, whole.rank())[0] + first});
    }
    for (const Value& input : inputs) {
      if (!parts.contains(input)) continue;
      RewriteExprs(node, [&](const Expr& expr) {
        return InlineElement(expr, input, parts[input]);
      });
    }
    nodes.push_back(std::move(node));
  }
  return nodes;
}

}  // namespace kiln::passes
