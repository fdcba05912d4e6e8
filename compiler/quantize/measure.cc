#include "compiler/quantize/measure.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "compiler/pipeline/compile.h"
#include "compiler/runner/executor.h"
#include "compiler/support/host.h"
#include "compiler/support/status.h"
#include "compiler/target/resolve.h"

namespace kiln::quantize {
namespace {

// Blaming layers takes a run for each layer and sample.
constexpr size_t kSamplesForBlame = 8;

// Ranges end up in the bundle, so every machine must round them alike.
constexpr char kCalibrationCpu[] = "x86-64";

absl::StatusOr<std::unique_ptr<Executor>> LoadHere(Graph graph,
                                                   const char* cpu = "native") {
  KILN_ASSIGN_OR_RETURN(const Target host,
                        ResolveTarget({.cpu = kHostIsWasm ? "" : cpu}));
  KILN_ASSIGN_OR_RETURN(const Bundle bundle, Compile(std::move(graph), host,
                                                     {.relaxed_simd = false}));
  return kHostIsWasm ? LoadWasm(bundle, {}) : LoadNative(bundle, {});
}

absl::Status ForEachRun(
    absl::Span<const Sample> samples, const Signature& signature,
    absl::FunctionRef<absl::Status(const Sample&, Arguments&)> visit) {
  for (const Sample& sample : samples) {
    KILN_ASSIGN_OR_RETURN(std::vector<Arguments> runs,
                          ReadSample(sample, signature));
    for (Arguments& arguments : runs)
      KILN_RETURN_IF_ERROR(visit(sample, arguments));
  }
  return absl::OkStatus();
}

std::vector<float> Floats(const Tensor& tensor) {
  std::vector<float> values(tensor.size());
  if (!values.empty()) {
    std::memcpy(values.data(), tensor.data(), tensor.byte_size());
  }
  return values;
}

void Widen(Distribution& distribution, absl::Span<const float> values) {
  for (const float value : values) {
    distribution.min = std::min(distribution.min, value);
    distribution.max = std::max(distribution.max, value);
  }
}

void WidenPeaks(std::vector<float>& peaks, absl::Span<const float> values,
                size_t channels) {
  peaks.resize(channels);
  for (size_t i = 0; i < values.size(); ++i)
    peaks[i % channels] = std::max(peaks[i % channels], values[i]);
}

void Count(Distribution& distribution, absl::Span<const float> values) {
  const double min = distribution.min;
  const double span = distribution.max - min;
  const auto bins = static_cast<double>(distribution.histogram.size());
  for (const float value : values) {
    const double bin = span > 0 ? (value - min) / span * bins : 0;
    ++distribution
          .histogram[static_cast<size_t>(std::clamp(bin, 0.0, bins - 1))];
  }
}

class RelativeError {
 public:
  void Add(const PortValue& actual, const PortValue& exact) {
    for (size_t k = 0; k < exact.size(); ++k) {
      if (actual[k].shape() != exact[k].shape()) {
        error_ = std::numeric_limits<double>::infinity();
        continue;
      }
      for (int64_t i = 0, size = exact[k].size(); i < size; ++i) {
        if (exact[k].dtype() == DType::kString) {
          error_ += actual[k].GetString(i) == exact[k].GetString(i) ? 0 : 1;
          ++signal_;
          continue;
        }
        const double value = exact[k].Get(i).ToDouble();
        if (!std::isfinite(value)) continue;
        const double difference = actual[k].Get(i).ToDouble() - value;
        error_ += std::isnan(difference)
                      ? std::numeric_limits<double>::infinity()
                      : difference * difference;
        signal_ += value * value;
      }
    }
  }

  double Get() const { return error_ == 0 ? 0 : std::sqrt(error_ / signal_); }

 private:
  double error_ = 0;
  double signal_ = 0;
};

}  // namespace

absl::StatusOr<Profile> Calibrate(Graph graph, absl::Span<const Layer> layers,
                                  absl::Span<const Sample> samples, int bins,
                                  absl::Span<const Probe> more) {
  std::vector<Probe> probes;
  for (const Layer& layer : layers) {
    probes.push_back({layer.operand, layer.input});
  }
  for (const Probe& probe : more) {
    if (std::ranges::count(probes, probe) == 0) probes.push_back(probe);
  }
  if (probes.empty()) return Profile();
  Profile profile;
  graph.outputs.clear();
  graph.body.results.clear();
  for (const Probe& probe : probes) {
    graph.outputs.push_back(
        {.name = absl::StrCat("kiln_probe_", graph.outputs.size()),
         .tensors = {{.shape = probe.value.shape()}}});
    graph.body.results.push_back(probe.value);
    profile[probe.name] = {std::numeric_limits<float>::max(),
                           std::numeric_limits<float>::lowest(),
                           std::vector<double>(bins)};
  }
  const Signature signature{graph.symbols, graph.inputs, graph.outputs};
  KILN_ASSIGN_OR_RETURN(const auto executor,
                        LoadHere(std::move(graph), kCalibrationCpu));
  const auto sweep = [&](decltype(Widen)& add) -> absl::Status {
    return ForEachRun(
        samples, signature, [&](const Sample& sample, Arguments& arguments) {
          const auto outputs = executor->Run(arguments);
          KILN_RETURN_IF_ERROR(About(sample, outputs.status()));
          for (size_t k = 0; k < probes.size(); ++k) {
            std::vector<float> values = Floats((*outputs)[k][0]);
            const size_t dropped = std::erase_if(
                values, [](float x) { return !std::isfinite(x); });
            if (dropped > 0 && k < layers.size()) {
              return About(sample, absl::InvalidArgumentError(
                                       "a NaN or an infinity reaches " +
                                       layers[k].origin.ToString()));
            }
            Distribution& distribution = profile[probes[k].name];
            add(distribution, values);
            if (k < layers.size() && layers[k].by_channel)
              WidenPeaks(distribution.peaks, values,
                         layers[k].input.dim(-1).constant());
          }
          return absl::OkStatus();
        });
  };
  KILN_RETURN_IF_ERROR(sweep(Widen));
  for (auto& [name, distribution] : profile) {
    if (distribution.min > distribution.max) {  // it was always empty
      distribution.min = distribution.max = 0;
    }
  }
  if (bins > 0) KILN_RETURN_IF_ERROR(sweep(Count));
  return profile;
}

absl::StatusOr<Errors> MeasureErrors(Graph graph,
                                     absl::Span<const Layer> layers,
                                     absl::Span<const Sample> samples) {
  const Signature signature{graph.symbols, graph.inputs, graph.outputs};
  QuantizeSwitchably(graph, layers);
  KILN_ASSIGN_OR_RETURN(const auto executor, LoadHere(std::move(graph)));
  using ByOutput = std::vector<RelativeError>;
  ByOutput whole(signature.outputs.size());
  std::vector<ByOutput> alone(layers.size(), whole);
  size_t runs = 0;
  const auto measure = [&](const Sample& sample, Arguments& arguments) {
    arguments.inputs.emplace_back();
    const auto run = [&](int64_t which) {
      arguments.inputs.back() = {Tensor::FromInts(DType::kI32, {}, {which})};
      return executor->Run(arguments);
    };
    const auto exact = run(kNoLayer);
    KILN_RETURN_IF_ERROR(About(sample, exact.status()));
    const auto compare = [&](int64_t which, ByOutput& errors) {
      const auto actual = run(which);
      for (size_t k = 0; actual.ok() && k < errors.size(); ++k) {
        errors[k].Add((*actual)[k], (*exact)[k]);
      }
      return About(sample, actual.status());
    };
    KILN_RETURN_IF_ERROR(compare(kEveryLayer, whole));
    for (int64_t k = 0; runs < kSamplesForBlame && k < std::ssize(layers);
         ++k) {
      KILN_RETURN_IF_ERROR(compare(k, alone[k]));
    }
    ++runs;
    return absl::OkStatus();
  };
  KILN_RETURN_IF_ERROR(ForEachRun(samples, signature, measure));
  Errors errors;
  for (const RelativeError& error : whole) {
    errors.by_output.push_back(error.Get());
  }
  for (const ByOutput& outputs : alone) {
    errors.by_layer.push_back(
        std::ranges::max(outputs, {}, &RelativeError::Get).Get());
  }
  return errors;
}

}  // namespace kiln::quantize
