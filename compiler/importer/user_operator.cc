#include "compiler/importer/user_operator.h"

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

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
  std::vector<Dim> integers;
  for (const auto& [name, attribute] : op.node().attributes()) {
    integers.insert(integers.end(), attribute->ints.begin(),
                    attribute->ints.end());
  }
  std::vector<Value> outputs;
  for (const std::string& name : op.node().onnx().outputs) {
    KILN_ASSIGN_OR_RETURN(outputs.emplace_back(), OutputType(op, graph, name));
  }
  outputs = op.b.Call(user.function, inputs, integers, outputs,
                      RuntimeCall::Kind::kUser);
  for (int k = 0; k < op.output_count(); ++k) {
    KILN_RETURN_IF_ERROR(op.SetOutput(k, outputs[k]));
  }
  return absl::OkStatus();
}

}  // namespace kiln::importer
