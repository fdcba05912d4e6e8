// A decoder's bundle serves both its prompt, where packing the keys and values
// pays, and each step after it, where that would copy the whole cache for one
// row. So such a node gets a twin that reads in place, and the run chooses.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/analysis/access.h"
#include "compiler/analysis/product.h"
#include "compiler/analysis/schedules.h"
#include "compiler/analysis/tiles.h"
#include "compiler/graph/traversal.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

namespace kiln::passes {
namespace {

constexpr int64_t kFewRows = 2;

// A Tiled node's members, or else the node itself.
std::vector<Node*> MembersOf(Node& node) {
  Tiled* tiled = node.As<Tiled>();
  if (tiled == nullptr) return {&node};
  std::vector<Node*> members;
  for (Node& member : tiled->body.nodes) members.push_back(&member);
  return members;
}

// The rows of a product in its node's first, and largest, tile.
Dim RowCount(const Node& node, const ProductForm& form) {
  const Tiled* tiled = node.As<Tiled>();
  const Dim rows = Product(Extents(form.rows));
  return tiled != nullptr ? AtFirstTile(*tiled, rows) : rows;
}

// A step has a row for each head that shares its keys.
int RowsOfStep(const ProductForm& form, Dim rows) {
  constexpr int64_t kLargestGroup = 16;
  if (form.rows.size() != 1 || form.depth.size() != 1 || !IsView(form.left))
    return 1;
  const int64_t count = Evaluate(rows, [](Dim) { return 1; });
  return count > 1 && count <= kLargestGroup ? static_cast<int>(count) : 1;
}

// Gives the node, and its members, outputs of their own.
void RenewOutputs(Node& node) {
  absl::flat_hash_map<Value, Value> renewed;
  const auto renew = [&](Value& value) {
    const Value old = value;
    value = renewed[old] = Value(old.dtype(), old.shape());
  };
  if (Tiled* tiled = node.As<Tiled>()) {
    for (Node& member : tiled->body.nodes) {
      ReplaceInputs(member, [&](const Value& value) {
        return renewed.contains(value) ? renewed.at(value) : value;
      });
      for (Value& output : member.outputs) renew(output);
    }
    tiled->body.results = {tiled->body.nodes.back().output()};
  }
  renew(node.outputs.front());
}

void AddTwin(Region& region,
             const absl::flat_hash_map<Value, size_t>& producers,
             size_t position, const CostModel& costs) {
  Node& node = region.nodes[position];
  if (node.As<Tiled>() == nullptr && node.As<Reduce>() == nullptr) return;
  Node twin = node;
  If choice{.condition = Expr::Bool(true)};
  for (Node* member : MembersOf(twin)) {
    const std::optional<ProductForm> form = MatchProduct(*member);
    if (!form || !IsView(form->right) || !IsFloat(form->right.dtype()))
      continue;
    Reduce& reduce = *member->As<Reduce>();
    const Value panels = form->right.source();
    const Dim rows = RowCount(node, *form);
    const int step_rows = RowsOfStep(*form, rows);
    const int64_t most_rows = std::max<int64_t>(step_rows, kFewRows);
    if (!Runs(*member, Schedule::Kernel::kProduct) || rows.is_constant() ||
        rows.lower() > most_rows || !producers.contains(panels)) {
      continue;
    }
    Node packing = region.nodes[producers.at(panels)];
    if (packing.As<Map>() == nullptr || !costs.ChooseTwin(*member, *form, rows))
      continue;
    reduce.body = InlineElement(reduce.body, panels, packing.As<Map>()->body);
    SetSchedule(
        *member,
        {.abreast = step_rows,
         .reason =
             "this twin serves runs with too few rows to pay for packing"});
    choice.condition = choice.condition & Le(rows, Dim(most_rows));

    RenewOutputs(packing);
    ReplaceInputs(node, [&](const Value& value) {
      return value == panels ? packing.output() : value;
    });
    choice.else_region.nodes.push_back(std::move(packing));
  }
  if (choice.else_region.nodes.empty()) return;

  Node original = node;
  for (const auto& [branch, last] : {std::pair(&choice.then_region, &twin),
                                     {&choice.else_region, &original}}) {
    RenewOutputs(*last);
    branch->results = last->outputs;
    branch->nodes.push_back(std::move(*last));
  }
  node.primitive = std::move(choice);
}

}  // namespace

void SkipPackingForFewRows(Graph& graph, const CostModel& costs) {
  // Listed first, so that the new branches are not visited.
  std::vector<Region*> regions;
  ForEachRegion(graph.body,
                [&](Region& region) { regions.push_back(&region); });
  for (Region* region : regions) {
    const Dataflow flow(*region);
    for (size_t i = 0; i < region->nodes.size(); ++i) {
      AddTwin(*region, flow.producer, i, costs);
    }
  }
}

}  // namespace kiln::passes
