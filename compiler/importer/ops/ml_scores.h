#ifndef KILN_COMPILER_IMPORTER_OPS_ML_SCORES_H_
#define KILN_COMPILER_IMPORTER_OPS_ML_SCORES_H_

// What the classifiers and regressors of ai.onnx.ml share.

#include <cstdint>
#include <string_view>

#include "compiler/importer/op_context.h"
#include "compiler/support/status.h"

namespace kiln::importer {

constexpr Operator Ml(std::string_view name, Lowering lower,
                      bool takes_containers = false) {
  return {name, lower, "", "ai.onnx.ml", takes_containers};
}

// The input as [rows, features], where a vector is one row.
Value FeatureRows(GraphBuilder& b, const Value& x);
// The strings or integers that name the classes; there is at least one.
absl::StatusOr<Tensor> ClassLabels(const OpContext& op);

// In the order of TreeEnsemble's numbers for them.
enum class PostTransform : uint8_t {
  kNone,
  kSoftmax,
  kLogistic,
  kSoftmaxZero,
  kProbit
};
absl::StatusOr<PostTransform> NamedPostTransform(const OpContext& op);
Value Transformed(GraphBuilder& b, const Value& scores,
                  PostTransform transform);

// Scores [rows, 2] from the second class's, [rows, 1]. The two add up to
// `total`.
Value BothClasses(GraphBuilder& b, const Value& second, double total);

// Sets the output from scores [rows, targets], transformed as the node says.
absl::Status SetRegression(OpContext& op, const Value& scores);
// Sets the label that has each row's first largest merit, and the scores.
absl::Status SetClassification(OpContext& op, const Tensor& labels,
                               const Value& merits, const Value& scores);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_ML_SCORES_H_
