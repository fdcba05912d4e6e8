#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/analysis/access.h"
#include "compiler/analysis/product.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

namespace kiln::passes {
namespace {

// A float expression that is an integer within [-255, 255] times a scale.
struct Scaled {
  Expr level;  // i16
  Expr scale;
};

bool IsByte(const Expr& expr) {
  if (const std::optional<Scalar> constant = expr.AsConstant()) {
    return IsInteger(expr.dtype()) && constant->ToInt() >= -128 &&
           constant->ToInt() <= 255;
  }
  const Expr& x = expr.op() == Op::kCast ? expr.operand(0) : expr;
  return IsInteger(x.dtype()) && Info(x.dtype()).bits == 8;
}

std::optional<Scaled> MatchDequantization(const Expr& body) {
  if (body.dtype() != DType::kF32) return std::nullopt;
  const bool multiplies = body.op() == Op::kMul;
  const Expr& level = multiplies ? body.operand(0) : body;
  if (level.op() != Op::kCast) return std::nullopt;
  const Expr& x = level.operand(0);
  const bool difference = x.op() == Op::kSub && x.dtype() == DType::kI32 &&
                          IsByte(x.operand(0)) && IsByte(x.operand(1));
  if (!difference && !(x.op() == Op::kLoad && IsByte(x))) return std::nullopt;
  return Scaled{Cast(DType::kI16, x),
                multiplies ? body.operand(1) : Like(body, 1)};
}

class IntegerProducts {
 public:
  void Visit(Node& node, std::vector<Node>& before) {
    if (const Expr element = ElementExpr(node)) {
      AddTwin(node, element, before);
    } else if (const std::optional<ProductForm> form = MatchProduct(node)) {
      Rewrite(node, *form);
    }
  }

 private:
  // Sees through padding and through views of dequantised tensors.
  std::optional<Scaled> Factor(const Expr& expr) const {
    const Padded padded = SplitPadding(expr);
    if (!IsView(padded.inside)) return std::nullopt;
    const auto twin = twins_.find(padded.inside.source());
    if (twin == twins_.end()) return std::nullopt;
    Scaled factor{SubstituteAxes(twin->second.level, padded.inside.operands()),
                  SubstituteAxes(twin->second.scale, padded.inside.operands())};
    if (padded.condition) {
      if (factor.scale.has_axes()) return std::nullopt;
      factor.level =
          Guard(padded.condition, factor.level, Expr::Int(DType::kI16, 0));
    }
    return factor;
  }

  // Twins that no product takes are dead, and go.
  void AddTwin(const Node& node, const Expr& element,
               std::vector<Node>& before) {
    std::optional<Scaled> scaled = MatchDequantization(element);
    if (!scaled) scaled = Factor(element);
    if (!scaled) return;
    const Shape& shape = node.output().shape();
    scaled->level = AppendMap(before, node, shape, scaled->level)(Axes(shape));
    twins_[node.output()] = *std::move(scaled);
  }

  void Rewrite(Node& node, const ProductForm& form) const {
    constexpr int64_t kDeepestExactSum = INT32_MAX / (383 * 383);
    Reduce& reduce = *node.As<Reduce>();
    const std::optional<Scaled> left = Factor(form.left);
    const std::optional<Scaled> right = Factor(form.right);
    if (!left || !right || Product(reduce.extents).upper() > kDeepestExactSum) {
      return;
    }
    const Expr scale = left->scale * right->scale;
    if (UsesAny(scale, form.depth)) return;
    reduce.body =
        Cast(DType::kI32, left->level) * Cast(DType::kI32, right->level);
    reduce.epilogue =
        Replace(reduce.epilogue, Expr::Accumulator(DType::kF32),
                Cast(DType::kF32, Expr::Accumulator(DType::kI32)) * scale);
  }

  // Over each value's own axes.
  absl::flat_hash_map<Value, Scaled> twins_;
};

}  // namespace

void UseIntegerProducts(Graph& graph, const Target&) {
  IntegerProducts pass;
  ExpandNodes(graph.body, [&](Node& node, std::vector<Node>& before) {
    pass.Visit(node, before);
  });
}

}  // namespace kiln::passes
