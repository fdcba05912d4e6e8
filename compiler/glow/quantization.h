#ifndef KILN_COMPILER_GLOW_QUANTIZATION_H_
#define KILN_COMPILER_GLOW_QUANTIZATION_H_

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/glow/flags.h"
#include "compiler/glow/placeholders.h"
#include "compiler/graph/graph.h"
#include "compiler/importer/importer.h"
#include "compiler/passes/pipeline.h"
#include "compiler/quantize/layers.h"
#include "compiler/target/target.h"

namespace kiln::glow {

// Those that can be quantised, with the names that a profile has for them.
std::vector<quantize::Layer> LayersByLegalName(Graph& graph,
                                               bool microcontroller);

struct Precision {
  std::vector<Conversion> conversions;               // which have been made
  WeightFormat weights = WeightFormat::kAsImported;  // for the passes to make
};

// Quantises the layers that the flags' profile covers, with a warning for the
// others, and converts inputs and outputs as the flags ask.
absl::StatusOr<Precision> ApplyPrecision(Graph& graph, const ModelFacts& facts,
                                         const Target& target,
                                         const Flags& flags);

}  // namespace kiln::glow

#endif  // KILN_COMPILER_GLOW_QUANTIZATION_H_
