#ifndef KILN_COMPILER_IMPORTER_SURVEY_H_
#define KILN_COMPILER_IMPORTER_SURVEY_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "compiler/importer/model.h"

namespace kiln::importer {

// Null unless the user supplies the node's operator.
const UserOperator* FindUserOperator(absl::Span<const UserOperator> operators,
                                     const OnnxNode& node);

// What a walk over a model finds before anything is lowered. Each function that
// is called counts once.
struct Survey {
  struct Use {
    const OnnxNode* first = nullptr;
    int64_t count = 0;
  };
  std::map<std::string, int64_t> operator_counts;
  std::map<std::string, Use> unsupported;
  int64_t nodes = 0;  // with functions inlined
  int64_t weight_count = 0;
  int64_t weight_bytes = 0;
  // The first faulty tensor, opset or function, or limit passed.
  absl::Status fault;
};

// Arranges the functions that the model's graph calls.
Survey SurveyModel(OnnxModel& model,
                   absl::Span<const UserOperator> user_operators);

// One diagnostic for all the unsupported operators, or else the fault.
absl::Status Verdict(const Survey& survey);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_SURVEY_H_
