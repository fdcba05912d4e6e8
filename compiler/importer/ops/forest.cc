#include "compiler/importer/ops/forest.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/importer/ops/lookup.h"
#include "compiler/importer/ops/operands.h"
#include "compiler/importer/ops/sorting.h"
#include "runtime/ops/forest.h"

namespace kiln::importer {
namespace {

// Features are compared by the OrderKey of their doubles. No number has the
// lowest key, and ranges wrap, so one range can hold NaN along with either end.
constexpr int64_t kLowestKey = std::numeric_limits<int64_t>::min();
constexpr int64_t kNanKey = std::numeric_limits<int64_t>::max();

int64_t Key(double number) {
  const auto size = std::bit_cast<int64_t>(std::abs(number));
  return number < 0 ? -size : size;
}

// A node whose test is whether a key is in a range, or a leaf.
struct Step {
  bool leaf = false;
  kiln_tree_node node = {};
  int64_t inside = 0;
  int64_t outside = 0;
};

// Turns a forest into the tables of runtime/ops/forest.h.
class Packer {
 public:
  absl::Status Pack(const Forest& forest) {
    for (const Forest::Node& node : forest.nodes) {
      if (node.test != Forest::Test::kLeaf) columns_[node.feature] = 0;
    }
    for (uint32_t next = 0; auto& [feature, column] : columns_) column = next++;
    steps_.resize(forest.nodes.size());
    for (size_t k = 0; k < forest.nodes.size(); ++k) {
      const Forest::Node& node = forest.nodes[k];
      KILN_ASSIGN_OR_RETURN(const Step step, node.test == Forest::Test::kLeaf
                                                 ? Leaf(forest, node)
                                                 : Branch(node));
      steps_[k] = step;
    }
    depths_.assign(steps_.size(), kUnseen);
    for (const int64_t root : forest.roots) {
      const size_t slot = Reserve(1);
      KILN_RETURN_IF_ERROR(PlaceBelow(root));
      Place(root, slot);
      trees_.push_back(
          {static_cast<uint32_t>(slot), static_cast<uint32_t>(depths_[root])});
    }
    return absl::OkStatus();
  }

  // The features that the keys' columns stand for, in ascending order.
  std::vector<int64_t> features() const {
    std::vector<int64_t> features;
    for (const auto& [feature, column] : columns_) features.push_back(feature);
    return features;
  }

  std::vector<Value> Tables(GraphBuilder& b) const {
    return {Words(b, nodes_), Words(b, trees_),
            b.Constant(ListOf(targets_, DType::kU32)),
            b.Constant(ListOf(weights_, DType::kF64))};
  }

 private:
  static constexpr int64_t kUnseen = -1;
  static constexpr int64_t kOpen = -2;

  template <typename Record>
  static Value Words(GraphBuilder& b, const std::vector<Record>& records) {
    Tensor words(DType::kU64, {std::ssize(records), sizeof(Record) / 8});
    if (!records.empty()) {
      std::memcpy(words.mutable_data(), records.data(), words.byte_size());
    }
    return b.Constant(words);
  }

  absl::StatusOr<Step> Leaf(const Forest& forest, const Forest::Node& node) {
    const uint64_t first = weights_.size();
    for (const Forest::Vote& vote : node.votes) {
      if (vote.target < 0 || vote.target >= forest.target_count) {
        return Invalid("a leaf's target, ", vote.target, ", is out of range");
      }
      if (vote.weight == 0 && forest.aggregate <= Forest::Aggregate::kSum) {
        continue;
      }
      targets_.push_back(vote.target);
      weights_.push_back(vote.weight);
    }
    // Walks are fastest when every leaf has one vote.
    if (weights_.size() == first &&
        forest.aggregate <= Forest::Aggregate::kSum) {
      targets_.push_back(0);
      weights_.push_back(0);
    }
    return Step{true, {first | (weights_.size() - first) << 32, ~uint64_t{0}}};
  }

  absl::StatusOr<Step> Branch(const Forest::Node& node) {
    if (node.feature < 0) return Invalid("a node's feature is negative");
    std::vector<int64_t> keys;
    for (const double value : node.values) {
      if (!std::isnan(value)) keys.push_back(Key(value));
    }
    using enum Forest::Test;
    if (node.test == kNe) {
      return Among(node.feature, keys, node.if_false, node.if_true);
    }
    if (node.test == kEq || node.test == kMember || keys.empty()) {
      if (node.true_if_missing) keys.push_back(kNanKey);
      std::ranges::sort(keys);
      keys.erase(std::ranges::unique(keys).begin(), keys.end());
      return Among(node.feature, keys, node.if_true, node.if_false);
    }
    if (node.test == kLe || node.test == kLt) {
      return Range(node.feature, node.true_if_missing ? kNanKey : kLowestKey,
                   keys[0] - (node.test == kLt), node.if_true, node.if_false);
    }
    return Range(node.feature, keys[0] + (node.test == kGt),
                 kNanKey - !node.true_if_missing, node.if_true, node.if_false);
  }

  Step Range(int64_t feature, uint64_t low, uint64_t high, int64_t inside,
             int64_t outside) {
    return {false, {low, high - low, columns_[feature]}, inside, outside};
  }

  // A binary search of sorted keys.
  Step Among(int64_t feature, absl::Span<const int64_t> keys, int64_t found,
             int64_t absent) {
    if (keys.size() <= 1) {
      const int64_t key = keys.empty() ? kLowestKey : keys[0];
      return Range(feature, key, key, found, absent);
    }
    const size_t half = keys.size() / 2;
    const Step lower = Among(feature, keys.first(half), found, absent);
    const Step upper = Among(feature, keys.subspan(half), found, absent);
    steps_.insert(steps_.end(), {lower, upper});
    return Range(feature, kLowestKey, keys[half - 1], std::ssize(steps_) - 2,
                 std::ssize(steps_) - 1);
  }

  size_t Reserve(size_t count) {
    nodes_.resize(nodes_.size() + count);
    return nodes_.size() - count;
  }

  void Place(int64_t step, size_t slot) {
    nodes_[slot] = steps_[step].node;
    if (steps_[step].leaf) nodes_[slot].next = slot;
  }

  // Gives each branch a pair of slots for its children, which may be shared
  // with other branches. It does not recurse, as a tree may be a long chain.
  absl::Status PlaceBelow(int64_t root) {
    std::vector<int64_t> path = {root};
    while (!path.empty()) {
      const int64_t at = path.back();
      Step& step = steps_[at];
      if (step.leaf) depths_[at] = 0;
      if (depths_[at] == kUnseen) {
        depths_[at] = kOpen;
        step.node.next = Reserve(2);
        if (depths_[step.inside] == kOpen || depths_[step.outside] == kOpen) {
          return Invalid("a tree has a cycle");
        }
        path.insert(path.end(), {step.outside, step.inside});
        continue;
      }
      if (depths_[at] == kOpen) {
        depths_[at] = 1 + std::max(depths_[step.inside], depths_[step.outside]);
        Place(step.inside, step.node.next);
        Place(step.outside, step.node.next + 1);
      }
      path.pop_back();
    }
    return absl::OkStatus();
  }

  std::vector<Step> steps_;
  std::vector<int64_t> depths_;
  std::map<int64_t, uint32_t> columns_;
  std::vector<kiln_tree_node> nodes_;
  std::vector<kiln_tree> trees_;
  std::vector<int64_t> targets_;
  std::vector<double> weights_;
};

int Combination(Forest::Aggregate aggregate) {
  if (aggregate == Forest::Aggregate::kMin) return KILN_VOTES_MIN;
  return aggregate == Forest::Aggregate::kMax ? KILN_VOTES_MAX : KILN_VOTES_SUM;
}

}  // namespace

absl::StatusOr<Value> ForestScores(GraphBuilder& b, const Forest& forest,
                                   const Value& x) {
  if (forest.target_count < 1 ||
      forest.target_count > std::numeric_limits<int32_t>::max()) {
    return Invalid("it cannot have ", forest.target_count, " targets");
  }
  Packer packer;
  KILN_RETURN_IF_ERROR(packer.Pack(forest));
  const std::vector<int64_t> used = packer.features();
  const int64_t last = used.empty() ? -1 : used.back();
  KILN_RETURN_IF_ERROR(b.Require(
      Gt(x.dim(1), last),
      absl::StrCat("the trees read feature ", last, " of ", x.TypeString())));
  const Value features = b.Constant(ListOf(used));
  const Value keys =
      b.Map(DType::kI64, {x.dim(0), features.size()}, [&](const Index& i) {
        const bool all = last + 1 == std::ssize(used);
        const Expr feature = all ? Expr(i[1]) : features(i[1]);
        return OrderKey(Cast(DType::kF64, x(i[0], feature)));
      });
  std::vector<Value> inputs = packer.Tables(b);
  inputs.insert(inputs.begin(), keys);
  const int64_t trees = std::ssize(forest.roots);
  const Value scores =
      b.Call("walk_forest", inputs,
             {x.dim(0), trees, keys.dim(1), forest.target_count,
              Combination(forest.aggregate)},
             {Value(DType::kF64, {x.dim(0), forest.target_count})})[0];
  return MapElements(b, DType::kF64, scores, [&](const Expr& score) {
    if (forest.aggregate == Forest::Aggregate::kSum) return score;
    if (forest.aggregate == Forest::Aggregate::kAverage) return score / trees;
    return Select(IsNan(score), Like(score, 0), score);
  });
}

}  // namespace kiln::importer
