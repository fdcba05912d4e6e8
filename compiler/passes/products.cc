#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/analysis/product.h"
#include "compiler/passes/constness.h"
#include "compiler/passes/operands.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

namespace kiln::passes {
namespace {

// The panel width whose tiles cover the output in the fewest cycles.
int ChoosePanelWidth(const ProductForm& form, DType type,
                     const Target& target) {
  // Two units, each busy for four cycles, need this many independent sums.
  constexpr double kSumsToFillPipeline = 8;
  const int lanes = target.Lanes(ByteSize(type));
  const Dim row_count = Product(Extents(form.rows));
  const int64_t columns = Typical(Extent(form.column));
  if (Extent(form.column).upper() <= lanes / 2 && lanes >= 8) return lanes / 2;
  const int most = row_count.upper() <= 2 ? target.tile_vectors * 2
                                          : target.tile_vectors + 1;
  int best = target.tile_vectors;
  double best_cycles = 0;
  for (int vectors = most; vectors >= 1; --vectors) {
    const int64_t height = TileRows(target, vectors);
    if (row_count.upper() > 2 &&
        height * vectors + vectors + 1 > target.vector_registers &&
        vectors > target.tile_vectors) {
      continue;
    }
    const auto tile = [&](int64_t rows) {
      return rows == 0 ? 0.0
                       : std::max({static_cast<double>(rows * vectors),
                                   static_cast<double>(rows + vectors) * 1.1,
                                   kSumsToFillPipeline});
    };
    const int64_t rows = Typical(row_count);
    const int64_t whole_tiles = rows / height;
    const int64_t width = int64_t{vectors} * lanes;
    const int64_t panels = (columns + width - 1) / width;
    const double cycles = static_cast<double>(panels) *
                          (static_cast<double>(whole_tiles) * tile(height) +
                           tile(rows % height)) *
                          (vectors == target.tile_vectors ? 1.0 : 1.04);
    if (best_cycles == 0 || cycles < best_cycles) {
      best = vectors;
      best_cycles = cycles;
    }
  }
  return best * lanes;
}

// Whether an i32 expression is an i16, a byte, or the difference of two bytes.
bool FitsI16(const Expr& expr, bool whole = true) {
  if (const std::optional<Scalar> constant = expr.AsConstant()) {
    return constant->ToInt() >= -255 && constant->ToInt() <= 255;
  }
  switch (expr.op()) {
    case Op::kCast:
      return expr.operand(0).dtype() == DType::kI16
                 ? whole
                 : ByteSize(expr.operand(0).dtype()) == 1 &&
                       IsInteger(expr.operand(0).dtype());
    case Op::kAdd:
    case Op::kSub:
      return whole && FitsI16(expr.operand(0), false) &&
             FitsI16(expr.operand(1), false);
    case Op::kGuard:
      return FitsI16(expr.operand(1), whole) && FitsI16(expr.operand(2), whole);
    default:
      return false;
  }
}

// Splits the innermost depth axis into runs of `size`.
void SplitDepth(Node& node, Dim axis, int64_t size) {
  const int rank = node.output().rank();
  Shape extents = node.As<Reduce>()->extents;
  const std::ptrdiff_t k = Position(axis) - rank;
  extents[k] = size;
  extents.insert(extents.begin() + k, CeilDiv(Extent(axis), size));
  Index index = Axes(extents, rank);
  index[k] = index[k] * size + index[k + 1];
  index.erase(index.begin() + k + 1);
  ChangeExtents(node, extents, index);
}

// The depth after which the weights' scale changes, if it does.
std::optional<int64_t> BlockSize(const ProductForm& form) {
  const Dim depth = form.depth.back();
  for (const Expr& load : Loads(form.right)) {
    for (const Expr& operand : load.operands()) {
      const Dim index = operand.AsDim().value_or(0);
      for (const DimTerm& term : index.terms()) {
        const DimAtom& atom = *term.factors[0].AsAtom();
        if (atom.kind == DimAtom::Kind::kFloorDiv && atom.a == depth &&
            atom.b.is_constant() && atom.b.constant() > 2 &&
            Mod(Extent(depth), atom.b) == Dim(0)) {
          return atom.b.constant();
        }
      }
    }
  }
  return std::nullopt;
}

// Makes the innermost depth a multiple of `group`, with zeros on the left.
void PadDepth(Node& node, const ProductForm& form, int group) {
  const Dim axis = form.depth.back();
  const Dim size = Extent(axis);
  if (Mod(size, group) == Dim(0)) return;
  Reduce& reduce = *node.As<Reduce>();
  Dim& extent = reduce.extents[Position(axis) - node.output().rank()];
  extent = CeilDiv(size, group) * group;
  const Dim wider = Dim::Axis(Position(axis), extent);
  reduce.body = Guard(Lt(wider, size), ReplaceAxis(form.left, axis, wider),
                      Like(form.left, 0)) *
                ReplaceAxis(form.right, axis, Min(wider, size - 1));
}

void Prepare(Node& node, std::vector<Node>& before, const Target& target,
             const Constness& constness) {
  std::optional<ProductForm> form = MatchProduct(node);
  if (!form || constness.Folds(node.output())) return;
  Reduce& reduce = *node.As<Reduce>();
  const DType type = reduce.body.dtype();
  // Packing an operand that changes pays only if several rows then read it.
  if ((type != DType::kF32 && type != DType::kF64 && type != DType::kI32) ||
      (form->rows.empty() && !constness.IsFixed(form->right)) ||
      reduce.schedule != Reduce::Schedule::kLoops ||
      node.output().size() * Product(reduce.extents) == Dim(0)) {
    return;
  }
  int group = 1;
  if (type == DType::kI32 && FitsI16(form->left) && FitsI16(form->right)) {
    group = DotDepth(target);
  }
  if (group > 1) {
    PadDepth(node, *form, group);
    const Index depth = ProperAxes(Axes(reduce.extents, node.output().rank()));
    SplitDepth(node, depth.back(), group);
  } else if (const std::optional<int64_t> block = BlockSize(*form)) {
    SplitDepth(node, form->depth.back(), *block);
  }
  form = MatchProduct(node);
  if (!form) return;
  const DType stored = group > 1 ? DType::kI16 : type;
  int width = ChoosePanelWidth(*form, type, target);
  if (group > 1) width = std::max(width, target.Lanes(ByteSize(type)));
  const Expr left = PrepareLeft(node, *form, stored, group, before);
  const Expr right =
      PackRight(node, *form, stored, width, group, constness, before);
  reduce.body = Cast(type, left) * Cast(type, right);
  reduce.schedule = Reduce::Schedule::kProduct;
  reduce.tile = width;
}

}  // namespace

void PackProducts(Graph& graph, const Target& target) {
  const Constness constness(graph);
  ExpandNodes(graph.body, [&](Node& node, std::vector<Node>& before) {
    Prepare(node, before, target, constness);
  });
}

}  // namespace kiln::passes
