#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/ops/forest.h"
#include "compiler/importer/ops/lookup.h"
#include "compiler/importer/ops/ml_scores.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/ops/operators.h"
#include "compiler/support/status.h"

namespace kiln::importer {
namespace {

using Ints = std::vector<int64_t>;
using Numbers = std::vector<double>;

// The elements of a tensor attribute; none if it is absent.
absl::StatusOr<Numbers> TensorNumbers(const OpContext& op,
                                      std::string_view name) {
  if (!op.has_attribute(name)) return Numbers();
  KILN_ASSIGN_OR_RETURN(const Tensor tensor, op.TensorAttribute(name));
  if (tensor.dtype() == DType::kString) return Invalid(name, " holds strings");
  Numbers numbers(tensor.size());
  for (int64_t k = 0; k < tensor.size(); ++k) {
    numbers[k] = tensor.Get(k).ToDouble();
  }
  return numbers;
}

// From the list `name`, or the tensor that may replace it.
absl::StatusOr<Numbers> ListedNumbers(const OpContext& op,
                                      std::string_view name) {
  Numbers numbers = op.Floats(name);
  if (!numbers.empty()) return numbers;
  return TensorNumbers(op, absl::StrCat(name, "_as_tensor"));
}

absl::Status RequireParallel(std::string_view prefix,
                             std::initializer_list<size_t> sizes) {
  if (std::min(sizes) == std::max(sizes)) return absl::OkStatus();
  return Invalid("the attributes ", prefix, "_* differ in length");
}

// Whether each of `count` nodes sends NaN down its true branch.
Ints MissingTracks(const OpContext& op, size_t count) {
  Ints tracks = op.Ints("nodes_missing_value_tracks_true");
  tracks.resize(count);
  return tracks;
}

absl::StatusOr<Forest::Test> NamedTest(std::string_view name) {
  static constexpr std::string_view kNames[] = {
      "BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",    "BRANCH_GT",
      "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"};
  const auto* found = std::ranges::find(kNames, name);
  if (found == std::end(kNames)) return Invalid("a node's mode is unknown");
  return static_cast<Forest::Test>(found - kNames);
}

// The older operators name a node by its tree and its number in that tree.
class NodeNames {
 public:
  absl::Status Add(int64_t tree, int64_t node) {
    if (positions_.try_emplace({tree, node}, positions_.size()).second) {
      return absl::OkStatus();
    }
    return Invalid("tree ", tree, " has two nodes ", node);
  }

  absl::StatusOr<int64_t> Position(int64_t tree, int64_t node) const {
    const auto found = positions_.find({tree, node});
    if (found != positions_.end()) return found->second;
    return Invalid("tree ", tree, " has no node ", node);
  }

 private:
  absl::flat_hash_map<std::pair<int64_t, int64_t>, int64_t> positions_;
};

absl::Status ReadVotes(const OpContext& op, const std::string& prefix,
                       const NodeNames& names, Forest& forest) {
  const Ints trees = op.Ints(prefix + "_treeids");
  const Ints nodes = op.Ints(prefix + "_nodeids");
  const Ints targets = op.Ints(prefix + "_ids");
  KILN_ASSIGN_OR_RETURN(const Numbers weights,
                        ListedNumbers(op, prefix + "_weights"));
  KILN_RETURN_IF_ERROR(RequireParallel(
      prefix, {trees.size(), nodes.size(), targets.size(), weights.size()}));
  for (size_t k = 0; k < trees.size(); ++k) {
    KILN_ASSIGN_OR_RETURN(const int64_t at, names.Position(trees[k], nodes[k]));
    forest.nodes[at].votes.push_back({targets[k], weights[k]});
  }
  return absl::OkStatus();
}

// `prefix` starts the names of the votes' attributes.
absl::StatusOr<Forest> ReadNamedForest(const OpContext& op,
                                       const std::string& prefix) {
  const Ints trees = op.Ints("nodes_treeids");
  const Ints ids = op.Ints("nodes_nodeids");
  const Ints features = op.Ints("nodes_featureids");
  const Ints if_true = op.Ints("nodes_truenodeids");
  const Ints if_false = op.Ints("nodes_falsenodeids");
  const Ints missing = MissingTracks(op, ids.size());
  const std::vector<std::string> modes = op.Strings("nodes_modes");
  KILN_ASSIGN_OR_RETURN(const Numbers values,
                        ListedNumbers(op, "nodes_values"));
  KILN_RETURN_IF_ERROR(RequireParallel(
      "nodes", {trees.size(), ids.size(), features.size(), if_true.size(),
                if_false.size(), modes.size(), values.size()}));
  NodeNames names;
  for (size_t k = 0; k < ids.size(); ++k) {
    KILN_RETURN_IF_ERROR(names.Add(trees[k], ids[k]));
  }
  Forest forest;
  std::vector<bool> is_child(ids.size());
  for (size_t k = 0; k < ids.size(); ++k) {
    Forest::Node& node = forest.nodes.emplace_back();
    KILN_ASSIGN_OR_RETURN(node.test, NamedTest(modes[k]));
    if (node.test == Forest::Test::kLeaf) continue;
    node.feature = features[k];
    node.values = {values[k]};
    node.true_if_missing = missing[k] != 0;
    KILN_ASSIGN_OR_RETURN(node.if_true, names.Position(trees[k], if_true[k]));
    KILN_ASSIGN_OR_RETURN(node.if_false, names.Position(trees[k], if_false[k]));
    is_child[node.if_true] = is_child[node.if_false] = true;
  }
  // A tree's root is its first node that is no other's child.
  absl::flat_hash_set<int64_t> rootless(trees.begin(), trees.end());
  for (int64_t k = 0; k < std::ssize(ids); ++k) {
    if (!is_child[k] && rootless.erase(trees[k]) > 0) forest.roots.push_back(k);
  }
  if (!rootless.empty()) return Invalid("a tree has a cycle");
  KILN_RETURN_IF_ERROR(ReadVotes(op, prefix, names, forest));
  return forest;
}

// `base` has a number for each target, one for all, or none.
absl::StatusOr<Value> ScoresFrom(OpContext& op, const Forest& forest,
                                 const Numbers& base) {
  KILN_ASSIGN_OR_RETURN(
      const Value scores,
      ForestScores(op.b, forest, FeatureRows(op.b, op.input(0))));
  if (base.empty()) return scores;
  if (base.size() > 1 && std::ssize(base) != forest.target_count) {
    return Invalid("base_values must have ", forest.target_count, " elements");
  }
  const Value offsets = op.b.Constant(ListOf(base, DType::kF64));
  return op.b.Map(DType::kF64, scores.shape(),
                  [&](const Index& i) { return scores(i) + offsets(i[1]); });
}

absl::Status LowerTreeEnsembleRegressor(OpContext& op) {
  KILN_ASSIGN_OR_RETURN(Forest forest, ReadNamedForest(op, "target"));
  forest.target_count = op.Int("n_targets", 1);
  if (op.has_attribute("aggregate_function")) {
    KILN_ASSIGN_OR_RETURN(
        forest.aggregate,
        Choice<Forest::Aggregate>(op, "aggregate_function",
                                  {"AVERAGE", "SUM", "MIN", "MAX"}));
  }
  KILN_ASSIGN_OR_RETURN(const Numbers base, ListedNumbers(op, "base_values"));
  KILN_ASSIGN_OR_RETURN(const Value scores, ScoresFrom(op, forest, base));
  return SetRegression(op, scores);
}

// Exporters give two classes one score, that of the second, under either's
// number. It is a probability if no weight is negative and nothing makes it
// one.
absl::StatusOr<Value> BinaryScores(OpContext& op, Forest forest, Numbers base,
                                   int64_t target) {
  KILN_ASSIGN_OR_RETURN(const PostTransform transform, NamedPostTransform(op));
  bool is_probability =
      transform == PostTransform::kNone || transform == PostTransform::kProbit;
  for (Forest::Node& node : forest.nodes) {
    for (Forest::Vote& vote : node.votes) {
      vote.target = 0;
      is_probability = is_probability && vote.weight >= 0;
    }
  }
  if (base.size() == 2) base = {base[target]};
  KILN_ASSIGN_OR_RETURN(const Value second, ScoresFrom(op, forest, base));
  return BothClasses(op.b, second, is_probability ? 1 : 0);
}

absl::Status LowerTreeEnsembleClassifier(OpContext& op) {
  KILN_ASSIGN_OR_RETURN(const Tensor labels, ClassLabels(op));
  KILN_ASSIGN_OR_RETURN(Forest forest, ReadNamedForest(op, "class"));
  KILN_ASSIGN_OR_RETURN(const Numbers base, ListedNumbers(op, "base_values"));
  const Ints ids = op.Ints("class_ids");
  const auto all_are = [&](int64_t id) {
    return std::ranges::count(ids, id) == std::ssize(ids);
  };
  const bool binary = labels.size() == 2 && (all_are(0) || all_are(1));
  forest.target_count = binary ? 1 : labels.size();
  KILN_ASSIGN_OR_RETURN(
      const Value exact,
      binary ? BinaryScores(op, std::move(forest), base, all_are(0) ? 0 : 1)
             : ScoresFrom(op, forest, base));
  // Classes that tie but for the rounding of their weights should still tie.
  const Value scores = op.b.Cast(DType::kF32, exact);
  return SetClassification(op, labels, scores, scores);
}

absl::StatusOr<int64_t> Within(int64_t value, size_t count,
                               std::string_view what) {
  if (value >= 0 && std::cmp_less(value, count)) return value;
  return Invalid(what, " cannot be ", value);
}

// The leaves follow the branches.
absl::StatusOr<Forest> ReadForest(const OpContext& op) {
  const Ints features = op.Ints("nodes_featureids");
  const Ints if_true = op.Ints("nodes_truenodeids");
  const Ints if_false = op.Ints("nodes_falsenodeids");
  const Ints true_is_leaf = op.Ints("nodes_trueleafs");
  const Ints false_is_leaf = op.Ints("nodes_falseleafs");
  const Ints targets = op.Ints("leaf_targetids");
  const size_t count = features.size();
  const Ints missing = MissingTracks(op, count);
  KILN_ASSIGN_OR_RETURN(const Numbers modes, TensorNumbers(op, "nodes_modes"));
  KILN_ASSIGN_OR_RETURN(const Numbers splits,
                        TensorNumbers(op, "nodes_splits"));
  KILN_ASSIGN_OR_RETURN(const Numbers weights,
                        TensorNumbers(op, "leaf_weights"));
  KILN_ASSIGN_OR_RETURN(const Numbers members,
                        TensorNumbers(op, "membership_values"));
  KILN_RETURN_IF_ERROR(RequireParallel(
      "nodes", {count, if_true.size(), if_false.size(), true_is_leaf.size(),
                false_is_leaf.size(), modes.size(), splits.size()}));
  KILN_RETURN_IF_ERROR(
      RequireParallel("leaf", {targets.size(), weights.size()}));
  const auto child = [&](int64_t id, int64_t leaf) -> absl::StatusOr<int64_t> {
    if (leaf == 0) return Within(id, count, "a node's child");
    KILN_RETURN_IF_ERROR(Within(id, targets.size(), "a node's leaf").status());
    return id + count;
  };
  Forest forest;
  size_t member = 0;
  for (size_t k = 0; k < count; ++k) {
    if (!(modes[k] >= 0 && modes[k] < static_cast<int>(Forest::Test::kLeaf))) {
      return Invalid("a node's mode is unknown");
    }
    Forest::Node node = {static_cast<Forest::Test>(static_cast<int>(modes[k])),
                         features[k],
                         {splits[k]},
                         missing[k] != 0};
    if (node.test == Forest::Test::kMember) {
      node.values.clear();
      while (member < members.size() && !std::isnan(members[member++])) {
        node.values.push_back(members[member - 1]);
      }
    }
    KILN_ASSIGN_OR_RETURN(node.if_true, child(if_true[k], true_is_leaf[k]));
    KILN_ASSIGN_OR_RETURN(node.if_false, child(if_false[k], false_is_leaf[k]));
    forest.nodes.push_back(std::move(node));
  }
  for (size_t k = 0; k < targets.size(); ++k) {
    forest.nodes.push_back({.votes = {{targets[k], weights[k]}}});
  }
  for (const int64_t root : op.Ints("tree_roots")) {
    KILN_ASSIGN_OR_RETURN(forest.roots.emplace_back(),
                          Within(root, count, "a tree's root"));
  }
  return forest;
}

absl::Status LowerTreeEnsemble(OpContext& op) {
  KILN_ASSIGN_OR_RETURN(Forest forest, ReadForest(op));
  KILN_ASSIGN_OR_RETURN(
      const int64_t aggregate,
      Within(op.Int("aggregate_function", 1), 4, "aggregate_function"));
  KILN_ASSIGN_OR_RETURN(
      const int64_t transform,
      Within(op.Int("post_transform", 0), 5, "post_transform"));
  forest.aggregate = static_cast<Forest::Aggregate>(aggregate);
  forest.target_count = op.Int("n_targets", 1);
  KILN_ASSIGN_OR_RETURN(const Value scores, ScoresFrom(op, forest, {}));
  const DType dtype = op.input(0).dtype();
  return op.SetOutput(
      0,
      op.b.Cast(dtype, Transformed(op.b, op.b.Cast(ComputeType(dtype), scores),
                                   static_cast<PostTransform>(transform))));
}

}  // namespace

absl::Span<const Operator> MlTreeOperators() {
  static constexpr Operator kOperators[] = {
      Ml("TreeEnsemble", LowerTreeEnsemble),
      Ml("TreeEnsembleClassifier", LowerTreeEnsembleClassifier),
      Ml("TreeEnsembleRegressor", LowerTreeEnsembleRegressor),
  };
  return kOperators;
}

}  // namespace kiln::importer
