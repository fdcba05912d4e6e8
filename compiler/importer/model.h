#ifndef KILN_COMPILER_IMPORTER_MODEL_H_
#define KILN_COMPILER_IMPORTER_MODEL_H_

// An ONNX model as plain structs, so that few files need protobuf.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"
#include "compiler/importer/importer.h"
#include "compiler/importer/limits.h"

namespace onnx {
class AttributeProto;
}  // namespace onnx

namespace kiln::importer {

// A type as the model declares it. An unnamed symbol has an empty name.
struct DeclaredType {
  Port::Kind kind = Port::Kind::kTensor;
  bool optional = false;
  std::optional<DType> dtype;  // of the elements, or of a map's values
  DType key_dtype = DType::kI64;
  std::optional<ShapeSpec> shape;
  std::string problem;  // why Kiln cannot hold such a value, if it cannot
};

struct Declaration {
  std::string name;
  DeclaredType type;
};

// A tensor in the model. A fault in it matters only once it is used.
struct StoredTensor {
  absl::Status status;
  DType dtype = DType::kF32;
  std::vector<int64_t> shape;
  Tensor data;  // for a 2- or 4-bit type, the packed bytes
  Value value;  // `data`, unless that holds strings
};

struct Initializer {
  std::string name;
  StoredTensor tensor;
};

struct OnnxGraph;

struct Attribute {
  std::string name;
  std::string kind;       // as ONNX spells it: "INT", "FLOATS", "GRAPH"
  std::string reference;  // to an attribute of the enclosing function
  std::vector<int64_t> ints;
  std::vector<double> floats;
  std::vector<std::string> strings;
  std::shared_ptr<const StoredTensor> tensor;
  std::shared_ptr<OnnxGraph> graph;
  std::shared_ptr<const DeclaredType> type;
  // For ONNX's builders of function bodies.
  std::shared_ptr<const onnx::AttributeProto> proto;
};

// A node's attributes by name, with references resolved.
using Attributes = std::map<std::string_view, const Attribute*>;

struct OnnxNode {
  std::string name;
  std::string op_type;
  std::string domain;  // empty for ai.onnx
  std::string overload;
  int opset = 0;  // 0 if the domain is not imported
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;
};

struct OnnxGraph {
  std::vector<Declaration> inputs;
  std::vector<Declaration> outputs;
  std::map<std::string, DeclaredType> value_types;  // may be stale
  std::vector<Initializer> initializers;
  std::vector<OnnxNode> nodes;
};

struct OnnxFunction {
  OnnxGraph body;
  std::vector<Attribute> defaults;
};

struct OnnxModel {
  int64_t ir_version = 0;
  std::string producer;
  std::map<std::string, int> opsets;
  OnnxGraph graph;
  std::map<std::string, OnnxFunction> functions;  // by FunctionKey
};

// "Name", or "domain.Name".
std::string QualifiedName(const OnnxNode& node);
std::string FunctionKey(std::string_view domain, std::string_view name,
                        std::string_view overload);
// Null unless the node calls one of the model's functions.
const OnnxFunction* FindFunction(const OnnxModel& model, const OnnxNode& node);
Origin OriginOf(const OnnxNode& node);
// The graph's inputs that have no initializer.
std::vector<Declaration> RequiredInputs(const OnnxGraph& graph);
std::string ToString(const DeclaredType& type);

// Between element types and their numbers in ONNX.
absl::StatusOr<DType> DTypeFromOnnx(int64_t number);
int OnnxTypeNumber(DType type);

// A name from the model, in quotes and safe to print.
std::string Quote(std::string_view name);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_MODEL_H_
