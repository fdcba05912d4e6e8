#ifndef KILN_COMPILER_IMPORTER_SCHEMAS_H_
#define KILN_COMPILER_IMPORTER_SCHEMAS_H_

// What ONNX's own definitions say about operators.

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/importer/model.h"

namespace kiln::importer {

// One version of one operator.
struct Schema {
  struct Input {
    std::string name;
    std::string constraint;  // inputs that share one share their type
    std::set<DType> dtypes;  // of the tensors that it takes
    bool optional = false;
    bool variadic = false;
  };
  struct AttributeRule {
    std::string kind;
    bool required = false;
  };
  std::string domain;
  std::string name;
  int since = 0;
  bool has_body = false;
  int min_inputs = 0;
  int max_inputs = 0;
  int min_outputs = 0;
  int max_outputs = 0;
  std::vector<Input> inputs;
  std::map<std::string, AttributeRule, std::less<>> attributes;
};

// Oldest first; empty if ONNX does not define the operator.
const std::vector<Schema>& SchemaHistory(const std::string& domain,
                                         const std::string& name);
// The version in force for the node, or the first if its opset is older than
// that, as in exports for runtimes that had the operator early. May be null.
const Schema* FindSchema(const OnnxNode& node);
// The domain and name of every operator, in order.
std::set<std::pair<std::string, std::string>> SchemaNames();
// Nothing for a domain that is not ONNX's.
std::optional<int> NewestOpset(const std::string& domain);

// The function that ONNX defines the node by, given the types of its inputs.
absl::StatusOr<OnnxFunction> BuildFunctionBody(
    const OnnxNode& node, const Attributes& attributes,
    absl::Span<const DeclaredType> input_types);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_SCHEMAS_H_
