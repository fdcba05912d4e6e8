#include "compiler/cli/options.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "compiler/passes/pipeline.h"
#include "compiler/support/host.h"

namespace kiln {
namespace {

using Setter = decltype(Flag::set);

constexpr int64_t kMaxThreads = 1024;

absl::Status Expected(std::string_view what) {
  return absl::FailedPreconditionError(absl::StrCat("expected ", what));
}

Setter Switch(bool& target) {
  return [&](std::string_view) {
    target = true;
    return absl::OkStatus();
  };
}

Setter Text(std::string& target) {
  return [&](std::string_view text) {
    target = text;
    return absl::OkStatus();
  };
}

Setter Repeated(std::vector<std::string>& target) {
  return [&](std::string_view text) {
    target.emplace_back(text);
    return absl::OkStatus();
  };
}

Setter List(std::vector<std::string>& target) {
  return [&](std::string_view text) {
    for (const std::string_view item : absl::StrSplit(text, ',')) {
      target.emplace_back(item);
    }
    return absl::OkStatus();
  };
}

template <typename Target>
Setter Integer(Target& target, int64_t low, int64_t high = kNoUpperBound) {
  return [&target, low, high](std::string_view text) {
    int64_t value = 0;
    if (!absl::SimpleAtoi(text, &value) || value < low || value > high) {
      return Expected(absl::StrCat(
          "a whole number from ", low,
          high == kNoUpperBound ? " up" : absl::StrCat(" to ", high)));
    }
    target = static_cast<Target>(value);
    return absl::OkStatus();
  };
}

template <typename Target>
Setter Real(Target& target) {
  return [&](std::string_view text) {
    double value = 0;
    if (!absl::SimpleAtod(text, &value) || !std::isfinite(value) || value < 0) {
      return Expected("a number that is not negative");
    }
    target = value;
    return absl::OkStatus();
  };
}

template <typename Enum>
Setter Choice(Enum& target, std::map<std::string_view, Enum> choices) {
  return [&target, choices = std::move(choices)](std::string_view text) {
    if (const auto choice = choices.find(text); choice != choices.end()) {
      target = choice->second;
      return absl::OkStatus();
    }
    return Expected(absl::StrJoin(choices, " or ",
                                  [](std::string* names, const auto& choice) {
                                    names->append(choice.first);
                                  }));
  };
}

// NAME=VALUE. `set` says whether the value is of the form of `example`.
Setter Assignment(
    std::string_view example,
    std::function<bool(const std::string&, std::string_view)> set) {
  return [example, set = std::move(set)](std::string_view text) {
    const size_t equals = text.rfind('=');
    const bool ok =
        equals != std::string_view::npos && equals > 0 &&
        set(std::string(text.substr(0, equals)), text.substr(equals + 1));
    return ok ? absl::OkStatus()
              : Expected(absl::StrCat("something like ", example));
  };
}

bool ParseSize(std::string_view text, int64_t& size) {
  return absl::SimpleAtoi(text, &size) && size >= 0;
}

bool ParseRange(std::string_view text, SymbolRange& range) {
  const size_t dots = text.find("..");
  const std::string_view upper =
      dots == std::string_view::npos ? text : text.substr(dots + 2);
  return ParseSize(text.substr(0, dots), range.lower) &&
         ParseSize(upper, range.upper) && range.lower <= range.upper;
}

// Commas let a symbol's name hold an x.
bool ParseShape(std::string_view text, ShapeSpec& shape) {
  shape.clear();
  if (text.empty()) return true;  // a scalar
  const char separator = text.find(',') == std::string_view::npos ? 'x' : ',';
  for (const std::string_view part : absl::StrSplit(text, separator)) {
    if (int64_t size = 0; ParseSize(part, size)) {
      shape.emplace_back(size);
    } else if (!part.empty() &&
               (absl::ascii_isalpha(part[0]) || part[0] == '_')) {
      shape.emplace_back(std::string(part));
    } else {
      return false;
    }
  }
  return true;
}

// `kilo` is what K stands for, and so M and G. Always, kB is 1000 and KiB 1024.
absl::Status ParseBytes(std::string_view text, double kilo,
                        std::optional<int64_t>& bytes) {
  const size_t end =
      std::min(text.find_first_not_of("0123456789."), text.size());
  const std::string_view unit = absl::StripAsciiWhitespace(text.substr(end));
  const double mega = kilo * kilo;
  const std::map<std::string_view, double> units = {
      {"", 1},
      {"b", 1},
      {"k", kilo},
      {"kb", unit == "kB" ? 1e3 : kilo},
      {"kib", 0x1p10},
      {"m", mega},
      {"mb", mega},
      {"mib", 0x1p20},
      {"g", mega * kilo},
      {"gb", mega * kilo},
      {"gib", 0x1p30}};
  const auto scale = units.find(absl::AsciiStrToLower(unit));
  double count = 0;
  if (scale == units.end() || !absl::SimpleAtod(text.substr(0, end), &count) ||
      count * scale->second > 0x1p62) {
    return Expected("a size such as 32768, 32K or 1.5M");
  }
  bytes = static_cast<int64_t>(count * scale->second);
  return absl::OkStatus();
}

// As in data sheets and linker scripts, K is 1024.
Setter RamLimit(Options& options) {
  return [&](std::string_view text) {
    options.compile.least_memory = true;
    return ParseBytes(text, 1024, options.max_ram);
  };
}

// Hosts differ in what they mean by M, and the lesser reading suits them all.
Setter FileLimit(Options& options) {
  return [&](std::string_view text) {
    const absl::Status status = ParseBytes(text, 1000, options.max_file_size);
    return status.ok() && options.max_file_size < 1000
               ? Expected("a size of at least 1K")
               : status;
  };
}

// OUTPUT or OUTPUT=AXIS.
Setter Position(std::vector<LastPosition>& positions) {
  const Setter with_axis =
      Assignment("logits or logits=1",
                 [&](const std::string& name, std::string_view axis) {
                   positions.push_back({name});
                   return absl::SimpleAtoi(axis, &positions.back().axis);
                 });
  return [&positions, with_axis](std::string_view text) {
    if (text.find('=') != std::string_view::npos) return with_axis(text);
    positions.push_back({std::string(text)});
    return absl::OkStatus();
  };
}

Setter PassName(std::vector<std::string>& disabled) {
  return [&](std::string_view name) {
    const std::vector<std::string_view> names = PassNames();
    if (std::ranges::count(names, name) == 0) {
      return Expected(absl::StrCat("one of ", absl::StrJoin(names, ", ")));
    }
    return Repeated(disabled)(name);
  };
}

std::vector<Flag> Join(std::initializer_list<std::vector<Flag>> groups) {
  std::vector<Flag> flags;
  for (const std::vector<Flag>& group : groups) {
    flags.insert(flags.end(), group.begin(), group.end());
  }
  return flags;
}

std::vector<Flag> ImportFlags(ImportOptions& options) {
  return {
      {"--dim", "N=8|N=1..512", "fix or bound a symbolic dimension",
       Assignment("N=8 or N=1..512",
                  [&](const std::string& name, std::string_view value) {
                    return ParseRange(value, options.symbols[name]);
                  })},
      {"--shape", "INPUT=1x3xHxW", "set an input's shape",
       Assignment("image=1x3x224x224",
                  [&](const std::string& name, std::string_view value) {
                    return ParseShape(value, options.input_shapes[name]);
                  })},
      {"--inputs-only", "NAME,...", "start the graph at these values",
       List(options.inputs)},
      {"--outputs-only", "NAME,...", "end the graph at these values",
       List(options.outputs)},
      {"--operator", "OP=FUNCTION", "have your program supply an operator",
       Assignment("my.domain.Warp=warp",
                  [&](const std::string& op_type, std::string_view function) {
                    options.user_operators.push_back(
                        {op_type, std::string(function)});
                    return !function.empty();
                  })},
  };
}

Flag TargetFlag(Options& options) {
  if (!kHostIsWasm) {
    return {"--target", "TARGET",
            "native (the default), wasm, or an LLVM triple",
            Text(options.target.target)};
  }
  return {"--target", "wasm", "the default, and all that this compiler has",
          [&](std::string_view name) {
            options.target.target = name;
            if (name == "wasm" || name == "interpreter")
              return absl::OkStatus();
            return absl::FailedPreconditionError(
                "this compiler makes only WebAssembly\n"
                "  note: the one that Bazel builds has the other targets");
          }};
}

std::vector<Flag> TargetFlags(Options& options) {
  using FloatAbi = TargetOptions::FloatAbi;
  using WasmVariant = Options::WasmVariant;
  return {
      TargetFlag(options),
      {"--cpu", "CPU,...", "such as cortex-m4, or x86-64-v3,x86-64-v4 for both",
       Text(options.target.cpu)},
      {"--features", "+F,-F", "turn features of the CPU on or off",
       Repeated(options.target.features)},
      {"--float-abi", "soft|hard", "how floats are passed on Arm",
       Choice(options.target.float_abi,
              {{"soft", FloatAbi::kSoft}, {"hard", FloatAbi::kHard}})},
      {"--optimize", "speed|size", "size gives less code and less memory",
       Choice(options.target.optimize_size,
              {{"speed", false}, {"size", true}})},
      {"--optimize-size", "", "the same as --optimize size",
       Switch(options.target.optimize_size)},
      {"--wasm-variant", "VARIANT", "only simd128 or only relaxed",
       Choice(options.wasm_variant, {{"simd128", WasmVariant::kSimd128},
                                     {"relaxed", WasmVariant::kRelaxed}})},
  };
}

std::vector<Flag> CommonFlags(Options& options) {
  const auto state = [&](const char* example, bool is_cache) {
    return Assignment(example, [&options, is_cache](const std::string& input,
                                                    std::string_view output) {
      options.compile.state.push_back({input, std::string(output), is_cache});
      return !output.empty();
    });
  };
  return Join({
      TargetFlags(options),
      ImportFlags(options.import),
      {
          {"--name", "NAME", "of the files and functions (the model's stem)",
           Text(options.name)},
          {"--weights", "f16|int8|int4", "compress large float weights",
           Choice(options.compile.passes.weights,
                  {{"f16", WeightFormat::kF16},
                   {"int8", WeightFormat::kInt8},
                   {"int4", WeightFormat::kInt4}})},
          {"--precision", "full|half",
           "half lets products be as inexact as fp16",
           Choice(options.compile.passes.precision,
                  {{"full", Precision::kFull}, {"half", Precision::kHalf}})},
          {"--quantize", "int8", "run products and convolutions on bytes",
           Choice(options.int8, {{"int8", true}})},
          {"--calibration", "DIR", "typical inputs, for --quantize",
           Text(options.quantization.calibration_folder)},
          {"--ranges", "min-max|histogram|kl",
           "how --quantize picks its ranges",
           Choice(options.quantization.method,
                  {{"min-max", quantize::Method::kMinMax},
                   {"histogram", quantize::Method::kHistogram},
                   {"kl", quantize::Method::kKl}})},
          {"--keep-float", "A,B", "operators or nodes that --quantize leaves",
           List(options.quantization.keep_float)},
          {"--state", "INPUT=OUTPUT", "let an output overwrite an input",
           state("h_in=h_out", /*is_cache=*/false)},
          {"--cache", "INPUT=OUTPUT",
           "append in place, with the growing axis first",
           state("past.*=present.*", /*is_cache=*/true)},
          {"--at", "N=8",
           "the size to expect and to time, which stays symbolic",
           Assignment("N=8",
                      [&](const std::string& name, std::string_view value) {
                        return ParseSize(value, options.compile.expected[name]);
                      })},
          {"--last-position", "OUTPUT[=AXIS]",
           "compute only an output's last token",
           Position(options.last_positions)},
          {"--tuning", "FILE", "take the choices that --tune measured",
           Text(options.tuning_file)},
          {"--verbose", "", "explain decisions", Switch(options.verbose), "-v"},
          {"--quiet", "", "print only errors", Switch(options.quiet), "-q"},
          {"--dump-ir", "DIR", "write the IR of every stage and pass",
           Text(options.dump_folder)},
          {"--disable-pass", "NAME", "leave out an optimisation",
           PassName(options.compile.passes.disabled)},
          {"--verify-passes", "", "check the graph after each pass",
           Switch(options.compile.passes.verify)},
      },
  });
}

std::vector<Flag> InputFlags(Options& options) {
  return {
      {"--input", "NAME=FILE", "an input, as .npy or ONNX's .pb",
       Repeated(options.input_files)},
      {"--inputs", "DIR", "a folder of input_K.pb, or of test_data_set_*",
       Text(options.input_folder)},
  };
}

std::vector<Flag> TimingFlags(Options& options) {
  return Join(
      {{
           {"--tune", "", "measure choices, into --tuning (kiln.tuning)",
            Switch(options.tune)},
       },
       InputFlags(options)});
}

std::vector<Flag> ExecutorFlags(ExecutorOptions& options) {
  return {
      {"--threads", "N", "how many to run on (1)",
       Integer(options.threads, 1, kMaxThreads)},
      {"--seed", "N", "for random operators (0)", Integer(options.seed, 0)},
  };
}

Flag JsonFlag(Options& options) {
  return {"--json", "", "print JSON", Switch(options.json)};
}

}  // namespace

std::vector<Flag> CompileFlags(Options& options) {
  return Join({
      {
          {"--output", "DIR", "the folder to write",
           Text(options.output_folder), "-o"},
          {"--static-library", "", "also libNAME.a, with the weights inside",
           Switch(options.native.static_library)},
          {"--shared-library", "", "also libNAME.so, with the weights inside",
           Switch(options.native.shared_library)},
          {"--thread-pool", "", "also kiln_thread_pool.o",
           Switch(options.native.thread_pool)},
          {"--max-ram", "SIZE", "fail if a run needs more, as in 32K",
           RamLimit(options)},
          {"--max-file-size", "SIZE", "split larger weights, for wasm (25M)",
           FileLimit(options)},
          {"--python", "", "also what Python's kiln.load needs",
           Switch(options.native.python)},
          {"--instrument", "", "call the caller's hooks around each kernel",
           Switch(options.compile.instrument)},
      },
      TimingFlags(options),
      CommonFlags(options),
  });
}

std::vector<Flag> RunFlags(Options& options) {
  return Join({InputFlags(options),
               {{"--outputs", "DIR", "save the outputs as output_K.pb",
                 Text(options.output_folder), "-o"}},
               ExecutorFlags(options.executor),
               CommonFlags(options)});
}

std::vector<Flag> TestFlags(Options& options) {
  return Join({
      {
          {"--rtol", "X", "relative tolerance (data.json's, or 1e-3)",
           Real(options.rtol)},
          {"--atol", "X", "absolute tolerance (data.json's, or 1e-5)",
           Real(options.atol)},
          {"--terms", "X", "tolerance as a share of an element's terms (0)",
           Real(options.terms)},
          {"--timeout", "SECONDS", "after which a case fails (300)",
           Real(options.timeout_seconds)},
      },
      ExecutorFlags(options.executor),
      CommonFlags(options),
  });
}

std::vector<Flag> VerifyFlags(Options& options) {
  return Join({
      InputFlags(options),
      {
          {"--expect", "NAME=FILE", "what any value in the graph should be",
           Assignment("NAME=FILE",
                      [&](const std::string& name, std::string_view file) {
                        options.expected_files[name] = file;
                        return !file.empty();
                      })},
          {"--rtol", "X", "relative tolerance (1e-3)", Real(options.rtol)},
          {"--atol", "X", "absolute tolerance (1e-5)", Real(options.atol)},
          {"--terms", "X", "tolerance as a share of an element's terms (2e-5)",
           Real(options.terms)},
      },
      ExecutorFlags(options.executor),
      CommonFlags(options),
  });
}

std::vector<Flag> BenchFlags(Options& options) {
  return Join({
      {
          {"--profile", "", "time each kernel",
           Switch(options.compile.instrument)},
          {"--trace", "FILE", "profile, and write one run as a Chrome trace",
           Text(options.trace_file)},
          JsonFlag(options),
          {"--seconds", "S", "how long to time for (1)", Real(options.seconds)},
          {"--runs", "N", "time exactly this many runs",
           Integer(options.runs, 1)},
      },
      TimingFlags(options),
      ExecutorFlags(options.executor),
      CommonFlags(options),
  });
}

std::vector<Flag> InspectFlags(Options& options) {
  return Join({{JsonFlag(options)}, ImportFlags(options.import)});
}

}  // namespace kiln
