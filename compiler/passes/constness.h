#ifndef KILN_COMPILER_PASSES_CONSTNESS_H_
#define KILN_COMPILER_PASSES_CONSTNESS_H_

#include <vector>

#include "absl/container/flat_hash_set.h"
#include "compiler/graph/graph.h"

namespace kiln::passes {

// Which values of a graph depend on nothing but constants.
class Constness {
 public:
  explicit Constness(const Graph& graph) { Add(graph.body); }

  // It is a constant, or folding will make it one.
  bool Folds(const Value& value) const {
    return value.constant() != nullptr || folds_.contains(value);
  }
  // It folds, or would if that did not make it much larger: weights that are
  // stored narrow stay narrow, and a fill stays a fill.
  bool IsFixed(const Value& value) const {
    return Folds(value) || compact_.contains(value);
  }
  bool IsFixed(const Expr& expr) const;  // all that it loads

 private:
  void Add(const Region& region);
  bool Affords(const Node& node, const std::vector<Value>& inputs);

  absl::flat_hash_set<Value> folds_;
  absl::flat_hash_set<Value> compact_;
  absl::flat_hash_set<Value> stored_;  // the constants that gave to the budget
  double budget_ = 1 << 24;            // of elements to compute
};

}  // namespace kiln::passes

#endif  // KILN_COMPILER_PASSES_CONSTNESS_H_
