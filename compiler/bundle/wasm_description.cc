#include "compiler/bundle/wasm_description.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "compiler/driver/abi.h"
#include "compiler/graph/dtype.h"
#include "compiler/graph/split_symbols.h"
#include "compiler/support/json.h"
#include "compiler/wasm/wasm.h"

namespace kiln {
namespace {

// As onnxruntime-web spells it: "f32" is "float32".
std::string TypeName(DType dtype) {
  const std::string_view name = Info(dtype).name;
  if (IsInteger(dtype)) {
    return absl::StrCat(IsSignedInteger(dtype) ? "int" : "uint",
                        name.substr(1));
  }
  if (!IsFloat(dtype)) return std::string(name);
  const size_t width = name.find('f') + 1;
  return absl::StrCat(name.substr(0, width), "loat", name.substr(width));
}

// Floats that JavaScript lacks cross as their bits, and narrow types packed.
std::string ArrayName(DType dtype) {
  if (dtype == DType::kString) return "Array";
  const int bits = 8 * ByteSize(dtype);
  if (IsFloat(dtype) && bits >= 32) return absl::StrCat("Float", bits, "Array");
  const bool is_signed = IsSignedInteger(dtype) && Info(dtype).bits >= 8;
  return absl::StrCat(bits == 64 ? "Big" : "", is_signed ? "Int" : "Uint", bits,
                      "Array");
}

int StoredBits(DType dtype) {
  return IsPacked(dtype) ? Info(dtype).bits : 8 * ByteSize(dtype);
}

std::string_view KindName(Port::Kind kind) {
  switch (kind) {
    case Port::Kind::kTensor:
      return "tensor";
    case Port::Kind::kSequence:
      return "sequence";
    case Port::Kind::kMap:
      return "map";
    case Port::Kind::kSequenceOfMaps:
      return "maps";
  }
  return "";
}

Json ElementMembers(DType dtype) {
  return {{"type", TypeName(dtype)},
          {"array", ArrayName(dtype)},
          {"bits", StoredBits(dtype)}};
}

Json OperatorsJson(const Abi& abi) {
  if (abi.user_operators.empty()) return nullptr;
  Json types = Json::object();
  for (int k = 0; k <= static_cast<int>(DType::kString); ++k) {
    const auto dtype = static_cast<DType>(k);
    // Inside a graph, narrow types take a byte for each element.
    const DType whole =
        StoredBits(dtype) < 8 ? IntegerType(8, IsSignedInteger(dtype)) : dtype;
    types[Info(dtype).name] = ElementMembers(whole);
  }
  const auto at = [&](OptionsField field) {
    return OptionsOffset(field, abi.pointer_bytes);
  };
  return {{"names", abi.user_operators},
          {"types", types},
          {"arrayAt", at(OptionsField::kOperators)},
          {"countAt", at(OptionsField::kOperatorCount)}};
}

Json SlotJson(const Abi& abi, const AbiTensor& tensor, bool is_output) {
  Json members = ElementMembers(tensor.type.dtype);
  const Shape declared = Unsplit(tensor.type.shape, abi.symbols);
  members["shape"] = ShapeJson(declared);
  if (!is_output && declared != tensor.type.shape) {
    members["splitShape"] = ShapeJson(tensor.type.shape);
  }
  members["pointerAt"] = tensor.pointer_offset;
  if (is_output) {
    members["shapeAt"] = tensor.shape_offset;
    members["allocatedByRun"] = tensor.allocated_by_run;
    if (tensor.type.rank) members["rankVaries"] = true;
  }
  if (tensor.state_input) {
    const AbiTensor& input = abi.input_tensors[*tensor.state_input];
    members["stateInput"] = input.port;
  }
  return members;
}

Json PortsJson(const Abi& abi, bool are_outputs) {
  absl::Span<const AbiTensor> tensors =
      are_outputs ? abi.output_tensors : abi.input_tensors;
  return JsonArray(
      are_outputs ? abi.outputs : abi.inputs, [&](const Port& port) {
        const auto own = tensors.first(port.tensors.size());
        tensors.remove_prefix(own.size());
        return Json({{"name", port.name},
                     {"kind", KindName(port.kind)},
                     {"optional", port.optional},
                     {"slots", JsonArray(own, [&](const AbiTensor& tensor) {
                        return SlotJson(abi, tensor, are_outputs);
                      })}});
      });
}

Json SymbolJson(Dim symbol) {
  Json members = {{"name", symbol.ToString()}, {"min", symbol.lower()}};
  if (symbol.upper() != kNoUpperBound) {
    members["max"] = symbol.upper();
  }
  return members;
}

Json SymbolsJson(const Abi& abi) {
  Json symbols = JsonArray(abi.symbols, SymbolJson);
  const std::vector<size_t> originals = OriginalSymbols(abi.symbols);
  for (size_t k = 0; k < originals.size(); ++k) {
    if (originals[k] == k) continue;
    symbols[k]["splitFrom"] = abi.symbols[originals[k]].ToString();
  }
  return symbols;
}

// A run of a few milliseconds does not repay the starting of workers.
int DefaultThreads(const Statistics& statistics) {
  constexpr int64_t kLeastOperations = 100'000'000;
  return statistics.operations >= kLeastOperations ? 4 : 1;
}

Json LayoutJson(const Bundle& bundle) {
  const Abi& abi = bundle.abi;
  // A module's data is all constant, so its file holds every byte of it.
  size_t data_bytes = 0;
  for (const Variant& variant : bundle.variants) {
    data_bytes = std::max(data_bytes, variant.object.size());
  }
  const auto at = [&](OptionsField field) {
    return OptionsOffset(field, abi.pointer_bytes);
  };
  return {{"modelBytes", kModelBytes},
          {"inputsBytes", abi.inputs_bytes},
          {"outputsBytes", abi.outputs_bytes},
          {"optionsBytes", OptionsBytes(abi.pointer_bytes)},
          {"stackBytes", wasm::kStackBytes},
          {"staticBytes", wasm::kDataStart + data_bytes},
          {"errorAt", at(OptionsField::kError)},
          {"parallelForAt", at(OptionsField::kParallelFor)},
          {"threadsAt", at(OptionsField::kThreads)},
          {"beforeKernelAt", at(OptionsField::kBeforeKernel)},
          {"afterKernelAt", at(OptionsField::kAfterKernel)},
          {"seedAt", at(OptionsField::kSeed)}};
}

std::string ScalarType(DType dtype) {
  if (dtype == DType::kString) return "string";
  return IsInteger(dtype) && ByteSize(dtype) == 8 ? "bigint" : "number";
}

std::string PortType(const Port& port, bool is_output) {
  const DType first = port.tensors[port.optional ? 1 : 0].dtype;
  const bool is_list = port.kind == Port::Kind::kSequence ||
                       port.kind == Port::Kind::kSequenceOfMaps;
  std::string type;
  if (port.kind == Port::Kind::kTensor || port.kind == Port::Kind::kSequence) {
    const std::string data = first == DType::kString ? "string[]"
                             : first == DType::kF16  ? "Float16Data"
                                                     : ArrayName(first);
    type = absl::StrCat("Tensor<", JsonText(TypeName(first)), ", ", data, ">");
  } else {
    type = absl::StrCat(is_output ? "Map<" : "ReadonlyMap<", ScalarType(first),
                        ", ", ScalarType(port.tensors.back().dtype), ">");
  }
  return absl::StrCat(is_list && !is_output ? "readonly " : "", type,
                      is_list ? "[]" : "", port.optional ? " | null" : "");
}

std::string Members(const std::vector<Port>& ports, bool are_outputs) {
  std::string text;
  std::set<std::string> names;  // a model may list an output twice
  for (const Port& port : ports) {
    const std::string name = JsonText(port.name);
    if (!names.insert(name).second) continue;
    if (port.kind == Port::Kind::kTensor) {
      absl::StrAppend(&text, "  /** Shape ",
                      JsonText(ShapeJson(port.tensors.back().shape)), ". */\n");
    }
    absl::StrAppend(&text, "  readonly ", name,
                    port.optional && !are_outputs ? "?: " : ": ",
                    PortType(port, are_outputs), ";\n");
  }
  return text;
}

}  // namespace

Json ShapeJson(const Shape& shape) {
  return JsonArray(shape, [](Dim dim) {
    return dim.is_constant() ? Json(dim.constant()) : Json(dim.ToString());
  });
}

Json DescriptionJson(const Bundle& bundle) {
  const Abi& abi = bundle.abi;
  std::string header = bundle.weights.Header();
  header.erase(header.find_last_not_of('\0') + 1);
  return {{"version", 1},  // as in web/loader/description.ts
          {"name", abi.name},
          {"weightsBytes", bundle.weights.size()},
          {"weightsHeader", std::vector<uint8_t>(header.begin(), header.end())},
          {"threads", DefaultThreads(bundle.statistics)},
          {"symbols", SymbolsJson(abi)},
          {"inputs", PortsJson(abi, /*are_outputs=*/false)},
          {"outputs", PortsJson(abi, /*are_outputs=*/true)},
          {"operators", OperatorsJson(abi)},
          {"layout", LayoutJson(bundle)}};
}

std::string ModelDeclarations(const Abi& abi) {
  constexpr char kSites[] =
      "\n/** The nodes that the kernel at each site computes. */\n"
      "export declare const sites: { node: string; operator: string }[][];\n";
  return absl::StrCat("export type Inputs = {\n", Members(abi.inputs, false),
                      "};\n\n", "export type Outputs = {\n",
                      Members(abi.outputs, true), "};\n\n",
                      "/** Downloads the model and makes it ready to run. */\n"
                      "export declare function load(\n"
                      "  options?: LoadOptions,\n"
                      "): Promise<Model<Inputs, Outputs>>;\n",
                      abi.sites.empty() ? "" : kSites);
}

}  // namespace kiln
