#ifndef KILN_COMPILER_QUANTIZE_EXISTING_H_
#define KILN_COMPILER_QUANTIZE_EXISTING_H_

// Keeps quantisation away from what a model's author has quantised.

#include <cstddef>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/quantize/layers.h"

namespace kiln::quantize {

struct FloatLayers {
  std::vector<Layer> layers;
  size_t already_quantized = 0;  // how many others there are
};

// As FindLayers, less those whose weights come from narrow integers: rounding
// them again would only add error.
FloatLayers FindFloatLayers(Graph& graph, bool microcontroller = false);

}  // namespace kiln::quantize

#endif  // KILN_COMPILER_QUANTIZE_EXISTING_H_
