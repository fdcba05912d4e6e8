#ifndef KILN_COMPILER_IMPORTER_OPS_FOREST_H_
#define KILN_COMPILER_IMPORTER_OPS_FOREST_H_

#include <cstdint>
#include <vector>

#include "compiler/importer/op_context.h"
#include "compiler/support/status.h"

namespace kiln::importer {

// Decision trees, as any of ONNX's three operators gives them. Nothing about
// them has been checked, except that every position is in range.
struct Forest {
  // The enumerators are in the order of TreeEnsemble's numbers for them.
  enum class Test : uint8_t { kLe, kLt, kGe, kGt, kEq, kNe, kMember, kLeaf };
  enum class Aggregate : uint8_t { kAverage, kSum, kMin, kMax };

  struct Vote {
    int64_t target;
    double weight;
  };
  struct Node {
    Test test = Test::kLeaf;
    int64_t feature = 0;
    std::vector<double> values;  // one threshold, or the members
    bool true_if_missing = false;
    int64_t if_true = 0;  // positions in `nodes`
    int64_t if_false = 0;
    std::vector<Vote> votes;  // of a leaf
  };

  std::vector<Node> nodes;
  std::vector<int64_t> roots;
  int64_t target_count = 1;
  Aggregate aggregate = Aggregate::kSum;
};

// f64[rows, targets] for x[rows, features]. A target without votes scores 0.
absl::StatusOr<Value> ForestScores(GraphBuilder& b, const Forest& forest,
                                   const Value& x);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_FOREST_H_
