#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/analysis/access.h"
#include "compiler/analysis/microcontroller.h"
#include "compiler/analysis/product.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

namespace kiln::passes {
namespace {

// A float expression that is (level - zero) * scale.
struct Quantized {
  Expr level;  // a load of a byte
  Expr zero;   // i32
  Expr scale;
};

std::optional<Quantized> MatchDequantization(const Expr& body) {
  if (body.dtype() != DType::kF32) return std::nullopt;
  const bool multiplies = body.op() == Op::kMul;
  const Expr& steps = multiplies ? body.operand(0) : body;
  if (steps.op() != Op::kCast || !IsInteger(steps.operand(0).dtype()) ||
      Info(steps.operand(0).dtype()).bits > 32) {
    return std::nullopt;
  }
  const std::optional<OffsetByte> byte =
      MatchOffsetByte(Cast(DType::kI32, steps.operand(0)));
  if (!byte || !IsView(byte->level)) return std::nullopt;
  return Quantized{byte->level, byte->zero,
                   multiplies ? body.operand(1) : Like(body, 1)};
}

class IntegerProducts {
 public:
  void Visit(Node& node, std::vector<Node>& before) {
    if (const Expr element = ElementExpr(node)) {
      AddTwin(node, element, before);
    } else if (const std::optional<ProductForm> form = MatchProduct(node)) {
      Rewrite(node, *form);
    } else if (const auto window = MatchSumOfProducts(node)) {
      Rewrite(node, *window);
    }
  }

 private:
  std::optional<Quantized> ThroughView(const Expr& load) const {
    if (!IsView(load)) return std::nullopt;
    const auto twin = twins_.find(load.source());
    if (twin == twins_.end()) return std::nullopt;
    const auto at = [&](const Expr& e) {
      return SubstituteAxes(e, load.operands());
    };
    const auto& [level, zero, scale] = twin->second;
    return Quantized{at(level), at(zero), at(scale)};
  }

  // The bytes of a dequantised tensor, or of a view of one, in the same layout.
  // Twins that no product takes are dead, and go.
  void AddTwin(const Node& node, const Expr& element,
               std::vector<Node>& before) {
    std::optional<Quantized> twin = MatchDequantization(element);
    if (!twin) twin = ThroughView(element);
    if (!twin) return;
    const Shape& shape = node.output().shape();
    // Weights stay constants, whose range later passes can look at.
    if (twin->level.source().constant() == nullptr) {
      twin->level = AppendMap(before, node, shape, twin->level)(Axes(shape));
    }
    twins_[node.output()] = *std::move(twin);
  }

  // The integer of an operand, and its scale.
  std::optional<std::pair<Expr, Expr>> Factor(const Expr& operand) const {
    const Padded padded = SplitPadding(operand);
    const std::optional<Quantized> q = ThroughView(padded.inside);
    if (!q || (padded.condition &&
               !std::ranges::all_of(Loads(q->scale), IsAlwaysInRange)))
      return std::nullopt;
    const Expr steps = Cast(DType::kI32, q->level) - q->zero;
    return std::pair(padded.condition
                         ? Guard(padded.condition, steps, Like(steps, 0))
                         : steps,
                     q->scale);
  }

  void Rewrite(Node& node, const ProductForm& form) const {
    constexpr int64_t kLargestStep = 255 + 128;
    constexpr int64_t kDeepestExactSum =
        INT32_MAX / (kLargestStep * kLargestStep);
    Reduce& reduce = *node.As<Reduce>();
    const auto left = Factor(form.left);
    const auto right = Factor(form.right);
    if (!left || !right || Product(reduce.extents).upper() > kDeepestExactSum) {
      return;
    }
    const Expr scale = left->second * right->second;
    if (UsesAny(scale, form.depth)) return;
    reduce.body = left->first * right->first;
    reduce.epilogue =
        Replace(reduce.epilogue, Expr::Accumulator(DType::kF32),
                Cast(DType::kF32, Expr::Accumulator(DType::kI32)) * scale);
  }

  // Over each value's own axes.
  absl::flat_hash_map<Value, Quantized> twins_;
};

}  // namespace

void UseIntegerProducts(Graph& graph, const Goals&) {
  IntegerProducts pass;
  ExpandNodes(graph.body, [&](Node& node, std::vector<Node>& before) {
    pass.Visit(node, before);
  });
}

}  // namespace kiln::passes
