#include "compiler/passes/compress.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/analysis/access.h"
#include "compiler/analysis/product.h"
#include "compiler/graph/traversal.h"
#include "compiler/interpreter/interpreter.h"
#include "compiler/passes/rewriting.h"

namespace kiln::passes {
namespace {

// Smaller tensors save little, and the scales would take much of that.
constexpr int64_t kFewestElements = 8192;
constexpr int64_t kBlock = 32;  // 4-bit elements that share a scale
constexpr int kZeroLevel = 8;   // of 4 bits

// Axes of a constant, in order.
using AxisList = std::vector<int>;

bool IsLargeWeight(const Value& value) {
  return value.constant() != nullptr && value.dtype() == DType::kF32 &&
         value.constant()->size() >= kFewestElements;
}

Value Mapped(const Shape& shape, const Expr& body) {
  return Folded(Map{body}, body.dtype(), shape);
}

// The extreme of `body` over the axes that follow those of `shape`.
Value Extreme(Combiner combiner, const Shape& shape, const Shape& extents,
              const Expr& body) {
  return Folded(Reduce{.extents = extents,
                       .combiner = combiner,
                       .body = body,
                       .epilogue = Expr::Accumulator(DType::kF32)},
                DType::kF32, shape);
}

Expr Level(const Expr& weight, const Expr& scale, int low, int high) {
  const Expr exact = Select(Eq(scale, 0), Like(scale, 0), weight / scale);
  return Min(Max(Round(exact), low), high);
}

// A weight tensor in a narrow format.
struct Narrow {
  WeightFormat format;
  Value data;    // for 4 bits, two neighbours along `block_axis` to a byte
  Value scales;  // of size 1 on the axes that share one
  int block_axis = 0;

  Expr Stored(Index i) const {
    if (format != WeightFormat::kInt4) return data(i);
    const Expr shift = Cast(DType::kU8, Mod(i[block_axis], 2) * 4);
    i[block_axis] = FloorDiv(i[block_axis], 2);
    return Cast(DType::kU4, (data(i) >> shift) & 15);
  }

  Expr Decode(const Expr& stored, Index i) const {
    if (format == WeightFormat::kF16) return Cast(DType::kF32, stored);
    if (format == WeightFormat::kInt8) {
      return Cast(DType::kF32, stored) * scales(i);
    }
    i[block_axis] = FloorDiv(i[block_axis], kBlock);
    return Cast(DType::kF32, Cast(DType::kI32, stored) - kZeroLevel) *
           scales(i);
  }
};

Narrow ToInt8(const Value& weights, const AxisList& shared) {
  Shape shape = weights.shape();
  Shape extents;
  for (const int axis : shared)
    extents.push_back(std::exchange(shape[axis], 1));
  Index index = Axes(shape);
  const Index inner = Axes(extents, weights.rank());
  for (int k = 0; k < std::ssize(shared); ++k) index[shared[k]] = inner[k];
  const Value scales =
      Extreme(Combiner::kMax, shape, extents, Abs(weights(index)) / 127);
  const Index i = Axes(weights.shape());
  return {WeightFormat::kInt8,
          Mapped(weights.shape(),
                 Cast(DType::kI8, Level(weights(i), scales(i), -127, 127))),
          scales};
}

Narrow ToInt4(const Value& weights, int axis) {
  Shape blocks = weights.shape();
  blocks[axis] = FloorDiv(blocks[axis], kBlock);
  const Index block = Axes(blocks);
  Index index = block;
  index[axis] = index[axis] * kBlock + Dim::Axis(weights.rank(), kBlock);
  const Expr low =
      Extreme(Combiner::kMin, blocks, {kBlock}, weights(index))(block);
  const Expr high =
      Extreme(Combiner::kMax, blocks, {kBlock}, weights(index))(block);
  // The levels run from -8 to 7, so the larger extreme takes the longer side.
  const Value scales =
      Mapped(blocks, Select(Gt(high, -low), high, low) / -kZeroLevel);

  Shape bytes = weights.shape();
  bytes[axis] = FloorDiv(bytes[axis], 2);
  const auto nibble = [&](int which) {
    Index element = Axes(bytes);
    Index scale = element;
    scale[axis] = FloorDiv(element[axis], kBlock / 2);
    element[axis] = element[axis] * 2 + which;
    return Cast(DType::kU8, Level(weights(element), scales(scale), -kZeroLevel,
                                  kZeroLevel - 1) +
                                kZeroLevel);
  };
  return {WeightFormat::kInt4, Mapped(bytes, nibble(0) | (nibble(1) << 4)),
          scales, axis};
}

// Scales are shared along `shared`. Nothing if the format cannot hold it.
std::optional<Narrow> Compress(const Value& weights, const AxisList& shared,
                               WeightFormat format) {
  const Expr element = weights(Axes(weights.shape()));
  const DType widest = format == WeightFormat::kF16 ? DType::kF16 : DType::kF32;
  const Value largest =
      Extreme(Combiner::kMax, {}, weights.shape(), Abs(element));
  if (!(largest.constant()->Get(0).ToDouble() <=
        Scalar::Highest(widest).ToDouble())) {
    return std::nullopt;
  }
  if (format == WeightFormat::kF16) {
    return Narrow{format, Mapped(weights.shape(), Cast(DType::kF16, element))};
  }
  const int longest = *std::ranges::max_element(
      shared, {}, [&](int axis) { return weights.dim(axis).constant(); });
  if (format == WeightFormat::kInt4 &&
      weights.dim(longest).constant() % kBlock == 0) {
    return ToInt4(weights, longest);
  }
  return ToInt8(weights, shared);
}

class Compressor {
 public:
  explicit Compressor(WeightFormat format) : format_(format) {}

  void Visit(Node& node, std::vector<Node>& before) {
    const std::optional<ProductForm> form = MatchProduct(node);
    for (const Expr& load : NodeLoads(node)) {
      if (!IsLargeWeight(load.source())) continue;
      if (!IsView(load)) {
        CompressTable(node, load);
      } else if (form && UsesAny(load, form->depth)) {
        CompressOperand(node, load, *form, before);
      }
    }
  }

 private:
  // Each column of a product gets its own scales.
  void CompressOperand(Node& node, const Expr& load, const ProductForm& form,
                       std::vector<Node>& before) {
    const Narrow* narrow = Find(
        load, [&](const Expr& index) { return UsesAny(index, form.depth); });
    if (narrow == nullptr) return;
    const Value& weights = load.source();
    const Index i = Axes(weights.shape());
    Expr stored = narrow->Stored(i);
    if (!IsView(stored)) {
      stored = AppendMap(before, node, weights.shape(), stored)(i);
    }
    const Value decoded =
        AppendMap(before, node, weights.shape(), narrow->Decode(stored, i));
    ReplaceInputs(node, [&](const Value& input) {
      return input == weights ? decoded : input;
    });
  }

  // Each row of a table gets its own, and only the rows that are read are
  // decoded.
  void CompressTable(Node& node, const Expr& load) {
    const Narrow* narrow =
        Find(load, [](const Expr& index) { return !index.has_loads(); });
    if (narrow == nullptr) return;
    const Index i = Axes(load.source().shape());
    const Expr element = narrow->Decode(narrow->Stored(i), i);
    RewriteExprs(node, [&](const Expr& expr) {
      return InlineElement(expr, load.source(), element);
    });
  }

  // Null where the weights must stay as they are.
  const Narrow* Find(const Expr& load,
                     absl::FunctionRef<bool(const Expr&)> shares_scales) {
    const Value& weights = load.source();
    AxisList shared;
    for (int axis = 0; axis < weights.rank(); ++axis) {
      if (weights.dim(axis) != Dim(1) && shares_scales(load.operand(axis))) {
        shared.push_back(axis);
      }
    }
    // A table of single numbers is as likely to be structure as weights.
    if (shared.empty()) return nullptr;
    const auto [it, added] = done_.try_emplace({weights.id(), shared});
    if (added) it->second = Compress(weights, shared, format_);
    return it->second ? &*it->second : nullptr;
  }

  WeightFormat format_;
  std::map<std::pair<int64_t, AxisList>, std::optional<Narrow>> done_;
};

}  // namespace

void CompressWeights(Graph& graph, WeightFormat format) {
  Compressor compressor(format);
  ExpandNodes(graph.body, [&](Node& node, std::vector<Node>& before) {
    compressor.Visit(node, before);
  });
}

}  // namespace kiln::passes
