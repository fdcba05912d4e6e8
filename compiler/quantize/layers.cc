#include "compiler/quantize/layers.h"

#include <cmath>
#include <cstring>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "compiler/analysis/access.h"
#include "compiler/analysis/microcontroller.h"
#include "compiler/analysis/product.h"
#include "compiler/builder/byte_weights.h"
#include "compiler/graph/traversal.h"
#include "compiler/interpreter/interpreter.h"
#include "compiler/passes/constness.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"
#include "compiler/target/target.h"

namespace kiln::quantize {
namespace {

using passes::AppendMap;
using passes::IsView;

constexpr int kHighestWeight = 127;

bool IsFinite(const Tensor& tensor) {
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) {
    float value = 0;
    std::memcpy(&value, tensor.data() + i * sizeof value, sizeof value);
    if (!std::isfinite(value)) return false;
  }
  return true;
}

// Weights that the importer left as bytes are to stay so. While the rest is
// folded, values that are not constant stand in for them.
void FoldAllButByteWeights(Graph& graph) {
  absl::flat_hash_map<Value, Value> hidden;  // by stand-in
  passes::ForEachRegion(graph.body, [&](Region& region) {
    for (Node& node : region.nodes) {
      if (!DequantizesWeights(node)) continue;
      ReplaceInputs(node, [&](const Value& input) {
        if (input.constant() == nullptr || IsFloat(input.dtype())) return input;
        Value stand_in(input.dtype(), input.shape());
        hidden.emplace(stand_in, input);
        return stand_in;
      });
    }
  });
  passes::FoldConstants(graph, {});
  for (Node& node : graph.body.nodes) {
    ReplaceInputs(node, [&](const Value& input) {
      const auto found = hidden.find(input);
      return found == hidden.end() ? input : found->second;
    });
  }
}

std::string OperandName(const Graph& graph, const passes::Dataflow& flow,
                        const Node& reader, Value value) {
  while (flow.producer.contains(value)) {
    const Node& producer = graph.body.nodes[flow.producer.at(value)];
    if (producer.origin != nullptr && producer.origin != reader.origin) {
      return NodeName(*producer.origin);
    }
    const Expr element = passes::ElementExpr(producer);
    if (!element || !IsView(element)) break;
    value = element.source();
  }
  auto argument = graph.body.arguments.begin();
  for (const Port& port : graph.inputs) {
    for (size_t k = 0; k < port.tensors.size(); ++k) {
      if (*argument++ == value) return port.name;
    }
  }
  return NodeName(*reader.origin) + "_operand";
}

// Symmetric, with a scale for each output channel.
Expr DequantizedWeights(const Expr& load, absl::Span<const Dim> depth) {
  const Value& weights = load.source();
  Shape channels = weights.shape();
  Shape summed(weights.rank(), Dim(1));
  for (int axis = 0; axis < weights.rank(); ++axis) {
    if (UsesAny(load.operand(axis), depth)) {
      std::swap(channels[axis], summed[axis]);
    }
  }
  Index index = Axes(channels);
  const Index inner = Axes(summed, weights.rank());
  for (int axis = 0; axis < weights.rank(); ++axis) {
    index[axis] = index[axis] + inner[axis];
  }
  const Value scales = Folded(
      Reduce{.extents = summed,
             .combiner = Combiner::kMax,
             .body = Abs(weights(index)),
             .epilogue = Expr::Accumulator(DType::kF32) / kHighestWeight},
      DType::kF32, channels);
  const Index i = Axes(weights.shape());
  const Expr scale = scales(i);
  const Expr exact = Select(Eq(scale, 0), Like(scale, 0), weights(i) / scale);
  const Expr level = Min(Max(Round(exact), -kHighestWeight), kHighestWeight);
  const Value levels =
      Folded(Map{Cast(DType::kI8, level)}, DType::kI8, weights.shape());
  return Cast(DType::kF32, levels(i)) * scale;
}

// Quantises, and dequantises again.
Value Rounded(const Value& value, const Encoding& encoding, const Node& like,
              std::vector<Node>& nodes) {
  const Shape& shape = value.shape();
  const Index i = Axes(shape);
  const int zero = encoding.zero;
  Expr scale = Expr::Float(DType::kF32, encoding.scale);
  Expr steps = value(i) / scale;
  if (const std::vector<float>& scales = encoding.channel_scales;
      !scales.empty()) {
    Tensor table(DType::kF32, {std::ssize(scales)});
    std::memcpy(table.mutable_data(), scales.data(), table.byte_size());
    const Value each(table);
    const Value inverses =
        Folded(Map{1 / each(Axes(each.shape()))}, DType::kF32, each.shape());
    scale = each(i.back());
    steps = value(i) * inverses(i.back());
  }
  const Expr level = Round(steps) + zero;
  const Value bytes = AppendMap(
      nodes, like, shape, Cast(DType::kU8, Min(Max(level, 0), kHighestByte)));
  return AppendMap(
      nodes, like, shape,
      Cast(DType::kF32, Cast(DType::kI32, bytes(i)) - zero) * scale);
}

// Makes element-wise nodes read what earlier layers have quantised.
class InputSharer {
 public:
  // `active` is whether the layer is quantised in a run.
  void Offer(const Layer& layer, const Expr& active) {
    if (layer.shares_input) {
      offers_.try_emplace(Under(layer.input), layer.encoding, active);
    }
  }

  void Visit(Node& node, std::vector<Node>& nodes) {
    const Expr element = passes::ElementExpr(node);
    if (!element) return;
    if (IsView(element)) {
      if (element.source().size() == node.output().size()) {
        const Value source = Under(element.source());
        sources_[node.output()] = source;
      }
      return;
    }
    for (const Value& input : Inputs(node)) {
      const auto offer = offers_.find(Under(input));
      if (offer == offers_.end()) continue;
      const auto& [encoding, active] = offer->second;
      const Index i = Axes(input.shape());
      const Expr rounded =
          Select(active, Rounded(input, encoding, node, nodes)(i), input(i));
      RewriteExprs(node, [&](const Expr& expr) {
        return passes::InlineElement(expr, input, rounded);
      });
    }
  }

 private:
  Value Under(const Value& value) const {
    const auto source = sources_.find(value);
    return source == sources_.end() ? value : source->second;
  }

  absl::flat_hash_map<Value, Value> sources_;  // of transpositions and reshapes
  absl::flat_hash_map<Value, std::pair<Encoding, Expr>> offers_;
};

class Quantizer {
 public:
  // The layer's node on quantised operands, whose Maps join `nodes`.
  Node Quantized(Node node, const Layer& layer, std::vector<Node>& nodes) {
    const auto [input, added] = inputs_.try_emplace(layer.input);
    if (added)
      input->second = Rounded(layer.input, layer.encoding, node, nodes);
    Reduce& reduce = *node.As<Reduce>();
    const Index depth = ProperAxes(Axes(reduce.extents, node.output().rank()));
    const Value weights = AppendMap(nodes, node, layer.weights.source().shape(),
                                    DequantizedWeights(layer.weights, depth));
    const auto reading = [&](const Value& from, const Value& to) {
      reduce.body =
          passes::InlineElement(reduce.body, from, to(Axes(to.shape())));
    };
    reading(layer.input, input->second);
    reading(layer.weights.source(), weights);
    return node;
  }

 private:
  absl::flat_hash_map<Value, Value> inputs_;  // to their dequantised bytes
};

// `which` is null where every layer is always quantised.
void Expand(Graph& graph, absl::Span<const Layer> layers, const Value& which) {
  Quantizer quantizer;
  InputSharer sharer;
  std::vector<Node> nodes;
  int next = 0;
  for (size_t position = 0; position < graph.body.nodes.size(); ++position) {
    Node node = std::move(graph.body.nodes[position]);
    sharer.Visit(node, nodes);
    if (next < std::ssize(layers) && layers[next].position == position) {
      const Expr active = which ? Eq(which(), next) | Eq(which(), kEveryLayer)
                                : Expr::Bool(true);
      sharer.Offer(layers[next], active);
      Node quantized = quantizer.Quantized(node, layers[next], nodes);
      if (which) {
        const Shape& shape = node.output().shape();
        const auto append = [&](Node twin) {
          twin.outputs = {Value(twin.output().dtype(), shape)};
          return nodes.emplace_back(std::move(twin)).output()(Axes(shape));
        };
        const Expr coarse = append(quantized);
        const Expr exact = append(node);
        node.primitive = Map{Select(active, coarse, exact)};
      } else {
        node = std::move(quantized);
      }
      ++next;
    }
    nodes.push_back(std::move(node));
  }
  graph.body.nodes = std::move(nodes);
}

// A transformer's residual sums have outliers that bytes would not hold.
bool KeepsBytes(const Node& node, bool microcontroller) {
  return microcontroller || node.origin->op_type == "Conv";
}

}  // namespace

std::optional<ProductForm> MatchLayer(const Node& node, bool microcontroller) {
  if (node.origin == nullptr) return std::nullopt;
  std::optional<ProductForm> form = MatchProduct(node);
  return form || !KeepsBytes(node, microcontroller) ? form
                                                    : MatchSumOfProducts(node);
}

std::string NodeName(const Origin& origin) {
  return origin.name.empty() ? absl::StrCat(origin.op_type, "_", origin.output)
                             : origin.name;
}

std::vector<Layer> FindLayers(Graph& graph, bool microcontroller) {
  RemoveDeadNodes(graph.body);
  // Exporters put transpositions and the like between weights and their use.
  FoldAllButByteWeights(graph);
  const passes::Dataflow flow(graph.body);
  const passes::Constness constness(graph);
  std::vector<Layer> layers;
  for (size_t position = 0; position < graph.body.nodes.size(); ++position) {
    const Node& node = graph.body.nodes[position];
    const std::optional<ProductForm> form = MatchLayer(node, microcontroller);
    if (!form) continue;
    Expr input = form->left;
    Expr weights = form->right;
    if (constness.IsFixed(input)) std::swap(input, weights);
    input = SplitPadding(input).inside;
    if (!IsView(input) || input.dtype() != DType::kF32 ||
        constness.IsFixed(input) || !IsView(weights) ||
        weights.dtype() != DType::kF32 || !UsesAny(weights, form->depth) ||
        weights.source().constant() == nullptr ||
        !IsFinite(*weights.source().constant())) {
      continue;
    }
    const bool by_channel = !microcontroller && !MatchProduct(node);
    if (by_channel && (!input.source().dim(-1).is_constant() ||
                       UsesAny(input.operands().back(), form->depth)))
      continue;
    layers.push_back(
        {.position = position,
         .origin = *node.origin,
         .input = input.source(),
         .operand = by_channel
                        ? absl::StrCat("the channels of layer ", position)
                        : OperandName(graph, flow, node, input.source()),
         .weights = weights,
         .shares_input = !by_channel && KeepsBytes(node, microcontroller),
         .by_channel = by_channel});
  }
  return layers;
}

void QuantizeLayers(Graph& graph, absl::Span<const Layer> layers) {
  Expand(graph, layers, Value());
}

void QuantizeSwitchably(Graph& graph, absl::Span<const Layer> layers) {
  const Value which(DType::kI32, {});
  graph.inputs.push_back(
      {.name = "kiln_quantized_layer", .tensors = {{.dtype = DType::kI32}}});
  graph.body.arguments.push_back(which);
  Expand(graph, layers, which);
}

}  // namespace kiln::quantize
