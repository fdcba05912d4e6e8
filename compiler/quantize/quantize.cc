#include "compiler/quantize/quantize.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "compiler/quantize/existing.h"
#include "compiler/quantize/layers.h"
#include "compiler/quantize/measure.h"
#include "compiler/quantize/samples.h"
#include "compiler/support/status.h"

namespace kiln::quantize {
namespace {

constexpr int kHistogramBins = 2048;
constexpr size_t kMostLayersBlamed = 5;

bool IsNamed(const Origin& origin, const std::string& name) {
  return !name.empty() && (name == origin.op_type || name == origin.name ||
                           name == origin.output);
}

absl::Status KeepFloat(const Graph& graph, const std::string& name,
                       std::vector<Layer>& layers) {
  if (std::ranges::none_of(graph.body.nodes, [&](const Node& node) {
        return node.origin != nullptr && IsNamed(*node.origin, name);
      })) {
    return absl::FailedPreconditionError(absl::StrCat(
        "--keep-float: the model computes no operator or node \"", name, "\""));
  }
  std::erase_if(
      layers, [&](const Layer& layer) { return IsNamed(layer.origin, name); });
  return absl::OkStatus();
}

absl::Status NothingToQuantize() {
  return absl::InvalidArgumentError(
      "there is nothing to quantise\n  note: that takes an f32 product or "
      "convolution with constant weights, outside any loop or branch");
}

std::string Describe(const Errors& errors, const Graph& graph,
                     const std::vector<Layer>& layers) {
  std::string text = "RMS error against the float model:\n";
  for (size_t k = 0; k < graph.outputs.size(); ++k) {
    absl::StrAppendFormat(&text, "%8.3f%%  output \"%s\"\n",
                          100 * errors.by_output[k], graph.outputs[k].name);
  }
  std::vector<size_t> order(layers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t k) { return errors.by_layer[k]; });
  order.resize(std::min(order.size(), kMostLayersBlamed));
  text += "the layers that cause most, each quantised alone:\n";
  for (const size_t k : order) {
    absl::StrAppendFormat(&text, "%8.3f%%  %s\n", 100 * errors.by_layer[k],
                          layers[k].origin.ToString());
  }
  return text;
}

}  // namespace

absl::Status Quantize(Graph& graph, const Target& target,
                      const Options& options, std::string* report) {
  KILN_ASSIGN_OR_RETURN(const std::vector<Sample> samples,
                        SamplesIn(options.calibration_folder, graph.inputs));
  auto [layers, already] = FindFloatLayers(graph, target.microcontroller);
  const std::string notice =
      already == 0
          ? ""
          : absl::StrCat(
                "layers that the model has quantised already: ", already, "\n");
  if (already > 0 && layers.empty()) {
    if (report != nullptr) *report = notice + "--quantize changed nothing\n";
    return absl::OkStatus();
  }
  for (const std::string& name : options.keep_float) {
    KILN_RETURN_IF_ERROR(KeepFloat(graph, name, layers));
  }
  if (layers.empty() || samples.empty()) return NothingToQuantize();
  KILN_ASSIGN_OR_RETURN(
      const Profile profile,
      Calibrate(graph, layers, samples,
                options.method == Method::kMinMax ? 0 : kHistogramBins));
  // Bytes add much error and no speed to a depthwise layer that follows no
  // ReLU.
  std::erase_if(layers, [&](const Layer& layer) {
    return layer.by_channel && profile.at(layer.operand).min < 0;
  });
  if (layers.empty()) return NothingToQuantize();
  for (Layer& layer : layers) {
    const Distribution& seen = profile.at(layer.operand);
    layer.encoding = layer.by_channel ? EncodeByChannel(seen)
                                      : ChooseEncoding(seen, options.method);
  }
  if (report != nullptr) {
    KILN_ASSIGN_OR_RETURN(const Errors errors,
                          MeasureErrors(graph, layers, samples));
    *report = absl::StrCat(notice, "layers in int8: ", layers.size(),
                           "; calibration samples: ", samples.size(), "\n",
                           Describe(errors, graph, layers));
  }
  QuantizeLayers(graph, layers);
  return absl::OkStatus();
}

}  // namespace kiln::quantize
