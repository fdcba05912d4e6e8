#include "compiler/passes/large_weights.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/analysis/access.h"
#include "compiler/analysis/product.h"
#include "compiler/analysis/schedules.h"
#include "compiler/graph/traversal.h"
#include "compiler/passes/rewriting.h"

namespace kiln::passes {
namespace {

using Kernel = Schedule::Kernel;

constexpr int64_t kFewestElements = 8192;

// Whether a kernel can widen what it loads here at little cost.
bool IsWeightLoad(const Node& node, const Expr& load) {
  if (Runs(node, Kernel::kProduct)) {
    if (ScheduleOf(node).format >= Schedule::Format::kWords) {
      // The scales of 4-bit weights are a fifth of their bytes.
      return load.dtype() == DType::kF32 &&
             Contains(MatchProduct(node)->right, load);
    }
    return MatchProduct(node)->right == load &&
           (ScheduleOf(node).instruction == kMultiplyAdd.name ||
            ScheduleOf(node).decoding != Schedule::Decoding::kRegisters) &&
           load.dtype() == DType::kF32;
  }
  const Reduce* reduce = node.As<Reduce>();
  if (reduce != nullptr && reduce->direct)
    return std::ranges::count(Loads(reduce->direct), load) > 0;
  return Runs(node, Kernel::kWinogradWeights) ||
         (node.As<Map>() != nullptr && !IsView(load));
}

class Finder {
 public:
  std::vector<LargeWeight> Find(Graph& graph) {
    Add(graph.body);
    std::erase_if(found_, [&](const LargeWeight& weight) {
      return others_.contains(weight.value);
    });
    return found_;
  }

 private:
  void Add(Region& region) {
    others_.insert(region.results.begin(), region.results.end());
    for (Node& node : region.nodes) {
      for (Region* inner : Regions(node)) Add(*inner);
      if (node.As<Tiled>() != nullptr || node.As<If>() != nullptr) continue;
      if (const While* loop = node.As<While>()) {
        others_.insert(loop->initial.begin(), loop->initial.end());
        continue;
      }
      for (const Value& input : Inputs(node)) {
        if (input.constant() != nullptr &&
            input.constant()->size() >= kFewestElements) {
          Add(node, input);
        }
      }
    }
  }

  void Add(Node& node, const Value& value) {
    const std::vector<Expr> loads = NodeLoads(node, value);
    if (loads.empty() || !std::ranges::all_of(loads, [&](const Expr& load) {
          return IsWeightLoad(node, load);
        })) {
      others_.insert(value);
    }
    const auto [position, added] = positions_.try_emplace(value, found_.size());
    if (added) found_.push_back({value, {}});
    found_[position->second].readers.push_back(&node);
  }

  std::vector<LargeWeight> found_;
  absl::flat_hash_map<Value, size_t> positions_;
  absl::flat_hash_set<Value> others_;
};

}  // namespace

std::vector<LargeWeight> FindLargeWeights(Graph& graph) {
  return Finder().Find(graph);
}

}  // namespace kiln::passes
