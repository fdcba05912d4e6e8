#include "compiler/glow/quantization.h"

#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "compiler/bundle/output_folder.h"
#include "compiler/glow/names.h"
#include "compiler/glow/profile_file.h"
#include "compiler/quantize/layers.h"
#include "compiler/quantize/measure.h"
#include "compiler/quantize/ranges.h"
#include "compiler/quantize/samples.h"
#include "compiler/support/status.h"

namespace kiln::glow {
namespace {

namespace fs = std::filesystem;
using quantize::Layer;
using quantize::TensorFile;

// Glow's kinds of node, and the operators that can become them.
constexpr std::pair<std::string_view, std::string_view> kKinds[] = {
    {"Convolution", "Conv"},    {"Convolution3D", "Conv"},
    {"FullyConnected", "Gemm"}, {"FullyConnected", "MatMul"},
    {"BatchMatMul", "MatMul"},  {"MatMul", "Gemm"},
    {"FullyConnected", "LSTM"}, {"FullyConnected", "GRU"},
    {"FullyConnected", "RNN"}};

bool IsOfKind(const Layer& layer, std::string_view kind) {
  const std::string_view op_type = layer.origin.op_type;
  return kind == op_type ||
         absl::c_linear_search(kKinds, std::pair(kind, op_type));
}

std::vector<Layer> LayersByLegalName(Graph& graph) {
  std::vector<Layer> layers = quantize::FindLayers(graph);
  for (Layer& layer : layers) layer.operand = Legalize(layer.operand);
  return layers;
}

absl::StatusOr<std::vector<fs::path>> PathsOf(const Dataset& dataset) {
  if (!dataset.is_list) return quantize::FilesIn(dataset.path);
  KILN_ASSIGN_OR_RETURN(const std::string text,
                        quantize::ReadText(dataset.path));
  const fs::path base = dataset.base;
  std::vector<fs::path> paths;
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    line = absl::StripAsciiWhitespace(line.substr(0, line.find(',')));
    if (line.empty() || line.starts_with('#')) continue;
    // What follows a space is a label, unless it is part of a file's name.
    if (std::error_code error; !fs::is_regular_file(base / line, error)) {
      line = line.substr(0, line.find_first_of(" \t"));
    }
    paths.push_back(base / line);
  }
  return paths;
}

absl::StatusOr<std::vector<quantize::Sample>> SamplesOf(const Graph& graph,
                                                        const Flags& flags) {
  std::vector<std::vector<TensorFile>> files(graph.inputs.size());
  for (const Dataset& dataset : flags.datasets) {
    const auto port = absl::c_find_if(
        graph.inputs, [&](const Port& p) { return p.name == dataset.input; });
    if (port == graph.inputs.end()) {
      return absl::FailedPreconditionError(absl::StrCat(
          "-input-dataset: the model has no input \"", dataset.input, "\""));
    }
    KILN_ASSIGN_OR_RETURN(const std::vector<fs::path> paths, PathsOf(dataset));
    for (const fs::path& path : paths) {
      files[port - graph.inputs.begin()].push_back(
          {path, dataset.is_text ? TensorFile::Format::kText
                                 : TensorFile::Format::kBytes});
    }
  }
  return quantize::Zip(graph.inputs, files);
}

}  // namespace

absl::Status WriteProfile(Graph graph, const Flags& flags) {
  KILN_ASSIGN_OR_RETURN(const std::vector<quantize::Sample> samples,
                        SamplesOf(graph, flags));
  const std::vector<Layer> layers = LayersByLegalName(graph);
  KILN_ASSIGN_OR_RETURN(const quantize::Profile profile,
                        quantize::Calibrate(std::move(graph), layers, samples,
                                            flags.histogram_bins));
  return WriteFile(flags.profile, ProfileText(profile));
}

absl::Status ApplyProfile(Graph& graph, const Flags& flags) {
  KILN_ASSIGN_OR_RETURN(const quantize::Profile profile,
                        ReadProfile(flags.profile));
  std::vector<Layer> covered;
  std::string warnings;
  for (Layer& layer : LayersByLegalName(graph)) {
    if (absl::c_any_of(flags.float_kinds, [&](std::string_view kind) {
          return IsOfKind(layer, kind);
        })) {
      continue;
    }
    const auto entry = profile.find(layer.operand);
    if (entry == profile.end()) {
      absl::StrAppend(&warnings, "warning: the profile has no \"",
                      layer.operand, ":0\", so ", layer.origin.ToString(),
                      " stays float\n");
      continue;
    }
    layer.encoding = quantize::ChooseEncoding(
        entry->second, flags.clip_ranges ? quantize::Method::kHistogram
                                         : quantize::Method::kMinMax);
    covered.push_back(std::move(layer));
  }
  if (covered.empty() && !warnings.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(flags.profile,
                     ": it covers none of the layers to quantise\n"
                     "  note: run model-profiler on this model"));
  }
  if (covered.empty()) warnings = "warning: there is nothing to quantise\n";
  absl::FPrintF(stderr, "%s", warnings);
  quantize::QuantizeLayers(graph, covered);
  return absl::OkStatus();
}

}  // namespace kiln::glow
