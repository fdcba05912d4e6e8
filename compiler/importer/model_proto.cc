#include "compiler/importer/model_proto.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "compiler/importer/tensor_proto.h"
#include "onnx/onnx_pb.h"

namespace kiln::importer {
namespace {

using onnx::AttributeProto;
using Opsets = std::map<std::string, int>;

std::string Domain(const std::string& name) {
  return name == "ai.onnx" ? "" : name;
}

template <typename Proto>
Opsets ImportedOpsets(const Proto& proto, Opsets opsets) {
  for (const onnx::OperatorSetIdProto& opset : proto.opset_import()) {
    opsets[Domain(opset.domain())] = static_cast<int>(std::clamp<int64_t>(
        opset.version(), 0, std::numeric_limits<int>::max()));
  }
  return opsets;
}

// Exporters have several ways to say "unknown", and those share no symbol.
ShapeSpec::value_type ToDim(const onnx::TensorShapeProto::Dimension& dim) {
  if (dim.has_dim_value() && dim.dim_value() != -1) return dim.dim_value();
  const std::string& name = dim.dim_param();
  return name == "?" || name == "None" || name == "-1" ? "" : name;
}

template <typename TensorType>
void ReadTensorType(const TensorType& proto, DeclaredType& type) {
  if (const absl::StatusOr<DType> dtype = DTypeFromOnnx(proto.elem_type());
      dtype.ok()) {
    type.dtype = *dtype;
  } else {
    type.problem = dtype.status().message();
  }
  if (!proto.has_shape()) return;
  if (const absl::Status rank = CheckRank(proto.shape().dim_size());
      !rank.ok()) {
    type.dtype.reset();
    type.problem = rank.message();
    return;
  }
  ShapeSpec& shape = type.shape.emplace();
  for (const auto& dim : proto.shape().dim()) shape.push_back(ToDim(dim));
}

DeclaredType ToType(const onnx::TypeProto& outermost) {
  DeclaredType type;
  const onnx::TypeProto* proto = &outermost;
  if (proto->has_optional_type()) {
    type.optional = true;
    proto = &proto->optional_type().elem_type();
  }
  if (proto->has_sequence_type()) {
    type.kind = Port::Kind::kSequence;
    proto = &proto->sequence_type().elem_type();
  }
  if (proto->has_map_type()) {
    type.kind = type.kind == Port::Kind::kSequence ? Port::Kind::kSequenceOfMaps
                                                   : Port::Kind::kMap;
    type.key_dtype =
        DTypeFromOnnx(proto->map_type().key_type()).value_or(DType::kI64);
    proto = &proto->map_type().value_type();
  }
  if (proto->has_tensor_type()) {
    ReadTensorType(proto->tensor_type(), type);
  } else if (proto->value_case() == onnx::TypeProto::VALUE_NOT_SET) {
    type.problem = "the model gives it no type";
  } else {
    type.problem =
        "sparse, opaque and nested container types are not supported";
  }
  return type;
}

// The first IR version had no field for an attribute's type.
AttributeProto::AttributeType KindOf(const AttributeProto& proto) {
  if (proto.type() != AttributeProto::UNDEFINED) return proto.type();
  if (proto.has_i()) return AttributeProto::INT;
  if (proto.has_f()) return AttributeProto::FLOAT;
  if (proto.has_s()) return AttributeProto::STRING;
  if (proto.has_t()) return AttributeProto::TENSOR;
  if (proto.has_g()) return AttributeProto::GRAPH;
  if (proto.floats_size() > 0) return AttributeProto::FLOATS;
  if (proto.strings_size() > 0) return AttributeProto::STRINGS;
  return AttributeProto::INTS;
}

class Converter {
 public:
  Converter(std::shared_ptr<void> owner, std::string path, Opsets opsets)
      : owner_(std::move(owner)),
        path_(std::move(path)),
        opsets_(std::move(opsets)) {}

  OnnxGraph ToGraph(onnx::GraphProto& proto) {
    OnnxGraph graph;
    for (const auto& input : proto.input()) {
      graph.inputs.push_back({input.name(), ToType(input.type())});
    }
    for (const auto& output : proto.output()) {
      graph.outputs.push_back({output.name(), ToType(output.type())});
      graph.value_types.emplace(output.name(), graph.outputs.back().type);
    }
    for (auto& tensor : *proto.mutable_initializer()) {
      graph.initializers.push_back({tensor.name(), TakeTensor(tensor, path_)});
    }
    for (auto& tensor : *proto.mutable_sparse_initializer()) {
      graph.initializers.push_back(
          {tensor.values().name(), TakeTensor(tensor, path_, sparse_bytes_)});
    }
    AddNodes(proto, graph);
    return graph;
  }

  OnnxFunction ToFunction(onnx::FunctionProto& proto, const Opsets& outer) {
    opsets_ = ImportedOpsets(proto, outer);
    OnnxFunction function;
    for (const std::string& name : proto.input()) {
      function.body.inputs.push_back({name, {}});
    }
    for (const std::string& name : proto.output()) {
      function.body.outputs.push_back({name, {}});
    }
    for (AttributeProto& attribute : *proto.mutable_attribute_proto()) {
      function.defaults.push_back(ToAttribute(attribute, false));
    }
    AddNodes(proto, function.body);
    return function;
  }

 private:
  template <typename Proto>
  void AddNodes(Proto& proto, OnnxGraph& graph) {
    for (const auto& value : proto.value_info()) {
      graph.value_types.emplace(value.name(), ToType(value.type()));
    }
    for (onnx::NodeProto& node : *proto.mutable_node()) {
      graph.nodes.push_back(ToNode(node));
    }
  }

  OnnxNode ToNode(onnx::NodeProto& proto) {
    OnnxNode node = {.name = proto.name(),
                     .op_type = proto.op_type(),
                     .domain = Domain(proto.domain()),
                     .overload = proto.overload(),
                     .inputs = {proto.input().begin(), proto.input().end()},
                     .outputs = {proto.output().begin(), proto.output().end()}};
    if (const auto opset = opsets_.find(node.domain); opset != opsets_.end()) {
      node.opset = opset->second;
    }
    // These may hold weights, and ONNX never builds a function body from them.
    const bool take = node.op_type == "Constant" || node.op_type == "If" ||
                      node.op_type == "Loop" || node.op_type == "Scan";
    for (AttributeProto& attribute : *proto.mutable_attribute()) {
      node.attributes.push_back(ToAttribute(attribute, take));
    }
    return node;
  }

  Attribute ToAttribute(AttributeProto& proto, bool take) {
    Attribute attribute = {
        .name = proto.name(),
        .kind = std::string(AttributeProto::AttributeType_Name(KindOf(proto))),
        .reference = proto.ref_attr_name(),
        .proto = {owner_, &proto}};
    if (!attribute.reference.empty()) return attribute;
    if (!take &&
        (proto.has_t() || proto.has_sparse_tensor() || proto.has_g())) {
      attribute.proto = std::make_shared<AttributeProto>(proto);
    }
    switch (KindOf(proto)) {
      case AttributeProto::INT:
        attribute.ints = {proto.i()};
        break;
      case AttributeProto::FLOAT:
        attribute.floats = {proto.f()};
        break;
      case AttributeProto::STRING:
        attribute.strings = {proto.s()};
        break;
      case AttributeProto::TENSOR:
        attribute.tensor = std::make_shared<StoredTensor>(
            TakeTensor(*proto.mutable_t(), path_));
        break;
      case AttributeProto::SPARSE_TENSOR:
        attribute.tensor = std::make_shared<StoredTensor>(
            TakeTensor(*proto.mutable_sparse_tensor(), path_, sparse_bytes_));
        break;
      case AttributeProto::GRAPH:
        attribute.graph =
            std::make_shared<OnnxGraph>(ToGraph(*proto.mutable_g()));
        break;
      case AttributeProto::TYPE_PROTO:
        attribute.type = std::make_shared<DeclaredType>(ToType(proto.tp()));
        break;
      default:
        attribute.ints.assign(proto.ints().begin(), proto.ints().end());
        attribute.floats.assign(proto.floats().begin(), proto.floats().end());
        attribute.strings.assign(proto.strings().begin(),
                                 proto.strings().end());
    }
    return attribute;
  }

  std::shared_ptr<void> owner_;
  std::string path_;
  Opsets opsets_;  // of the graph or function at hand
  int64_t sparse_bytes_ = 0;
};

}  // namespace

OnnxModel TakeModel(const std::shared_ptr<onnx::ModelProto>& proto,
                    const std::string& path) {
  OnnxModel model;
  model.ir_version = proto->ir_version();
  model.producer = absl::StripAsciiWhitespace(
      absl::StrCat(proto->producer_name(), " ", proto->producer_version()));
  // Before IR version 3 there was one opset, and no need to import it.
  model.opsets =
      ImportedOpsets(*proto, model.ir_version < 3 ? Opsets{{"", 1}} : Opsets{});
  Converter converter(proto, path, model.opsets);
  model.graph = converter.ToGraph(*proto->mutable_graph());
  for (onnx::FunctionProto& function : *proto->mutable_functions()) {
    model.functions[FunctionKey(Domain(function.domain()), function.name(),
                                function.overload())] =
        converter.ToFunction(function, model.opsets);
  }
  return model;
}

OnnxFunction TakeFunction(const std::shared_ptr<onnx::FunctionProto>& proto,
                          const Opsets& opsets) {
  return Converter(proto, "", {}).ToFunction(*proto, opsets);
}

}  // namespace kiln::importer
