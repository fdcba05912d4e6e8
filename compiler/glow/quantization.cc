#include "compiler/glow/quantization.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "compiler/glow/kinds.h"
#include "compiler/glow/names.h"
#include "compiler/glow/profile_file.h"
#include "compiler/glow/profile_names.h"
#include "compiler/glow/types.h"
#include "compiler/importer/weights_hash.h"
#include "compiler/quantize/existing.h"
#include "compiler/quantize/ranges.h"
#include "compiler/support/status.h"
#include "compiler/support/warning.h"

namespace kiln::glow {
namespace {

using quantize::Layer;
using quantize::Profile;

absl::Status CheckWeights(const ProfileFile& file, const Flags& flags) {
  if (file.weights_hash == 0) return absl::OkStatus();
  KILN_ASSIGN_OR_RETURN(const uint64_t hash, HashOfWeights(flags.model));
  if (hash == file.weights_hash) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      flags.profile, ": the profile was made from other weights than those of ",
      flags.model, "\n  note: run model-profiler on this model"));
}

absl::StatusOr<Profile> LoadProfile(const Graph& graph, const ModelFacts& facts,
                                    const Flags& flags) {
  if (flags.profile.empty()) return Profile();
  KILN_ASSIGN_OR_RETURN(const ProfileFile file, ReadProfile(flags.profile));
  KILN_RETURN_IF_ERROR(CheckWeights(file, flags));
  if (flags.ranges == quantize::Method::kKl &&
      absl::c_none_of(file.profile, [](const auto& entry) {
        return entry.second.histogram.size() > quantize::kHighestByte;
      })) {
    Warn(
        "-quantization-calibration=KL changes nothing with so few bins\n"
        "  note: profile with -num-histogram-bins=2048");
  }
  return file.is_from_glow ? ByOnnxNames(file.profile, graph, facts)
                           : file.profile;
}

// Null if it keeps its own.
absl::StatusOr<std::optional<ElementType>> ConvertedType(
    const Terminal& terminal, const Graph& graph, const Profile& profile,
    const Flags& flags) {
  const Port& port = terminal.PortIn(graph);
  const DType dtype = port.tensors[0].dtype;
  for (const ModelInput& input : flags.inputs) {
    if (terminal.is_input && input.name == port.name && input.type &&
        input.type->quantization && dtype == DType::kF32) {
      return input.type;
    }
  }
  if (!flags.convert_placeholders || terminal.neighbours.size() != 1) {
    return std::nullopt;
  }
  if (dtype == DType::kI64) return ElementType{DType::kI32};
  if (dtype != DType::kF32 ||
      IsOfAnyKind(terminal.neighbours[0], flags.float_kinds)) {
    return std::nullopt;
  }
  if (flags.profile.empty()) {
    if (!flags.half_type) return std::nullopt;
    return ElementType{*flags.half_type};
  }
  const std::string name = terminal.ProfileName(graph);
  const auto entry = profile.find(name);
  if (entry == profile.end()) {
    return absl::InvalidArgumentError(absl::StrCat(
        flags.profile, ": it has no \"", name,
        ":0\", which -convert-placeholders needs for \"", port.name,
        "\"\n  note: run model-profiler on this model"));
  }
  return QuantizedType(flags.quantized_type, flags.schema, entry->second.min,
                       entry->second.max);
}

// Layers then take an input's bytes as they come, and round nothing twice.
void AdoptInputRanges(absl::Span<const Conversion> conversions,
                      const Graph& graph, Profile& profile) {
  for (const auto& [terminal, type] : conversions) {
    if (!terminal.is_input || !type.quantization || type.dtype != DType::kI8) {
      continue;
    }
    const auto real = [&](Scalar level) {
      return static_cast<float>(RealValue(*type.quantization, level));
    };
    profile[terminal.ProfileName(graph)] = {real(Scalar::Lowest(type.dtype)),
                                            real(Scalar::Highest(type.dtype))};
  }
}

absl::Status QuantizeCovered(Graph& graph, std::vector<Layer> layers,
                             const Profile& profile, const Flags& flags) {
  const auto is_covered = [&](const Layer& layer) {
    return profile.contains(layer.operand);
  };
  if (layers.empty()) {
    Warn("there is nothing to quantise");
  } else if (absl::c_none_of(layers, is_covered)) {
    return absl::InvalidArgumentError(
        absl::StrCat(flags.profile,
                     ": it covers none of the layers to quantise\n"
                     "  note: run model-profiler on this model"));
  }
  std::vector<Layer> covered;
  for (Layer& layer : layers) {
    if (!is_covered(layer)) {
      Warn(absl::StrCat("the profile has no \"", layer.operand, ":0\", so ",
                        layer.origin.ToString(), " stays float"));
      continue;
    }
    layer.encoding =
        quantize::ChooseEncoding(profile.at(layer.operand), flags.ranges);
    covered.push_back(std::move(layer));
  }
  quantize::QuantizeLayers(graph, covered);
  return absl::OkStatus();
}

}  // namespace

std::vector<Layer> LayersByLegalName(Graph& graph, bool microcontroller) {
  std::vector<Layer> layers =
      quantize::FindFloatLayers(graph, microcontroller).layers;
  // A profile has no range for each channel.
  std::erase_if(layers, [](const Layer& layer) { return layer.by_channel; });
  for (Layer& layer : layers) layer.operand = Legalize(layer.operand);
  return layers;
}

absl::StatusOr<Precision> ApplyPrecision(Graph& graph, const ModelFacts& facts,
                                         const Target& target,
                                         const Flags& flags) {
  KILN_ASSIGN_OR_RETURN(Profile profile, LoadProfile(graph, facts, flags));
  Precision precision;
  for (const Terminal& terminal : FindTerminals(graph, facts)) {
    KILN_ASSIGN_OR_RETURN(const std::optional<ElementType> type,
                          ConvertedType(terminal, graph, profile, flags));
    if (type) precision.conversions.push_back({terminal, *type});
  }
  if (!flags.profile.empty()) {
    std::vector<Layer> layers =
        LayersByLegalName(graph, target.microcontroller);
    const size_t kept = std::erase_if(layers, [&](const Layer& layer) {
      return IsOfAnyKind(layer.origin, flags.float_kinds);
    });
    if (flags.quantized_type == DType::kI8) {
      AdoptInputRanges(precision.conversions, graph, profile);
      KILN_RETURN_IF_ERROR(
          QuantizeCovered(graph, std::move(layers), profile, flags));
    } else if (kept == 0) {
      // Whoever asks for Int16 has found bytes too coarse.
      precision.weights = WeightFormat::kF16;
    }
  }
  Convert(graph, precision.conversions);
  return precision;
}

}  // namespace kiln::glow
