#include "compiler/cli/build.h"

#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "compiler/bundle/c_names.h"
#include "compiler/cli/observer.h"
#include "compiler/cli/tuning_file.h"
#include "compiler/importer/importer.h"
#include "compiler/pipeline/last_position.h"
#include "compiler/quantize/quantize.h"
#include "compiler/runner/data_set.h"
#include "compiler/runner/emulator.h"
#include "compiler/support/about.h"
#include "compiler/support/host.h"
#include "compiler/support/status.h"
#include "compiler/target/resolve.h"

namespace kiln {
namespace {

using WasmVariant = Options::WasmVariant;

bool UsesInterpreter(const Options& options) {
  return options.target.target == "interpreter";
}

// Such options need a graph that has the model only once.
bool RewritesGraph(const Options& options) {
  return options.int8 || !options.compile.state.empty() ||
         !options.last_positions.empty();
}

bool RunsNatively(const Target& target) {
  return target.family == Target::Family::kX86 && target.pointer_bytes == 8 &&
         absl::StrContains(target.triple, "linux");
}

// One for each CPU that --cpu lists.
absl::StatusOr<std::vector<Target>> TargetsOf(const Options& options) {
  if (UsesInterpreter(options)) {
    return absl::FailedPreconditionError(
        "the interpreter makes no code to write, time or tune\n"
        "  note: use --target native or wasm; the interpreter is for kiln run "
        "and kiln test");
  }
  std::vector<Target> targets;
  TargetOptions one = options.target;
  for (const std::string_view cpu : absl::StrSplit(options.target.cpu, ',')) {
    one.cpu = cpu;
    KILN_ASSIGN_OR_RETURN(targets.emplace_back(), ResolveTarget(one));
  }
  return targets;
}

absl::Status CheckQuantization(const Options& options) {
  const auto& [folder, method, keep_float] = options.quantization;
  if (!options.int8) {
    if (folder.empty() && method == quantize::Method::kMinMax &&
        keep_float.empty()) {
      return absl::OkStatus();
    }
    return absl::FailedPreconditionError(
        "--calibration, --ranges and --keep-float are for --quantize int8");
  }
  if (folder.empty()) {
    return absl::FailedPreconditionError(
        "--quantize needs typical inputs: --calibration DIR");
  }
  if (UsesInterpreter(options)) {
    return absl::FailedPreconditionError(
        "--quantize needs a target that is compiled");
  }
  if (!options.import.user_operators.empty()) {
    return absl::FailedPreconditionError(
        "--quantize cannot run a model that has an --operator");
  }
  return absl::OkStatus();
}

void UseExamples(const InputLocator& inputs, ImportOptions& options) {
  options.example_shape = [&](int k, const Port& port) {
    return ExampleShape(inputs(k, port), port);
  };
}

}  // namespace

absl::StatusOr<Target> TargetOf(const Options& options) {
  KILN_ASSIGN_OR_RETURN(const std::vector<Target> targets, TargetsOf(options));
  const Target& target = targets.front();
  if (options.wasm_variant == WasmVariant::kDefault) return target;
  if (target.family != Target::Family::kWasm) {
    return absl::FailedPreconditionError("--wasm-variant needs --target wasm");
  }
  return options.wasm_variant == WasmVariant::kRelaxed ? WithRelaxedSimd(target)
                                                       : target;
}

BundleName NameOf(const std::string& model, const Options& options) {
  const bool from_option = !options.name.empty();
  const std::string given =
      from_option ? options.name : std::filesystem::path(model).stem().string();
  return {CIdentifier(given), given, from_option};
}

absl::StatusOr<Bundle> BuildBundle(const std::string& model,
                                   const Options& options,
                                   std::string* report) {
  KILN_RETURN_IF_ERROR(CheckQuantization(options));
  KILN_ASSIGN_OR_RETURN(const Target target, TargetOf(options));
  CompileOptions compile = options.compile;
  if (!options.tuning_file.empty()) {
    KILN_ASSIGN_OR_RETURN(Tuning tuning, ReadTuning(options.tuning_file));
    compile.passes.chooser = ChooserOf(std::move(tuning));
  }
  compile.name = NameOf(model, options).identifier;
  KILN_ASSIGN_OR_RETURN(compile.more_cpus, TargetsOf(options));
  compile.more_cpus.erase(compile.more_cpus.begin());
  compile.relaxed_simd =
      UsesLoader(target) && options.wasm_variant == WasmVariant::kDefault;

  Observer observer(options, target);
  observer.Watch(compile);
  observer.OnStage("importing");
  ImportOptions import = options.import;
  import.single_version = target.SavesMemory() || RewritesGraph(options);
  KILN_ASSIGN_OR_RETURN(Graph graph, ImportModel(model, import));
  observer.OnGraph("import", graph);
  if (options.int8) {
    observer.OnStage("calibrating");
    KILN_RETURN_IF_ERROR(
        About(model,
              quantize::Quantize(graph, target, options.quantization, report)));
    observer.OnGraph("quantize", graph);
  }
  KILN_RETURN_IF_ERROR(
      About(model, KeepLastPositions(graph, options.last_positions)));
  absl::StatusOr<Bundle> bundle = Compile(std::move(graph), target, compile);
  KILN_RETURN_IF_ERROR(About(model, bundle.status()));
  KILN_RETURN_IF_ERROR(observer.Finish(bundle->statistics));
  return bundle;
}

absl::Status CheckRunnable(const Options& options) {
  if (!options.import.user_operators.empty()) {
    return absl::FailedPreconditionError(
        "only your own program can supply an --operator; use kiln compile");
  }
  KILN_RETURN_IF_ERROR(CheckQuantization(options));
  if (UsesInterpreter(options)) {
    return options.compile.passes.weights == WeightFormat::kAsImported
               ? absl::OkStatus()
               : absl::FailedPreconditionError(
                     "--weights needs a target that is compiled");
  }
  KILN_ASSIGN_OR_RETURN(const Target target, TargetOf(options));
  if (kHostIsWasm || UsesLoader(target) || RunsNatively(target)) {
    return absl::OkStatus();
  }
  return FindEmulator(target).status();
}

absl::StatusOr<Graph> ImportFor(const std::string& model, ImportOptions options,
                                const InputLocator& inputs) {
  UseExamples(inputs, options);
  return ImportModel(model, options);
}

absl::StatusOr<LoadedModel> LoadModel(const std::string& model, Options options,
                                      const InputLocator& inputs) {
  KILN_RETURN_IF_ERROR(CheckRunnable(options));
  UseExamples(inputs, options.import);
  LoadedModel loaded;
  if (UsesInterpreter(options)) {
    options.import.single_version = RewritesGraph(options);
    KILN_ASSIGN_OR_RETURN(Graph graph, ImportModel(model, options.import));
    KILN_RETURN_IF_ERROR(
        About(model, KeepLastPositions(graph, options.last_positions)));
    loaded.signature = {graph.symbols, graph.inputs, graph.outputs};
    loaded.executor = LoadInterpreter(std::move(graph), options.executor);
    return loaded;
  }

  KILN_ASSIGN_OR_RETURN(const Target target, TargetOf(options));
  if (UsesLoader(target) && options.wasm_variant == WasmVariant::kDefault) {
    // Only the variant that the loader would pick is worth compiling.
    KILN_ASSIGN_OR_RETURN(const bool relaxed, NodeHasRelaxedSimd());
    options.wasm_variant =
        relaxed ? WasmVariant::kRelaxed : WasmVariant::kSimd128;
  }
  KILN_ASSIGN_OR_RETURN(const Bundle bundle, BuildBundle(model, options));
  auto executor =
      kHostIsWasm || UsesLoader(target) ? LoadWasm(bundle, options.executor)
      : RunsNatively(target)            ? LoadNative(bundle, options.executor)
                             : LoadEmulated(bundle, options.executor);
  KILN_RETURN_IF_ERROR(About(model, executor.status()));
  const Abi& abi = bundle.abi;
  return LoadedModel{{abi.symbols, abi.inputs, abi.outputs},
                     *std::move(executor),
                     abi.sites,
                     bundle.statistics,
                     bundle.variants.front().target};
}

}  // namespace kiln
