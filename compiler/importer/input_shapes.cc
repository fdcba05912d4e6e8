#include "compiler/importer/input_shapes.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/importer/ports.h"
#include "compiler/support/status.h"
#include "compiler/support/suggest.h"

namespace kiln::importer {
namespace {

using Ranges = std::map<std::string, SymbolRange>;

absl::Status NoSuch(std::string_view what, const std::string& name,
                    const std::vector<std::string>& known) {
  std::string note = DidYouMean(name, known);
  if (note.empty() && !known.empty()) {
    note = absl::StrCat("\n  note: it has ", absl::StrJoin(known, ", "));
  }
  return absl::FailedPreconditionError(
      absl::StrCat("the model has no ", what, " ", Quote(name), note));
}

void TakeExample(const ImportOptions& options, int position, bool with_sizes,
                 Declaration& input) {
  DeclaredType& type = input.type;
  if (type.shape || !options.example_shape) return;
  const std::optional<std::vector<int64_t>> sizes = options.example_shape(
      position, {input.name, type.kind, type.optional, {}});
  if (!sizes) return;
  type.shape = with_sizes ? ShapeSpec(sizes->begin(), sizes->end())
                          : ShapeSpec(sizes->size(), "");
}

std::string NewName(const std::string& input, size_t axis,
                    std::set<std::string>& taken) {
  std::string name = absl::StrCat(input, "_dim", axis);
  while (!taken.insert(name).second) name += "_";
  return name;
}

void NameDimensions(std::vector<Declaration>& inputs) {
  const std::vector<std::string> named = SymbolNames(inputs);
  std::set<std::string> taken(named.begin(), named.end());
  for (auto& [input, type] : inputs) {
    for (size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
      auto* name = std::get_if<std::string>(&(*type.shape)[axis]);
      if (name == nullptr || !name->empty()) continue;
      *name = NewName(input, axis, taken);
    }
  }
}

absl::Status Override(Declaration& input, const ShapeSpec& shape,
                      Ranges& ranges) {
  const ShapeSpec declared = input.type.shape.value_or(shape);
  if (declared.size() != shape.size()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "input ", Quote(input.name), " is ", ToString(input.type),
        ", so its shape cannot have ", shape.size(), " dimensions"));
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto* name = std::get_if<std::string>(&declared[axis]);
    const auto* size = std::get_if<int64_t>(&shape[axis]);
    if (name == nullptr || size == nullptr) continue;
    SymbolRange& range = ranges[*name];
    if (*size < range.lower || *size > range.upper) {
      return absl::FailedPreconditionError(absl::StrCat(
          "the shape of input ", Quote(input.name), " makes symbol ",
          Quote(*name), " ", *size, ", which another option rules out"));
    }
    range = {*size, *size};
  }
  input.type.shape = shape;
  return absl::OkStatus();
}

void AddReads(const OnnxNode& node, std::set<std::string>& names);

void AddReads(const OnnxGraph& graph, std::set<std::string>& names) {
  for (const OnnxNode& node : graph.nodes) AddReads(node, names);
  for (const Declaration& output : graph.outputs) names.insert(output.name);
}

void AddReads(const OnnxNode& node, std::set<std::string>& names) {
  names.insert(node.inputs.begin(), node.inputs.end());
  for (const Attribute& attribute : node.attributes) {
    if (attribute.graph) AddReads(*attribute.graph, names);
  }
}

// Whether an If is the whole graph, and its outputs' sizes do not
// follow from the inputs' symbols anyway.
bool IsMerged(const OnnxGraph& graph) {
  if (graph.nodes.size() != 1 || QualifiedName(graph.nodes[0]) != "If") {
    return false;
  }
  const std::vector<std::string> known = SymbolNames(graph.inputs);
  return std::ranges::any_of(SymbolNames(graph.outputs), [&](const auto& name) {
    return std::ranges::count(known, name) == 0;
  });
}

}  // namespace

void FreePlaceholders(OnnxGraph& graph) {
  if (!IsMerged(graph)) return;
  std::vector<std::set<std::string>> branches;
  for (const Attribute& attribute : graph.nodes[0].attributes) {
    if (attribute.graph) AddReads(*attribute.graph, branches.emplace_back());
  }
  // For each symbol, the name that it has in each set of branches.
  std::map<std::string, std::map<std::vector<bool>, std::string>> names;
  const std::vector<std::string> named = SymbolNames(graph.inputs);
  std::set<std::string> taken(named.begin(), named.end());
  for (auto& [input, type] : graph.inputs) {
    std::vector<bool> readers;
    readers.reserve(branches.size());
    for (const auto& reads : branches) readers.push_back(reads.contains(input));
    for (size_t axis = 1; type.shape && axis < type.shape->size(); ++axis) {
      auto* name = std::get_if<std::string>(&(*type.shape)[axis]);
      if (name == nullptr || name->empty()) continue;
      auto& known = names[*name];
      const auto [entry, added] = known.try_emplace(readers, *name);
      if (added && known.size() > 1) {
        entry->second = NewName(input, axis, taken);
      }
      *name = entry->second;
    }
  }
}

absl::StatusOr<Ranges> SettleInputShapes(std::vector<Declaration>& inputs,
                                         const ImportOptions& options,
                                         bool example_sizes) {
  std::vector<std::string> names;
  for (Declaration& input : inputs) {
    if (!options.input_shapes.contains(input.name)) {
      TakeExample(options, static_cast<int>(names.size()), example_sizes,
                  input);
    }
    names.push_back(input.name);
  }
  NameDimensions(inputs);
  std::vector<std::string> symbols = SymbolNames(inputs);

  Ranges ranges = options.symbols;
  for (const auto& [name, shape] : options.input_shapes) {
    const auto input = std::ranges::find(inputs, name, &Declaration::name);
    if (input == inputs.end()) return NoSuch("input", name, names);
    KILN_RETURN_IF_ERROR(Override(*input, shape, ranges));
  }
  NameDimensions(inputs);
  for (const std::string& name : SymbolNames(inputs)) {
    if (std::ranges::count(symbols, name) == 0) symbols.push_back(name);
  }
  for (const auto& [name, range] : options.symbols) {
    if (std::ranges::count(symbols, name) == 0) {
      return NoSuch("symbol", name, symbols);
    }
    if (range.lower < 0 || range.lower > range.upper) {
      return absl::FailedPreconditionError(absl::StrCat(
          "symbol ", Quote(name), " is given a negative or empty range"));
    }
  }
  return ranges;
}

}  // namespace kiln::importer
