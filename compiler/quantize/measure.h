#ifndef KILN_COMPILER_QUANTIZE_MEASURE_H_
#define KILN_COMPILER_QUANTIZE_MEASURE_H_

// Compiles a model for this machine, and runs it on calibration data.

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/graph/graph.h"
#include "compiler/quantize/layers.h"
#include "compiler/quantize/ranges.h"
#include "compiler/quantize/samples.h"

namespace kiln::quantize {

// An f32 value of the graph's body, and its name in a profile.
struct Probe {
  std::string name;
  Value value;

  bool operator==(const Probe&) const = default;
};

// What the layers' inputs hold in the float model, and the finite numbers of
// `more`. `bins` may be 0.
absl::StatusOr<Profile> Calibrate(Graph graph, absl::Span<const Layer> layers,
                                  absl::Span<const Sample> samples, int bins,
                                  absl::Span<const Probe> more = {});

// Each is the RMS of an output's error over the RMS of the float model's.
struct Errors {
  std::vector<double> by_output;
  // For the worst output, on the first few samples, with only that layer
  // quantised.
  std::vector<double> by_layer;
};

absl::StatusOr<Errors> MeasureErrors(Graph graph,
                                     absl::Span<const Layer> layers,
                                     absl::Span<const Sample> samples);

}  // namespace kiln::quantize

#endif  // KILN_COMPILER_QUANTIZE_MEASURE_H_
