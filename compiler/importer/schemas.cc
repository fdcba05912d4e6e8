#include "compiler/importer/schemas.h"

#include <algorithm>
#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "compiler/importer/model_proto.h"
#include "compiler/importer/op_context.h"
#include "onnx/defs/schema.h"

namespace kiln::importer {
namespace {

using onnx::OpSchema;
using onnx::OpSchemaRegistry;

Schema::Input ToInput(const OpSchema::FormalParameter& formal) {
  Schema::Input input = {
      .name = formal.GetName(),
      .constraint = formal.GetIsHomogeneous() ? formal.GetTypeStr() : "",
      .optional = formal.GetOption() == OpSchema::Optional,
      .variadic = formal.GetOption() == OpSchema::Variadic};
  for (const onnx::DataType name : formal.GetTypes()) {
    // Such as "tensor(float)".
    std::string_view element = *name;
    onnx::TensorProto::DataType number = {};
    if (!absl::ConsumePrefix(&element, "tensor(") ||
        !onnx::TensorProto::DataType_Parse(
            absl::AsciiStrToUpper(absl::StripSuffix(element, ")")), &number)) {
      continue;
    }
    const absl::StatusOr<DType> dtype = DTypeFromOnnx(number);
    if (dtype.ok()) input.dtypes.insert(*dtype);
  }
  return input;
}

Schema ToSchema(const OpSchema& source) {
  Schema schema = {
      .domain = source.domain(),
      .name = source.Name(),
      .since = source.SinceVersion(),
      .has_body = source.HasFunction() || source.HasContextDependentFunction(),
      .min_inputs = source.min_input(),
      .max_inputs = source.max_input(),
      .min_outputs = source.min_output(),
      .max_outputs = source.max_output()};
  for (const auto& formal : source.inputs()) {
    schema.inputs.push_back(ToInput(formal));
  }
  for (const auto& [name, attribute] : source.attributes()) {
    schema.attributes[name] = {
        std::string(onnx::AttributeProto::AttributeType_Name(attribute.type)),
        attribute.required};
  }
  return schema;
}

onnx::TypeProto ToProto(const DeclaredType& type) {
  onnx::TypeProto proto;
  if (!type.dtype) return proto;
  onnx::TypeProto::Tensor& tensor = *proto.mutable_tensor_type();
  tensor.set_elem_type(OnnxTypeNumber(*type.dtype));
  if (!type.shape) return proto;
  onnx::TensorShapeProto& shape = *tensor.mutable_shape();
  for (const auto& dim : *type.shape) {
    auto& added = *shape.add_dim();
    if (const auto* size = std::get_if<int64_t>(&dim)) {
      added.set_dim_value(*size);
    }
  }
  return proto;
}

onnx::NodeProto ToProto(const OnnxNode& node, const Attributes& attributes) {
  onnx::NodeProto proto;
  proto.set_op_type(node.op_type);
  proto.set_domain(node.domain);
  for (const std::string& name : node.inputs) proto.add_input(name);
  for (const std::string& name : node.outputs) proto.add_output(name);
  for (const auto& [name, attribute] : attributes) {
    onnx::AttributeProto& copy = *proto.add_attribute();
    copy = *attribute->proto;
    copy.set_name(std::string(name));
  }
  return proto;
}

// A body may be written in a later opset than its operator.
int BodyVersion(const std::vector<int>& versions, int opset) {
  const auto later = std::ranges::upper_bound(versions, opset);
  return later == versions.begin() ? *later : *(later - 1);
}

}  // namespace

const std::vector<Schema>& SchemaHistory(const std::string& domain,
                                         const std::string& name) {
  static absl::NoDestructor<
      std::map<std::pair<std::string, std::string>, std::vector<Schema>>>
      histories;
  const auto [entry, added] = histories->try_emplace({domain, name});
  std::vector<Schema>& history = entry->second;
  if (added) {
    for (const OpSchema* schema = OpSchemaRegistry::Schema(name, domain);
         schema != nullptr; schema = OpSchemaRegistry::Schema(
                                name, schema->SinceVersion() - 1, domain)) {
      history.insert(history.begin(), ToSchema(*schema));
    }
  }
  return history;
}

const Schema* FindSchema(const OnnxNode& node) {
  const std::vector<Schema>& history = SchemaHistory(node.domain, node.op_type);
  if (history.empty()) return nullptr;
  const auto later =
      std::ranges::upper_bound(history, node.opset, {}, &Schema::since);
  return later == history.begin() ? &*later : &*(later - 1);
}

std::set<std::pair<std::string, std::string>> SchemaNames() {
  std::set<std::pair<std::string, std::string>> names;
  for (const OpSchema& schema : OpSchemaRegistry::get_all_schemas()) {
    names.emplace(schema.domain(), schema.Name());
  }
  return names;
}

std::optional<int> NewestOpset(const std::string& domain) {
  const auto& ranges = OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  const auto range = ranges.find(domain);
  if (range == ranges.end()) return std::nullopt;
  return range->second.second;
}

absl::StatusOr<OnnxFunction> BuildFunctionBody(
    const OnnxNode& node, const Attributes& attributes,
    absl::Span<const DeclaredType> input_types) {
  const OpSchema& schema = *OpSchemaRegistry::Schema(
      node.op_type, FindSchema(node)->since, node.domain);
  const auto function = std::make_shared<onnx::FunctionProto>();
  int version = 0;
  if (schema.HasContextDependentFunction()) {
    version = BodyVersion(schema.context_dependent_function_opset_versions(),
                          node.opset);
    std::vector<onnx::TypeProto> types;
    for (const DeclaredType& type : input_types) types.push_back(ToProto(type));
    const onnx::NodeProto proto = ToProto(node, attributes);
    const onnx::FunctionBodyBuildContextImpl context(proto, types);
    try {
      if (!schema.BuildContextDependentFunction(context, *function, version)) {
        return Invalid(
            "ONNX does not define it for these inputs and attributes");
      }
    } catch (const std::exception& error) {
      return Invalid(error.what());
    }
  } else {
    version = BodyVersion(schema.function_opset_versions(), node.opset);
    *function = *schema.GetFunction(version);
  }
  for (const auto& [name, attribute] : schema.attributes()) {
    if (attribute.default_value.has_name()) {
      *function->add_attribute_proto() = attribute.default_value;
    }
  }
  // Bodies in other domains use ai.onnx without importing it.
  std::map<std::string, int> opsets = {{"", NewestOpset("").value_or(0)}};
  opsets[node.domain] = version;
  return TakeFunction(function, opsets);
}

}  // namespace kiln::importer
