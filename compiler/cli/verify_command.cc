#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <optional>
#include <set>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "compiler/cli/build.h"
#include "compiler/cli/commands.h"
#include "compiler/cli/input_source.h"
#include "compiler/importer/importer.h"
#include "compiler/runner/compare.h"
#include "compiler/runner/data_set.h"
#include "compiler/support/about.h"
#include "compiler/support/status.h"

namespace kiln {
namespace {

using Results = std::vector<PortValue>;

// The rounding error of a sum follows its terms, not its result, so a small
// element gets a share of its tensor's largest.
Tolerance ToleranceFor(const PortValue& expected, const Options& options) {
  constexpr double kShareOfLargest = 1e-4;
  Tolerance tolerance;
  for (const Tensor& tensor : expected) {
    for (int64_t i = 0; IsFloat(tensor.dtype()) && i < tensor.size(); ++i) {
      const double size = std::abs(tensor.Get(i).ToDouble());
      if (!std::isfinite(size)) continue;
      tolerance.absolute = std::max(tolerance.absolute, kShareOfLargest * size);
    }
  }
  return {options.rtol.value_or(tolerance.relative),
          options.atol.value_or(tolerance.absolute)};
}

struct Mismatch {
  std::string value;
  std::string difference;

  std::string ToString() const {
    return absl::StrCat("\"", value, "\" ", difference);
  }
};

using Mismatches = std::vector<Mismatch>;

Options Interpreting(Options options) {
  options.target.target = "interpreter";
  options.compile = {};
  return options;
}

// Compares a model, and models cut from it, on one set of inputs.
class Verifier {
 public:
  Verifier(const Options& options, const InputSource& source,
           const LoadedModel& compiled, Arguments arguments)
      : path_(options.paths.front()),
        options_(options),
        source_(source),
        compiled_(compiled),
        ports_(compiled.signature.inputs),
        arguments_(std::move(arguments)) {}

  // Gives what the model agrees with.
  absl::StatusOr<std::string> Verify() const {
    const std::vector<Port>& ports = compiled_.signature.outputs;
    KILN_ASSIGN_OR_RETURN(const Results actual, Run(compiled_));
    KILN_ASSIGN_OR_RETURN(const std::optional<Results> given, GivenOutputs());
    KILN_ASSIGN_OR_RETURN(Mismatches wrong, CheckExpectations());
    if (given) {
      std::ranges::move(Compare(ports, actual, *given),
                        std::back_inserter(wrong));
    }
    if (wrong.empty() && given) return "the given outputs";
    if (wrong.empty() && !options_.expected_files.empty()) {
      return "the given values";
    }
    KILN_ASSIGN_OR_RETURN(const Results plain, Interpret(options_));
    const Mismatches diverged = Compare(ports, actual, plain);
    if (diverged.empty() && wrong.empty()) return "the interpreter";

    const auto [first, node] = Earliest(wrong.empty() ? diverged : wrong);
    const bool is_output =
        std::ranges::count(ports, first.value, &Port::name) > 0;
    std::string text =
        absl::StrCat(is_output ? "output " : "value ", first.ToString());
    if (!wrong.empty() && node) {
      absl::StrAppend(&text,
                      "\n  note: the first to diverge from what was given is ",
                      node->ToString());
    }
    KILN_ASSIGN_OR_RETURN(
        const std::optional<std::string> blame,
        Blame(diverged.empty() ? first.value : Earliest(diverged).first.value));
    absl::StrAppend(
        &text, "\n  note: ",
        blame.value_or(
            diverged.empty()
                ? "the interpreter agrees with the compiled model, so no "
                  "optimisation is the cause; --expect NAME=FILE checks "
                  "earlier values"
                : "it agrees with the interpreter when it is the only output"));
    return absl::InvalidArgumentError(text);
  }

 private:
  absl::StatusOr<Mismatches> CheckExpectations() const {
    if (options_.expected_files.empty()) return Mismatches();
    std::vector<std::string> values;
    for (const auto& [value, file] : options_.expected_files) {
      values.push_back(value);
    }
    KILN_ASSIGN_OR_RETURN(const LoadedModel model,
                          LoadModel(path_, CutAt(values), Locator()));
    Results expected;
    for (const Port& port : model.signature.outputs) {
      KILN_ASSIGN_OR_RETURN(
          expected.emplace_back(),
          ReadValue(options_.expected_files.at(port.name), port));
    }
    KILN_ASSIGN_OR_RETURN(const Results actual, Run(model));
    return Compare(model.signature.outputs, actual, expected);
  }

  // One that depends on none of the others, and the node that makes it.
  std::pair<Mismatch, std::optional<Origin>> Earliest(
      const Mismatches& mismatches) const {
    std::pair<Mismatch, std::optional<Origin>> earliest;
    size_t fewest = SIZE_MAX;
    for (const Mismatch& mismatch : mismatches) {
      const std::vector<Origin> nodes =
          NodesFor(mismatch.value).value_or(std::vector<Origin>());
      if (nodes.size() >= fewest) continue;
      fewest = nodes.size();
      earliest = {mismatch, std::nullopt};
      if (!nodes.empty()) earliest.second = nodes.back();
    }
    return earliest;
  }

  absl::StatusOr<std::optional<Results>> GivenOutputs() const {
    const std::filesystem::path& folder = source_.folder;
    const std::vector<Port>& ports = compiled_.signature.outputs;
    if (std::error_code error;
        folder.empty() || !options_.import.outputs.empty() ||
        !std::filesystem::exists(DataFile(folder, "output", 0), error)) {
      return std::nullopt;
    }
    KILN_RETURN_IF_ERROR(CheckNoSurplus(folder, "output", ports));
    Results results;
    for (const Port& port : ports) {
      KILN_ASSIGN_OR_RETURN(
          PortValue value,
          ReadValue(DataFile(folder, "output", std::ssize(results)), port));
      results.push_back(std::move(value));
    }
    return results;
  }

  // A cut model has only some of the inputs, so they go by name.
  int IndexOf(const Port& port) const {
    return static_cast<int>(std::ranges::find(ports_, port.name, &Port::name) -
                            ports_.begin());
  }

  InputLocator Locator() const {
    return [this](int, const Port& port) {
      return source_.Locator()(IndexOf(port), port);
    };
  }

  absl::StatusOr<Results> Run(const LoadedModel& model) const {
    std::vector<PortValue> inputs;
    inputs.reserve(model.signature.inputs.size());
    for (const Port& port : model.signature.inputs) {
      inputs.push_back(arguments_.inputs[IndexOf(port)]);
    }
    KILN_ASSIGN_OR_RETURN(const Arguments arguments,
                          BindInputs(model.signature, std::move(inputs)));
    return model.executor->Run(arguments);
  }

  absl::StatusOr<Results> Interpret(const Options& options) const {
    KILN_ASSIGN_OR_RETURN(const LoadedModel model,
                          LoadModel(path_, Interpreting(options), Locator()));
    return Run(model);
  }

  Mismatches Compare(const std::vector<Port>& ports, const Results& actual,
                     const Results& expected) const {
    Mismatches mismatches;
    for (size_t k = 0; k < ports.size(); ++k) {
      if (const std::optional<std::string> difference =
              Difference(ports[k], actual[k], expected[k],
                         ToleranceFor(expected[k], options_))) {
        mismatches.push_back({ports[k].name, *difference});
      }
    }
    return mismatches;
  }

  Options CutAt(std::vector<std::string> values) const {
    Options options = options_;
    options.import.outputs = std::move(values);
    options.compile.state.clear();
    options.dump_folder.clear();
    return options;
  }

  absl::StatusOr<Mismatches> Probe(const std::string& value) const {
    KILN_ASSIGN_OR_RETURN(const LoadedModel model,
                          LoadModel(path_, CutAt({value}), Locator()));
    KILN_ASSIGN_OR_RETURN(const Results actual, Run(model));
    KILN_ASSIGN_OR_RETURN(const Results plain, Interpret(CutAt({value})));
    return Compare(model.signature.outputs, actual, plain);
  }

  // The ONNX nodes that do work for a value, in order. The last makes it.
  absl::StatusOr<std::vector<Origin>> NodesFor(const std::string& value) const {
    ImportOptions options = CutAt({value}).import;
    options.example_shape = [&](int k, const Port& port) {
      return ExampleShape(Locator()(k, port), port);
    };
    KILN_ASSIGN_OR_RETURN(const Graph graph, ImportModel(path_, options));
    std::vector<Origin> origins;
    std::set<std::string> seen;
    for (const Node& node : graph.body.nodes) {
      if (node.origin && seen.insert(node.origin->output).second) {
        origins.push_back(*node.origin);
      }
    }
    return origins;
  }

  // Bisects. A value that agrees clears the nodes that it depends on, and one
  // that does not leaves only those as suspects. Nothing if `output` agrees.
  absl::StatusOr<std::optional<std::string>> Blame(
      const std::string& output) const {
    KILN_ASSIGN_OR_RETURN(Mismatches first, Probe(output));
    KILN_ASSIGN_OR_RETURN(std::vector<Origin> suspects, NodesFor(output));
    if (first.empty() || suspects.empty()) return std::nullopt;
    Mismatch mismatch = first.front();
    std::set<std::string> cleared;
    while (suspects.size() > 1) {
      const std::string value = suspects[(suspects.size() - 1) / 2].output;
      const absl::StatusOr<std::vector<Origin>> nodes = NodesFor(value);
      cleared.insert(value);
      // A value inside a function has no name at which to cut.
      if (nodes.ok() && !nodes->empty()) {
        KILN_ASSIGN_OR_RETURN(first, Probe(value));
        if (!first.empty()) {
          mismatch = first.front();
          suspects = *nodes;
        } else {
          for (const Origin& node : *nodes) cleared.insert(node.output);
        }
      }
      const Origin last = suspects.back();
      suspects.pop_back();
      std::erase_if(suspects, [&](const Origin& node) {
        return cleared.contains(node.output);
      });
      suspects.push_back(last);
    }
    return absl::StrCat("the first to diverge from the interpreter is ",
                        suspects.back().ToString(), ": ", mismatch.ToString());
  }

  const std::string& path_;
  const Options& options_;
  const InputSource& source_;
  const LoadedModel& compiled_;
  const std::vector<Port>& ports_;
  Arguments arguments_;
};

absl::StatusOr<Arguments> ReadOrMakeUp(const std::string& path,
                                       const InputSource& source,
                                       const Signature& signature) {
  if (!source.folder.empty() || !source.files.empty()) {
    return source.Read(path, signature);
  }
  constexpr int64_t kSize = 3;
  std::vector<int64_t> sizes;
  sizes.reserve(signature.symbols.size());
  for (Dim symbol : signature.symbols) {
    sizes.push_back(std::clamp(kSize, symbol.lower(), symbol.upper()));
  }
  return MakeUpInputs(signature, sizes);
}

}  // namespace

absl::StatusOr<int> VerifyCommand(const Options& options) {
  if (options.target.target == "interpreter") {
    return absl::FailedPreconditionError(
        "verify compares compiled code with the interpreter, so it needs "
        "another --target");
  }
  const std::string& path = options.paths.front();
  KILN_ASSIGN_OR_RETURN(const std::vector<InputSource> sources,
                        InputSources(options));
  KILN_ASSIGN_OR_RETURN(const LoadedModel model,
                        LoadModel(path, options, sources.front().Locator()));
  for (const InputSource& source : sources) {
    std::string subject = path;
    if (!source.data_set.empty())
      absl::StrAppend(&subject, ", ", source.data_set);
    if (source.folder.empty() && source.files.empty()) {
      absl::StrAppend(&subject, ", made-up inputs");
    }
    KILN_ASSIGN_OR_RETURN(Arguments arguments,
                          ReadOrMakeUp(path, source, model.signature));
    const absl::StatusOr<std::string> oracle =
        Verifier(options, source, model, std::move(arguments)).Verify();
    KILN_RETURN_IF_ERROR(About(subject, oracle.status()));
    if (!options.quiet) absl::PrintF("%s: agrees with %s\n", subject, *oracle);
  }
  return 0;
}

}  // namespace kiln
