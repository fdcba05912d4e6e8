#ifndef KILN_COMPILER_QUANTIZE_LAYERS_H_
#define KILN_COMPILER_QUANTIZE_LAYERS_H_

// Finds the products that can work on bytes, and puts them behind the Maps that
// the importer writes for a quantised model.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "compiler/analysis/product.h"
#include "compiler/graph/graph.h"
#include "compiler/quantize/ranges.h"

namespace kiln::quantize {

// An f32 product or convolution of weights and a tensor that is computed.
struct Layer {
  size_t position = 0;  // in the graph's body
  Origin origin;
  Value input;
  // The model's input, or the ONNX node, that `input` comes from. Layers with
  // the same one share a range. One that goes by channel has a name of its own.
  std::string operand;
  Expr weights;  // the load
  Encoding encoding;
  // Whether later element-wise nodes, such as residual sums, read the input as
  // it was quantised, so that its floats need not be kept.
  bool shares_input = false;
  // A depthwise layer sums no two channels, so each can have its own scale.
  // They are the input's last axis.
  bool by_channel = false;
};

// What a profile calls a node: without a name, its operator and first output.
std::string NodeName(const Origin& origin);

// A product or a depthwise convolution; on a microcontroller, any sum of
// products.
std::optional<ProductForm> MatchLayer(const Node& node, bool microcontroller);

// Folds the graph's constants first. Layers inside control flow are left out.
// Convolutions share their inputs, and on a microcontroller all layers do.
std::vector<Layer> FindLayers(Graph& graph, bool microcontroller = false);

void QuantizeLayers(Graph& graph, absl::Span<const Layer> layers);

// Instead adds a last input, an i32 scalar, that says for each run which of the
// layers is quantised.
void QuantizeSwitchably(Graph& graph, absl::Span<const Layer> layers);
inline constexpr int32_t kNoLayer = -1;
inline constexpr int32_t kEveryLayer = -2;

}  // namespace kiln::quantize

#endif  // KILN_COMPILER_QUANTIZE_LAYERS_H_
