#include "compiler/glow/flags.h"

#include <cstdint>
#include <filesystem>
#include <initializer_list>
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

constexpr std::string_view kIgnoredValues[] = {
    "code-model",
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
    "quantization-calibration",
    "keep-original-precision-for-nodes",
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
    {"load-profile", Kind::kValue},
    {"convert-placeholders", Kind::kBoolean},
    {"instrument-ir", Kind::kBoolean},
};

std::vector<FlagSpec> AllFlags() {
  std::vector<FlagSpec> specs;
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

absl::Status ParseFiles(const Given& given, Flags& flags) {
  flags.model = given.Value("model");
  flags.folder = given.Value("emit-bundle");
  if (flags.model.empty()) return Misuse("-model is required");
  if (flags.folder.empty()) return Misuse("-emit-bundle is required");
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

absl::StatusOr<Flags> ParseFlags(absl::Span<const std::string> arguments) {
  KILN_ASSIGN_OR_RETURN(FlagValues values,
                        ParseCommandLine(arguments, AllFlags()));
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
  KILN_RETURN_IF_ERROR(given.OneOf("backend", {"CPU"}).status());
  KILN_ASSIGN_OR_RETURN(const std::string api,
                        given.OneOf("bundle-api", {"static", "dynamic"}));
  flags.dynamic_api = api == "dynamic";
  flags.export_rnn_states = given.IsOn("onnx-export-rnn-states");
  flags.save_assembly = given.IsOn("llvm-save-asm");
  KILN_RETURN_IF_ERROR(ParseFiles(given, flags));
  KILN_RETURN_IF_ERROR(ParseInputs(given, flags));
  KILN_RETURN_IF_ERROR(ParseTarget(given, flags));
  return flags;
}

std::string Usage() {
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
)";
}

}  // namespace kiln::glow
