#include "compiler/glow/bundle.h"

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "compiler/bundle/bundle_folder.h"
#include "compiler/bundle/output_folder.h"
#include "compiler/codegen/codegen.h"
#include "compiler/glow/dot.h"
#include "compiler/glow/entry.h"
#include "compiler/glow/header.h"
#include "compiler/glow/instrumentation.h"
#include "compiler/glow/layout.h"
#include "compiler/glow/profiler.h"
#include "compiler/glow/quantization.h"
#include "compiler/graph/traversal.h"
#include "compiler/importer/importer.h"
#include "compiler/pipeline/lower.h"
#include "compiler/support/about.h"
#include "compiler/support/status.h"
#include "compiler/target/resolve.h"

namespace kiln::glow {
namespace {

ImportOptions ImportOptionsFor(const Flags& flags, const ModelFacts& facts) {
  ImportOptions options;
  options.export_rnn_states = flags.export_rnn_states;
  for (const auto& [name, size] : flags.symbols) {
    // One script often serves several models.
    if (absl::c_linear_search(facts.symbols, name)) {
      options.symbols[name] = {size, size};
    }
  }
  for (const ModelInput& input : flags.inputs) {
    if (!input.type) {
      // A bare name means float[1], unless the model or a flag says otherwise.
      for (const std::string& symbol : facts.symbols) {
        if (absl::c_any_of(facts.inputs, [&](const auto& declared) {
              return declared.name == input.name &&
                     declared.type == absl::StrCat("f32[", symbol, "]");
            })) {
          options.symbols.try_emplace(symbol, SymbolRange{1, 1});
        }
      }
      continue;
    }
    options.input_shapes[input.name].assign(input.shape.begin(),
                                            input.shape.end());
  }
  return options;
}

absl::Status CheckInputs(const Graph& graph, const Flags& flags) {
  for (const ModelInput& input : flags.inputs) {
    const auto port = absl::c_find_if(
        graph.inputs, [&](const Port& p) { return p.name == input.name; });
    if (port == graph.inputs.end()) {
      return absl::FailedPreconditionError(absl::StrCat(
          "-model-input: the model has no input \"", input.name, "\""));
    }
    const DType dtype = port->tensors[0].dtype;
    if (input.type && input.type->dtype != dtype &&
        !(input.type->quantization && dtype == DType::kF32)) {
      return absl::FailedPreconditionError(
          absl::StrCat("-model-input: \"", input.name, "\" is ",
                       Info(dtype).name, " in the model"));
    }
  }
  for (const Port& port : graph.inputs) {
    for (const Dim extent : port.tensors[0].shape) {
      if (extent.is_constant()) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          "dimension \"", extent, "\" of input \"", port.name,
          "\" has no size\n  note: give it one with -onnx-define-symbol=NAME,"
          "SIZE or -model-input, or keep it open with `kiln compile`"));
    }
  }
  return absl::OkStatus();
}

// The importer puts them after the model's own inputs and outputs.
std::vector<StatePair> RnnStates(const Graph& graph, const ModelFacts& facts) {
  std::vector<StatePair> pairs;
  for (size_t i = 0; facts.outputs.size() + i < graph.outputs.size(); ++i) {
    pairs.push_back({graph.inputs[facts.inputs.size() + i].name,
                     graph.outputs[facts.outputs.size() + i].name});
  }
  return pairs;
}

// The inside of a C array's initialiser.
void WriteAsText(const Weights& weights, OutputFile::Sink write) {
  constexpr int kBytesPerLine = 20;
  constexpr size_t kBufferBytes = 1 << 16;
  constexpr char kDigits[] = "0123456789ABCDEF";
  std::string text;
  int64_t count = 0;
  weights.Stream([&](std::string_view piece) {
    for (const unsigned char byte : piece) {
      const char item[] = {
          ' ', '0', 'X', kDigits[byte / 16], kDigits[byte % 16], ',', '\n'};
      text.append(item, sizeof item - (++count % kBytesPerLine == 0 ? 0 : 1));
      if (text.size() < kBufferBytes) continue;
      write(text);
      text.clear();
    }
  });
  write(text + "\n");
}

absl::Status DumpGraph(const std::string& file, const Graph& graph) {
  return file.empty() ? absl::OkStatus()
                      : WriteFile(file, DotText(graph), IsDotText);
}

absl::StatusOr<Graph> Import(const ModelFacts& facts, const Flags& flags) {
  KILN_ASSIGN_OR_RETURN(
      Graph graph, ImportModel(flags.model, ImportOptionsFor(flags, facts)));
  KILN_RETURN_IF_ERROR(About(flags.model, CheckInputs(graph, flags)));
  RemoveDeadNodes(graph.body);
  KILN_RETURN_IF_ERROR(DumpGraph(flags.imported_graph, graph));
  return graph;
}

absl::Status CompileAndWrite(Graph graph, const ModelFacts& facts,
                             const Precision& precision, const Target& target,
                             const Flags& flags) {
  CompileOptions options{.name = "kiln_" + flags.entry_name + "_core",
                         .passes = {.weights = precision.weights},
                         .state = RnnStates(graph, facts),
                         .relaxed_simd = false};
  std::string dot;
  if (!flags.optimized_graph.empty()) {
    options.passes.after_pass = [&](std::string_view, const Graph& latest) {
      dot = DotText(latest);
    };
  }
  options.instrument = options.show_operands = flags.instrument;
  KILN_ASSIGN_OR_RETURN(Lowered lowered,
                        Lower(std::move(graph), target, options));
  const Abi& abi = lowered.bundle.abi;
  const Weights& weights = lowered.bundle.weights;
  KILN_ASSIGN_OR_RETURN(Layout layout,
                        LayOutMutableArea(abi, facts, precision.conversions));
  if (abi.uses_heap && !target.hosted) {
    return absl::InvalidArgumentError(
        "some sizes depend on data, and a Glow bundle cannot be given an "
        "allocator\n  note: a bundle from `kiln compile` can");
  }
  layout.constant_bytes = weights.size();
  layout.operands_offset = (lowered.workspace_bytes + 7) / 8 * 8;
  layout.activation_bytes =
      AlignUp(layout.operands_offset + OperandBytes(abi) + kReceiptBytes);
  const Instructions instructions =
      flags.instrument ? NameInstructions(abi, flags.instrument_only)
                       : Instructions();
  loops::Module& module = lowered.modules.front();
  AddGlowInterface(module, abi, layout, instructions, flags, target);
  KILN_ASSIGN_OR_RETURN(
      ObjectCode code,
      GenerateCode(module, target, {.want_assembly = flags.save_assembly}));

  // These are written last, since the bundle may be refused too.
  KILN_RETURN_IF_ERROR(CheckReplaceable(flags.optimized_graph, IsDotText));
  if (flags.instrument) {
    KILN_RETURN_IF_ERROR(
        CheckReplaceable(kInstrumentationFile, IsInstrumentationFile));
  }
  const std::string& name = flags.network_name;
  std::vector<OutputFile> files = {FileOf(name + ".o", std::move(code.object)),
                                   FileOf(name + ".h", Header(layout, flags)),
                                   WeightsFile(name + ".weights.bin", weights)};
  if (!flags.dynamic_api) {
    files.push_back({name + ".weights.txt", [&](OutputFile::Sink write) {
                       WriteAsText(weights, write);
                     }});
  }
  if (flags.save_assembly) {
    files.push_back(FileOf(name + ".s", std::move(code.assembly)));
  }
  KILN_RETURN_IF_ERROR(
      WriteBundle(flags.folder, {name, flags.given_name, flags.has_name_flag},
                  weights, std::move(files))
          .status());
  if (!dot.empty()) {
    KILN_RETURN_IF_ERROR(WriteFile(flags.optimized_graph, dot, IsDotText));
  }
  if (!flags.instrument) return absl::OkStatus();
  return WriteFile(kInstrumentationFile, instructions.info,
                   IsInstrumentationFile);
}

}  // namespace

absl::Status EmitBundle(const Flags& flags) {
  KILN_ASSIGN_OR_RETURN(Target target, ResolveTarget(flags.target));
  target.position_independent |= flags.position_independent;
  KILN_ASSIGN_OR_RETURN(const ModelFacts facts, InspectModel(flags.model));
  KILN_ASSIGN_OR_RETURN(Graph graph, Import(facts, flags));
  KILN_ASSIGN_OR_RETURN(const Precision precision,
                        ApplyPrecision(graph, facts, target, flags));
  return About(flags.model, CompileAndWrite(std::move(graph), facts, precision,
                                            target, flags));
}

absl::Status EmitProfile(const Flags& flags) {
  KILN_ASSIGN_OR_RETURN(const ModelFacts facts, InspectModel(flags.model));
  KILN_ASSIGN_OR_RETURN(Graph graph, Import(facts, flags));
  KILN_RETURN_IF_ERROR(DumpGraph(flags.optimized_graph, graph));
  return WriteProfile(std::move(graph), facts, flags);
}

}  // namespace kiln::glow
