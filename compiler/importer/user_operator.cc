#include "compiler/importer/user_operator.h"

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/strings/str_join.h"
#include "compiler/importer/node_view.h"
#include "compiler/importer/sizes.h"

namespace kiln::importer {
namespace {

using NamedDims = std::map<std::string, Dim>;

const DeclaredType* FindType(const OnnxGraph& graph, const std::string& name) {
  for (const Declaration& input : graph.inputs) {
    if (input.name == name) return &input.type;
  }
  const auto found = graph.value_types.find(name);
  return found == graph.value_types.end() ? nullptr : &found->second;
}

// What the symbols in the inputs' declared types stand for.
NamedDims NameDims(const OpContext& op, const OnnxGraph& graph) {
  NamedDims dims;
  for (int k = 0; k < op.input_count(); ++k) {
    const Value input = op.input(k);
    const DeclaredType* type = FindType(graph, op.node().onnx().inputs[k]);
    if (!input || type == nullptr || !type->shape ||
        std::ssize(*type->shape) != input.rank()) {
      continue;
    }
    for (int axis = 0; axis < input.rank(); ++axis) {
      const auto* name = std::get_if<std::string>(&(*type->shape)[axis]);
      if (name != nullptr && !name->empty())
        dims.emplace(*name, input.dim(axis));
    }
  }
  for (const Value& input : op.inputs()) {
    if (!input) continue;
    ForEachLeaf(input.size(),
                [&](Dim leaf) { dims.emplace(leaf.AsAtom()->name, leaf); });
  }
  return dims;
}

absl::StatusOr<Value> OutputType(OpContext& op, const OnnxGraph& graph,
                                 const std::string& name) {
  const DeclaredType* found = FindType(graph, name);
  const DeclaredType type = found != nullptr ? *found : DeclaredType();
  const Value like = op.input(0);
  const absl::Status unknown =
      Invalid("the type of its output ", Quote(name),
              " is not known; declare it in the model's value_info, with sizes "
              "or with the symbols of the node's inputs");
  if (type.kind != Port::Kind::kTensor || type.optional ||
      (!like && !(type.dtype && type.shape))) {
    return unknown;
  }
  const DType dtype = type.dtype ? *type.dtype : like.dtype();
  if (!type.shape) return Value(dtype, like.shape());
  const NamedDims named = NameDims(op, graph);
  Shape shape;
  for (const auto& dim : *type.shape) {
    if (const auto* size = std::get_if<int64_t>(&dim)) {
      shape.emplace_back(*size);
    } else if (named.contains(std::get<std::string>(dim))) {
      shape.push_back(named.at(std::get<std::string>(dim)));
    } else {
      return unknown;
    }
  }
  KILN_ASSIGN_OR_RETURN(shape, ValidShape(op.b, shape));
  return Value(dtype, shape);
}

// With a NUL after them, padded to whole integers.
void AppendBytes(std::string_view bytes, std::vector<Dim>& integers) {
  for (size_t at = 0; at <= bytes.size(); at += sizeof(int64_t)) {
    int64_t word = 0;
    bytes.copy(reinterpret_cast<char*>(&word), sizeof word, at);
    integers.emplace_back(word);
  }
}

void AppendRecord(DType type, const Shape& shape, std::string_view name,
                  std::string_view data, std::vector<Dim>& integers) {
  const size_t start = integers.size();
  integers.insert(integers.end(), {0, std::ssize(shape)});
  integers.insert(integers.end(), shape.begin(), shape.end());
  for (const std::string_view bytes : {Info(type).name, name, data}) {
    AppendBytes(bytes, integers);
  }
  integers[start] = static_cast<int64_t>(integers.size() - start);
}

absl::Status AppendAttribute(std::string_view name, const Attribute& attribute,
                             std::vector<Dim>& integers) {
  const std::string& kind = attribute.kind;
  const auto shape = [&](const auto& items) {
    return kind.ends_with('S') ? std::vector<int64_t>{std::ssize(items)}
                               : std::vector<int64_t>();
  };
  Tensor tensor;
  if (kind.starts_with("STRING")) {
    AppendRecord(DType::kString, MakeShape(shape(attribute.strings)), name,
                 absl::StrJoin(attribute.strings, std::string_view("\0", 1)),
                 integers);
    return absl::OkStatus();
  }
  if (kind.starts_with("INT")) {
    tensor =
        Tensor::FromInts(DType::kI64, shape(attribute.ints), attribute.ints);
  } else if (kind.starts_with("FLOAT")) {
    tensor = Tensor::FromDoubles(DType::kF32, shape(attribute.floats),
                                 attribute.floats);
  } else {
    return Invalid(
        "a supplied operator takes numbers and text as attributes, "
        "but ",
        Quote(name), " is of kind ", kind);
  }
  AppendRecord(tensor.dtype(), MakeShape(tensor.shape()), name,
               {reinterpret_cast<const char*>(tensor.data()),
                static_cast<size_t>(tensor.byte_size())},
               integers);
  return absl::OkStatus();
}

}  // namespace

absl::Status LowerUserOperator(OpContext& op, const UserOperator& user,
                               const OnnxGraph& graph) {
  std::vector<Value> inputs;
  for (const Item& item : op.node().inputs()) {
    if (item.exists() && !item.is_tensor()) {
      return Invalid("a supplied operator takes tensors, not ",
                     item.TypeString());
    }
    // An empty tensor keeps the place of an omitted input.
    inputs.push_back(item.exists() ? item.tensor()
                                   : Value(Tensor(DType::kF32, {0})));
  }
  std::vector<Value> outputs;
  for (const std::string& name : op.node().onnx().outputs) {
    KILN_ASSIGN_OR_RETURN(outputs.emplace_back(), OutputType(op, graph, name));
  }
  std::vector<Dim> integers;
  for (const std::vector<Value>& values : {inputs, outputs}) {
    for (const Value& value : values) {
      AppendRecord(value.dtype(), value.shape(), "", "", integers);
    }
  }
  for (const auto& [name, attribute] : op.node().attributes()) {
    KILN_RETURN_IF_ERROR(AppendAttribute(name, *attribute, integers));
  }
  outputs = op.b.Call(user.function, inputs, integers, outputs,
                      RuntimeCall::Kind::kUser);
  for (int k = 0; k < op.output_count(); ++k) {
    KILN_RETURN_IF_ERROR(op.SetOutput(k, outputs[k]));
  }
  return absl::OkStatus();
}

}  // namespace kiln::importer
