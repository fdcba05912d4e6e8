#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/analysis/microcontroller.h"
#include "compiler/analysis/product.h"
#include "compiler/passes/constness.h"
#include "compiler/passes/operands.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

namespace kiln::passes {
namespace {

int64_t TypicalRows(const ProductForm& form) {
  constexpr int64_t kManyRows = 240;  // which any tile height divides
  Shape extents = Extents(form.rows);
  // A symbol before other axes is a batch, and most often 1.
  if (extents.size() > 1 && !extents[0].is_constant()) extents[0] = 1;
  const Dim rows = Product(extents);
  return rows.AsConstant().value_or(std::min(kManyRows, rows.upper()));
}

// The panel width whose tiles cover the output in the fewest cycles.
int ChoosePanelWidth(const ProductForm& form, DType type,
                     const Target& target) {
  const int lanes = target.Lanes(ByteSize(type));
  const Dim row_count = Product(Extents(form.rows));
  const int64_t rows = TypicalRows(form);
  const int64_t columns = Typical(Extent(form.column));
  if (Extent(form.column).upper() <= lanes / 2 && lanes >= 8) return lanes / 2;
  // Unpacking leaves a WebAssembly engine no registers for panels abreast, so a
  // lone row of 4-bit weights needs its sums in one.
  const int wide = target.tile_vectors * 2;
  if (target.family == Target::Family::kWasm && HasLoneRow(form) &&
      columns % (int64_t{wide} * lanes) == 0 &&
      std::ranges::any_of(Loads(form.right), [](const Expr& load) {
        return IsInteger(load.dtype()) && IsPacked(load.dtype());
      })) {
    return wide * lanes;
  }
  const int most = row_count.upper() <= 2 ? wide : target.tile_vectors + 1;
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
                                   double{kSumsToFillPipeline}});
    };

    const int64_t whole_tiles = rows / height;
    const int64_t width = int64_t{vectors} * lanes;
    const int64_t panels = (columns + width - 1) / width;
    // Padding takes flash.
    if (IsMicrocontroller(target) && vectors > 1 &&
        panels * width - columns >= std::max<int64_t>(lanes, columns / 16)) {
      continue;
    }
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

// How the operands of a product are stored for its kernel.
struct Storage {
  DType left;
  DType right;
  int group = 1;  // depth elements that one lane of a dot product takes
};

// Whether no weight is beyond 64 either way. Two products with unsigned bytes
// then fit an i16, so a multiplication of bytes that saturates is exact.
bool HasSevenBits(const OffsetByte& weights) {
  if (weights.level.op() != Op::kLoad) return false;
  const Tensor* tensor = weights.level.source().constant();
  const int flip = weights.level.dtype() == DType::kU8 ? 128 : 0;
  return tensor != nullptr &&
         std::all_of(tensor->data(), tensor->data() + tensor->size(),
                     [&](std::byte byte) {
                       return std::abs(static_cast<int8_t>(
                                  std::to_integer<int>(byte) ^ flip)) <= 64;
                     });
}

Storage ChooseStorage(const ProductForm& form, DType type, const Target& target,
                      const Constness& constness) {
  const std::optional<OffsetByte> left =
      MatchOffsetByte(SplitPadding(form.left).inside);
  const std::optional<OffsetByte> right =
      MatchOffsetByte(SplitPadding(form.right).inside);
  const auto widens_i16 = [&](const Expr& operand) {
    const Expr inside = SplitPadding(operand).inside;
    return type == DType::kI32 && inside.op() == Op::kCast &&
           inside.operand(0).dtype() == DType::kI16;
  };
  if (target.integer_dot == Target::IntegerDot::kI16Pairs &&
      widens_i16(form.left) && widens_i16(form.right)) {
    return {DType::kI16, DType::kI16, 2};
  }
  if (!left || !right || target.integer_dot == Target::IntegerDot::kNone) {
    return {type, type};
  }
  const bool takes_bytes =
      target.integer_dot != Target::IntegerDot::kI16Pairs ||
      (target.small_dot != Target::SmallDot::kNone && HasSevenBits(*right));
  if (!takes_bytes || !IsCentred(*right) || !constness.IsFixed(form.right) ||
      !HasPlainZero(*left)) {
    return {DType::kI16, DType::kI16, 2};
  }
  const bool is_signed = target.integer_dot == Target::IntegerDot::kI8Quads;
  return {IntegerType(8, is_signed), DType::kI8, 4};
}

// Returns the left operand as `type` holds it, whose padding is then the zero
// point.
LeftOperand MoveZeroPoint(Node& node, const ProductForm& form, DType type,
                          std::vector<Node>& before) {
  const Padded padded = SplitPadding(form.left);
  const OffsetByte byte = MatchOffsetByte(padded.inside).value_or(OffsetByte());
  const int shift =
      byte.level.dtype() == type ? 0 : (type == DType::kU8 ? 128 : -128);
  const Expr zero = byte.zero + shift;
  SubtractColumnSums(node, form, zero, before);
  return {padded.condition,
          Cast(type, shift == 0
                         ? byte.level
                         : Bitcast(type, byte.level ^ Like(byte.level, 128))),
          Cast(type, zero)};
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
             const Constness& constness, const Chooser& chooser) {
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
  const Storage storage = ChooseStorage(*form, type, target, constness);
  const int group = storage.group;
  if (group > 1) {
    PadDepth(node, *form, group);
    const Index depth = ProperAxes(Axes(reduce.extents, node.output().rank()));
    SplitDepth(node, depth.back(), group);
  } else if (const std::optional<int64_t> block = BlockSize(*form)) {
    SplitDepth(node, form->depth.back(), *block);
  }
  form = MatchProduct(node);
  if (!form) return;
  int width = ChoosePanelWidth(*form, type, target);
  if (group > 1) width = std::max(width, target.Lanes(ByteSize(type)));
  const Padded padded = SplitPadding(form->left);
  const LeftOperand operand =
      ByteSize(storage.left) == 1
          ? MoveZeroPoint(node, *form, storage.left, before)
          : LeftOperand{padded.condition, Cast(storage.left, padded.inside),
                        Expr::Int(storage.left, 0)};
  RevisePanelWidth(chooser, node, *form, target, width);
  const Expr left = PrepareLeft(node, *form, operand, group, before);
  const Expr right =
      PackRight(node, *form, storage.right, width, group, constness, before);
  reduce.body = Cast(type, left) * Cast(type, right);
  reduce.schedule = Reduce::Schedule::kProduct;
  reduce.tile = width;
}

}  // namespace

void PackProducts(Graph& graph, const Target& target, const Chooser& chooser) {
  const Constness constness(graph);
  ExpandNodes(graph.body, [&](Node& node, std::vector<Node>& before) {
    Prepare(node, before, target, constness, chooser);
  });
}

}  // namespace kiln::passes
