#include "compiler/importer/importer.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "compiler/builder/half_precision.h"
#include "compiler/importer/arrange.h"
#include "compiler/importer/cut.h"
#include "compiler/importer/input_shapes.h"
#include "compiler/importer/model.h"
#include "compiler/importer/model_file.h"
#include "compiler/importer/op_context.h"
#include "compiler/importer/ports.h"
#include "compiler/importer/survey.h"
#include "compiler/importer/versions.h"
#include "compiler/support/about.h"
#include "compiler/support/status.h"

namespace kiln {
namespace importer {
namespace {

using Ranges = std::map<std::string, SymbolRange>;

// The operators whose definition says where a half is rounded.
bool MustRound(const Node& node) {
  if (node.origin == nullptr) return false;
  const std::string& op = node.origin->op_type;
  return op == "Cast" || op == "CastLike" || op == "QuantizeLinear" ||
         op.starts_with("RandomUniform");
}

// The graph's inputs have their final shapes, and none has an initializer.
absl::StatusOr<Graph> Build(
    OnnxModel model, const ImportOptions& options, const Ranges& ranges,
    UnknownLengths unknown_lengths = UnknownLengths::kTry) {
  OnnxGraph& onnx = model.graph;
  if (onnx.outputs.empty()) return Invalid("the graph has no outputs");
  KILN_ASSIGN_OR_RETURN(const std::set<std::string> used, Arrange(onnx));
  if (!options.inputs.empty() || !options.outputs.empty()) {
    std::erase_if(onnx.inputs, [&](const Declaration& input) {
      return !used.contains(input.name) &&
             std::ranges::count(options.inputs, input.name) == 0;
    });
  }
  const Survey survey = SurveyModel(model, options.user_operators);
  KILN_RETURN_IF_ERROR(Verdict(survey));

  KILN_ASSIGN_OR_RETURN(
      Graph graph, WriteGraph(model, survey, options, ranges, unknown_lengths));
  WidenHalves(graph, MustRound);
  return graph;
}

// The type of a value inside the graph: as the part before it gives it, or, if
// that cannot be compiled, as the model declares it.
absl::StatusOr<DeclaredType> InnerType(const OnnxModel& model,
                                       const ImportOptions& options,
                                       const std::string& name) {
  const auto input =
      std::ranges::find(model.graph.inputs, name, &Declaration::name);
  if (input != model.graph.inputs.end()) return input->type;
  OnnxModel before = model;
  KILN_RETURN_IF_ERROR(CutAtOutputs(before.graph, {name}));
  const absl::StatusOr<Ranges> ranges =
      SettleInputShapes(before.graph.inputs, {}, /*example_sizes=*/false);
  // Inputs that the value does not depend on need no rank.
  ImportOptions of_value = options;
  of_value.inputs = {};
  of_value.outputs = {name};
  const absl::StatusOr<Graph> graph =
      Build(std::move(before), of_value, ranges.value_or(Ranges()));
  if (graph.ok()) return DeclaredTypeOf(graph->outputs.front());
  const auto declared = model.graph.value_types.find(name);
  if (declared != model.graph.value_types.end()) return declared->second;
  return About(absl::StrCat("cannot tell the type of ", Quote(name),
                            ", which the model's value_info does not give"),
               graph.status());
}

absl::Status Cut(OnnxModel& model, const ImportOptions& options) {
  std::vector<Declaration> inputs;
  for (const std::string& name : options.inputs) {
    KILN_ASSIGN_OR_RETURN(DeclaredType type, InnerType(model, options, name));
    inputs.push_back({name, std::move(type)});
  }
  for (const Declaration& input : inputs) CutAtInput(model.graph, input);
  if (options.outputs.empty()) return absl::OkStatus();
  return CutAtOutputs(model.graph, options.outputs);
}

absl::Status ExportRnnStates(OnnxModel& model, const ImportOptions& options) {
  OnnxGraph& graph = model.graph;
  for (const RnnState& state : NameRnnStates(graph)) {
    KILN_ASSIGN_OR_RETURN(DeclaredType type,
                          InnerType(model, options, state.output));
    graph.nodes[state.node].inputs[state.operand] = state.input;
    graph.inputs.push_back({state.input, std::move(type)});
    graph.outputs.push_back({state.output, {}});
  }
  return absl::OkStatus();
}

absl::StatusOr<Graph> SettleAndBuild(OnnxModel model,
                                     const ImportOptions& options,
                                     bool example_sizes) {
  KILN_ASSIGN_OR_RETURN(
      const Ranges ranges,
      SettleInputShapes(model.graph.inputs, options, example_sizes));
  // An example's sizes tell the length of a list better than trying does.
  return Build(std::move(model), options, ranges,
               example_sizes ? UnknownLengths::kTry : UnknownLengths::kRefuse);
}

absl::StatusOr<Graph> Import(const std::string& path,
                             const ImportOptions& options) {
  KILN_ASSIGN_OR_RETURN(OnnxModel model, LoadModel(path));
  model.graph.inputs = RequiredInputs(model.graph);
  FreePlaceholders(model.graph);
  KILN_RETURN_IF_ERROR(Cut(model, options));
  if (options.export_rnn_states) {
    KILN_RETURN_IF_ERROR(ExportRnnStates(model, options));
  }
  const bool uses_examples =
      options.example_shape &&
      std::ranges::any_of(model.graph.inputs, [](const Declaration& input) {
        return !input.type.shape;
      });
  if (uses_examples) {
    absl::StatusOr<Graph> general =
        SettleAndBuild(model, options, /*example_sizes=*/false);
    if (general.ok()) return general;
  }
  return SettleAndBuild(std::move(model), options, /*example_sizes=*/true);
}

std::vector<ModelFacts::Declaration> Describe(
    const std::vector<Declaration>& declarations) {
  std::vector<ModelFacts::Declaration> described;
  described.reserve(declarations.size());
  for (const auto& [name, type] : declarations) {
    described.push_back({name, ToString(type)});
  }
  return described;
}

ModelFacts Inspect(OnnxModel model) {
  ModelFacts facts = {.ir_version = model.ir_version,
                      .producer = model.producer};
  for (const auto& [domain, version] : model.opsets) {
    facts.opsets[domain.empty() ? "ai.onnx" : domain] = version;
  }
  std::vector<Declaration> inputs = RequiredInputs(model.graph);
  SettleInputShapes(inputs, {}, /*example_sizes=*/false).IgnoreError();
  facts.inputs = Describe(inputs);
  facts.outputs = Describe(model.graph.outputs);
  facts.symbols = SymbolNames(inputs);
  for (const OnnxNode& node : model.graph.nodes) {
    facts.node_names.push_back(NameOf(node));
    facts.value_names.insert(facts.value_names.end(), node.outputs.begin(),
                             node.outputs.end());
  }
  for (const Initializer& initializer : model.graph.initializers) {
    facts.initializer_names.push_back(initializer.name);
  }
  // A graph that cannot be arranged is surveyed as it stands.
  if (const auto used = Arrange(model.graph); used.ok()) {
    for (const Declaration& input : inputs) {
      if (!used->contains(input.name))
        facts.unused_inputs.push_back(input.name);
    }
  }
  const Survey survey = SurveyModel(model, {});
  facts.operator_counts = survey.operator_counts;
  for (const auto& [name, use] : survey.unsupported) {
    facts.unsupported_operators.push_back(name);
  }
  facts.weight_count = survey.weight_count;
  facts.weight_bytes = survey.weight_bytes;
  return facts;
}

}  // namespace
}  // namespace importer

absl::StatusOr<Graph> ImportModel(const std::string& path,
                                  const ImportOptions& options) {
  absl::StatusOr<Graph> graph = importer::Import(path, options);
  if (!graph.ok()) return About(path, graph.status());
  return graph;
}

absl::StatusOr<ModelFacts> InspectModel(const std::string& path) {
  absl::StatusOr<importer::OnnxModel> model = importer::LoadModel(path);
  if (!model.ok()) return About(path, model.status());
  return importer::Inspect(*std::move(model));
}

}  // namespace kiln
