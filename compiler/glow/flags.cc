#include "compiler/glow/flags.h"

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <iterator>
#include <map>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "compiler/glow/command_line.h"
#include "compiler/glow/names.h"
#include "compiler/support/status.h"

namespace kiln::glow {
namespace {

using Kind = FlagSpec::Kind;

constexpr FlagSpec kHonoured[] = {
    {"help", Kind::kBoolean, "h"},
    {"model", Kind::kRepeated, "m"},
    {"emit-bundle", Kind::kValue},
    {"backend", Kind::kValue},
    {"network-name", Kind::kValue},
    {"main-entry-name", Kind::kValue},
    {"bundle-api", Kind::kValue},
    {"model-input", Kind::kRepeated, "model-input-name"},
    {"onnx-define-symbol", Kind::kRepeated},
    {"onnx-export-rnn-states", Kind::kBoolean},
    {"relocation-model", Kind::kValue},
    {"target", Kind::kValue},
    {"mcpu", Kind::kValue},
    {"mattr", Kind::kRepeated, "target-feature"},
    {"march", Kind::kValue},
    {"mabi", Kind::kValue},
    {"float-abi", Kind::kValue},
    {"bundle-code-model", Kind::kValue},
    {"llvm-save-asm", Kind::kBoolean},
    {"load-profile", Kind::kValue},
    {"keep-original-precision-for-nodes", Kind::kRepeated},
    {"quantization-calibration", Kind::kValue},
};

constexpr FlagSpec kProfilerOnly[] = {
    {"dump-profile", Kind::kValue},
    {"input-dataset", Kind::kRepeated},
    {"num-histogram-bins", Kind::kValue},
    {"do-not-lower-nodes-for-profiling", Kind::kRepeated},
};

constexpr std::string_view kIgnoredBooleans[] = {"g",
                                                 "verbose",
                                                 "time",
                                                 "bundle-api-verbose",
                                                 "dump-graph",
                                                 "dump-ir",
                                                 "dump-llvm-ir",
                                                 "dump-llvm-asm",
                                                 "optimize-ir",
                                                 "const-fold-ops",
                                                 "convert-to-fp16",
                                                 "calibrate-constants",
                                                 "enable-channelwise",
                                                 "enable-rowwise",
                                                 "assert-all-nodes-quantized"};

constexpr std::string_view kIgnoredValues[] = {"code-model",
                                               "fp16-format",
                                               "loop-unroll-limit",
                                               "const-dedup-size",
                                               "cpu-memory",
                                               "num-devices",
                                               "iterations",
                                               "llvm-compiler",
                                               "llvm-compiler-opt",
                                               "llvm-opt",
                                               "bundle-objects",
                                               "quantization-schema",
                                               "quantization-precision",
                                               "quantization-precision-bias",
                                               "instrument-ir-only",
                                               "instrument-debug-only",
                                               "instrument-debug-dir",
                                               "instrument-debug-format"};

// With these, Glow would have written files.
constexpr FlagSpec kIgnoredWithWarning[] = {
    {"dump-graph-DAG", Kind::kValue},
    {"dump-graph-DAG-before-compile", Kind::kValue},
    {"instrument-debug", Kind::kBoolean},
};

// Ignoring these would give a bundle other than the one its program expects.
constexpr FlagSpec kRefused[] = {
    {"convert-placeholders", Kind::kBoolean},
    {"instrument-ir", Kind::kBoolean},
};

std::vector<FlagSpec> AllFlags(Tool tool) {
  std::vector<FlagSpec> specs;
  if (tool == Tool::kProfiler)
    absl::c_copy(kProfilerOnly, std::back_inserter(specs));
  for (const absl::Span<const FlagSpec> group :
       {absl::MakeSpan(kHonoured), absl::MakeSpan(kIgnoredWithWarning),
        absl::MakeSpan(kRefused)}) {
    specs.insert(specs.end(), group.begin(), group.end());
  }
  for (const auto name : kIgnoredBooleans)
    specs.push_back({name, Kind::kBoolean});
  for (const auto name : kIgnoredValues) specs.push_back({name, Kind::kValue});
  return specs;
}

template <typename... Parts>
absl::Status Misuse(const Parts&... parts) {
  return absl::FailedPreconditionError(absl::StrCat(parts...));
}

class Given {
 public:
  explicit Given(FlagValues values) : values_(std::move(values)) {}

  bool Has(std::string_view name) const { return values_.contains(name); }
  std::vector<std::string> All(std::string_view name) const {
    return Has(name) ? values_.at(name) : std::vector<std::string>();
  }
  std::string Value(std::string_view name) const {
    return Has(name) ? values_.at(name).back() : "";
  }
  bool IsOn(std::string_view name) const {
    return Has(name) && Value(name) != "false";
  }

  // The first choice is the default.
  absl::StatusOr<std::string> OneOf(
      std::string_view name,
      std::initializer_list<std::string_view> choices) const {
    if (!Has(name)) return std::string(*choices.begin());
    if (absl::c_linear_search(choices, Value(name))) return Value(name);
    return Misuse("-", name, " must be ", absl::StrJoin(choices, " or "),
                  ", not \"", Value(name), "\"");
  }

 private:
  FlagValues values_;
};

absl::StatusOr<ModelInput> ParseModelInput(std::string_view text) {
  static const auto& types = *new std::map<std::string_view, DType>{
      {"float", DType::kF32},     {"float16", DType::kF16},
      {"bfloat16", DType::kBF16}, {"int32", DType::kI32},
      {"int64", DType::kI64},     {"bool", DType::kBool},
      {"int8q", DType::kI8},      {"int16q", DType::kI16},
      {"int32q", DType::kI32}};
  const absl::Status malformed = Misuse(
      "-model-input must be NAME, NAME,TYPE,[DIMS] or "
      "NAME,QTYPE,SCALE,OFFSET,[DIMS], not \"",
      text, "\"");
  auto [name, rest] = std::pair<std::string_view, std::string_view>(
      absl::StrSplit(text, absl::MaxSplits(',', 1)));
  if (name.empty()) return malformed;
  ModelInput input{std::string(name)};
  if (name == text) return input;

  if (!absl::ConsumeSuffix(&rest, "]")) return malformed;
  const auto [head, dims] = std::pair<std::string_view, std::string_view>(
      absl::StrSplit(rest, absl::MaxSplits(",[", 1)));
  const std::vector<std::string_view> type = absl::StrSplit(head, ',');
  if (!types.contains(type[0])) {
    return Misuse("-model-input: unknown type \"", type[0], "\"");
  }
  input.dtype = types.at(type[0]);
  double scale = 0;
  int32_t offset = 0;
  if (type[0].ends_with('q')
          ? type.size() != 3 || !absl::SimpleAtod(type[1], &scale) ||
                !absl::SimpleAtoi(type[2], &offset)
          : type.size() != 1) {
    return malformed;
  }
  for (const std::string_view dim : absl::StrSplit(dims, ',')) {
    int64_t& size = input.shape.emplace_back();
    if (!absl::SimpleAtoi(dim, &size) || size < 0) return malformed;
  }
  return input;
}

absl::Status ParseInputs(const Given& given, Flags& flags) {
  for (const std::string& text : given.All("model-input")) {
    KILN_ASSIGN_OR_RETURN(ModelInput input, ParseModelInput(text));
    for (const ModelInput& earlier : flags.inputs) {
      if (earlier.name == input.name) {
        return Misuse("-model-input names \"", input.name, "\" twice");
      }
    }
    flags.inputs.push_back(std::move(input));
  }
  for (const std::string& text : given.All("onnx-define-symbol")) {
    const size_t comma = text.rfind(',');
    int64_t size = 0;
    if (comma == std::string::npos || comma == 0 ||
        !absl::SimpleAtoi(text.substr(comma + 1), &size) || size <= 0) {
      return Misuse(
          "-onnx-define-symbol must be NAME,SIZE with a size above "
          "0, not \"",
          text, "\"");
    }
    flags.symbols[text.substr(0, comma)] = size;
  }
  return absl::OkStatus();
}

// -march names an LLVM back end, and replaces the triple's architecture.
std::string WithArchitecture(std::string triple, std::string architecture) {
  if (architecture == "x86-64") architecture = "x86_64";
  if (architecture == "x86") architecture = "i386";
  if (architecture == "arm64") architecture = "aarch64";
  if (triple.starts_with(architecture)) return triple;
  return triple.replace(0, triple.find('-'), architecture);
}

absl::Status ParseTarget(const Given& given, Flags& flags) {
  TargetOptions& target = flags.target;
  KILN_ASSIGN_OR_RETURN(const std::string relocation,
                        given.OneOf("relocation-model", {"static", "pic"}));
  flags.position_independent = relocation == "pic";
  KILN_ASSIGN_OR_RETURN(
      target.code_model,
      given.OneOf("bundle-code-model", {"small", "medium", "large"}));
  KILN_ASSIGN_OR_RETURN(const std::string float_abi,
                        given.OneOf("float-abi", {"default", "soft", "hard"}));
  if (float_abi == "soft") target.float_abi = TargetOptions::FloatAbi::kSoft;
  if (float_abi == "hard") target.float_abi = TargetOptions::FloatAbi::kHard;
  target.abi = given.Value("mabi");
  if (given.Value("target").empty()) {
    for (const std::string_view name : {"mcpu", "mattr", "march"}) {
      if (given.Value(name).empty()) continue;
      flags.warnings.push_back(
          absl::StrCat("-", name, " has no effect without -target"));
    }
    return absl::OkStatus();
  }
  target.target = WithArchitecture(given.Value("target"), given.Value("march"));
  target.cpu = given.Value("mcpu");
  target.features = given.All("mattr");
  return absl::OkStatus();
}

absl::Status ParseQuantization(const Given& given, Flags& flags) {
  flags.profile = given.Value("load-profile");
  if (given.Has("load-profile") && flags.profile.empty()) {
    return Misuse("-load-profile must not be empty");
  }
  for (const std::string& list :
       given.All("keep-original-precision-for-nodes")) {
    for (const std::string_view kind : absl::StrSplit(list, ',')) {
      flags.float_kinds.emplace_back(kind);
    }
  }
  KILN_ASSIGN_OR_RETURN(
      const std::string calibration,
      given.OneOf("quantization-calibration", {"none", "KL"}));
  flags.clip_ranges = calibration == "KL";
  if (!flags.profile.empty() &&
      given.Value("quantization-precision") == "Int16") {
    flags.warnings.push_back(
        "-quantization-precision=Int16 is ignored: layers are Int8");
  }
  return absl::OkStatus();
}

absl::StatusOr<Dataset> ParseDataset(std::string_view text) {
  std::vector<std::string> parts = absl::StrSplit(text, ',');
  const bool is_list = parts.size() > 2 && parts[2] == "file";
  if (is_list && parts.size() == 4) parts.emplace_back();
  if (parts.size() != (is_list ? 5 : 4) || (!is_list && parts[2] != "dir") ||
      (parts[1] != "rawbin" && parts[1] != "rawtxt")) {
    return Misuse(
        "-input-dataset must be NAME,FORMAT,dir,DIR or "
        "NAME,FORMAT,file,LIST[,BASE], with rawbin or rawtxt as FORMAT, not \"",
        text, "\"");
  }
  return Dataset{.input = parts[0],
                 .is_text = parts[1] == "rawtxt",
                 .is_list = is_list,
                 .path = parts[3],
                 .base = is_list ? parts[4] : ""};
}

absl::Status ParseProfiling(const Given& given, Flags& flags) {
  constexpr int kMostBins = 1 << 16;
  flags.profile = given.Value("dump-profile");
  if (flags.profile.empty()) return Misuse("-dump-profile is required");
  if (given.Has("load-profile") || given.IsOn("convert-to-fp16")) {
    return Misuse(
        "-dump-profile goes with neither -load-profile nor -convert-to-fp16");
  }
  int& bins = flags.histogram_bins;
  if (given.Has("num-histogram-bins") &&
      (!absl::SimpleAtoi(given.Value("num-histogram-bins"), &bins) ||
       bins < 1 || bins > kMostBins)) {
    return Misuse("-num-histogram-bins must be from 1 to ", kMostBins);
  }
  for (const std::string& text : given.All("input-dataset")) {
    KILN_ASSIGN_OR_RETURN(Dataset dataset, ParseDataset(text));
    for (const Dataset& earlier : flags.datasets) {
      if (earlier.input == dataset.input) {
        return Misuse("-input-dataset names \"", dataset.input, "\" twice");
      }
    }
    flags.datasets.push_back(std::move(dataset));
  }
  if (flags.datasets.empty()) return Misuse("-input-dataset is required");
  return absl::OkStatus();
}

absl::Status ParseFiles(Tool tool, const Given& given, Flags& flags) {
  flags.model = given.Value("model");
  flags.folder = given.Value("emit-bundle");
  if (flags.model.empty()) return Misuse("-model is required");
  if (tool == Tool::kCompiler && flags.folder.empty()) {
    return Misuse("-emit-bundle is required");
  }
  std::error_code ignored;
  if (given.All("model").size() > 1 ||
      std::filesystem::is_directory(flags.model, ignored)) {
    return Misuse(
        "a folder or two paths mean a Caffe2 model; convert it to ONNX");
  }
  if (flags.model.ends_with("tflite")) {
    return Misuse(flags.model, " is a TFLite model; convert it to ONNX");
  }
  if (given.Has("network-name") && given.Value("network-name").empty()) {
    return Misuse("-network-name must not be empty");
  }
  flags.network_name =
      Legalize(given.Has("network-name")
                   ? given.Value("network-name")
                   : std::filesystem::path(flags.model).stem().string());
  const std::string entry = given.Value("main-entry-name");
  flags.entry_name = entry.empty() ? flags.network_name : Legalize(entry);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Flags> ParseFlags(Tool tool,
                                 absl::Span<const std::string> arguments) {
  KILN_ASSIGN_OR_RETURN(FlagValues values,
                        ParseCommandLine(arguments, AllFlags(tool)));
  const Given given(std::move(values));
  Flags flags{.help = given.IsOn("help")};
  if (flags.help) return flags;
  for (const FlagSpec& spec : kRefused) {
    if (given.IsOn(spec.name))
      return Misuse("-", spec.name, " is not supported");
  }
  for (const FlagSpec& spec : kIgnoredWithWarning) {
    if (!given.IsOn(spec.name)) continue;
    flags.warnings.push_back(
        absl::StrCat("-", spec.name, " is ignored, and writes no file"));
  }
  if (tool == Tool::kProfiler) {
    KILN_RETURN_IF_ERROR(ParseProfiling(given, flags));
  } else {
    KILN_RETURN_IF_ERROR(given.OneOf("backend", {"CPU"}).status());
    KILN_RETURN_IF_ERROR(ParseQuantization(given, flags));
  }
  KILN_ASSIGN_OR_RETURN(const std::string api,
                        given.OneOf("bundle-api", {"static", "dynamic"}));
  flags.dynamic_api = api == "dynamic";
  flags.export_rnn_states = given.IsOn("onnx-export-rnn-states");
  flags.save_assembly = given.IsOn("llvm-save-asm");
  KILN_RETURN_IF_ERROR(ParseFiles(tool, given, flags));
  KILN_RETURN_IF_ERROR(ParseInputs(given, flags));
  KILN_RETURN_IF_ERROR(ParseTarget(given, flags));
  return flags;
}

std::string Usage(Tool tool) {
  if (tool == Tool::kProfiler) {
    return R"(Measures the ranges that model-compiler -load-profile quantises with.

usage: model-profiler -model=FILE -dump-profile=FILE -input-dataset=... [flags]

  -input-dataset=NAME,FORMAT,dir,DIR            once for each input, where
  -input-dataset=NAME,FORMAT,file,LIST[,BASE]   FORMAT is rawbin or rawtxt
  -num-histogram-bins=N                         (10)
  -model-input, -onnx-define-symbol             as for model-compiler
)";
  }
  return R"(Compiles an ONNX model to a bundle with Glow's interface.

usage: model-compiler -backend=CPU -model=FILE -emit-bundle=DIR [flags] [@FILE]

  -network-name=NAME              names the files, macros and entry function
  -main-entry-name=NAME           renames only the entry function
  -bundle-api=static|dynamic      macros, or a table to read at run time
  -model-input=NAME,TYPE,[DIMS]   gives an input's shape
  -onnx-define-symbol=NAME,SIZE   gives a symbolic dimension its size
  -onnx-export-rnn-states         keeps recurrent state between calls
  -target=TRIPLE                  with -mcpu, -mattr, -march, -mabi, -float-abi
  -relocation-model=static|pic
  -bundle-code-model=small|medium|large
  -llvm-save-asm                  also writes NAME.s
  -load-profile=FILE              quantises, with ranges from model-profiler
  -keep-original-precision-for-nodes=KINDS
  -quantization-calibration=none|KL
)";
}

}  // namespace kiln::glow
