#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/analysis/product.h"
#include "compiler/analysis/schedules.h"
#include "compiler/passes/block_scales.h"
#include "compiler/passes/constness.h"
#include "compiler/passes/depth.h"
#include "compiler/passes/nibble_blocks.h"
#include "compiler/passes/operands.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"
#include "compiler/passes/sensitivity.h"

namespace kiln::passes {
namespace {

// Whether no weight is beyond `largest` either way.
bool AreWithin(const OffsetByte& weights, int largest) {
  if (weights.level.op() != Op::kLoad) return false;
  const Tensor* tensor = weights.level.source().constant();
  const int flip = weights.level.dtype() == DType::kU8 ? 128 : 0;
  return tensor != nullptr &&
         std::all_of(
             tensor->data(), tensor->data() + tensor->size(),
             [&](std::byte byte) {
               return std::abs(static_cast<int8_t>(std::to_integer<int>(byte) ^
                                                   flip)) <= largest;
             });
}

// Whether an instruction gives the exact sum of a product of integers.
bool IsExact(const ProductInstruction& instruction, const ProductForm& form,
             const Constness& constness) {
  const Expr left = SplitPadding(form.left).inside;
  const Expr right = SplitPadding(form.right).inside;
  if (instruction.left == DType::kI16 && !instruction.holds_bytes) {
    const auto fits = [](const Expr& operand) {
      return MatchOffsetByte(operand) ||
             (operand.dtype() == DType::kI32 && operand.op() == Op::kCast &&
              operand.operand(0).dtype() == DType::kI16);
    };
    return fits(left) && fits(right);
  }
  const std::optional<OffsetByte> levels = MatchOffsetByte(left);
  const std::optional<OffsetByte> weights = MatchOffsetByte(right);
  const bool takes_bytes = instruction.holds_bytes
                               ? Mod(Extent(form.depth.back()), 4) == Dim(0)
                               : instruction.right == DType::kI8;
  return takes_bytes && levels && weights && HasPlainZero(*levels) &&
         IsCentred(*weights) && constness.IsFixed(form.right) &&
         (instruction.largest_weight == 0 ||
          AreWithin(*weights, instruction.largest_weight));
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

class ProductPacker {
 public:
  ProductPacker(const Graph& graph, const CostModel& costs, Halves halves)
      : costs_(costs),
        constness_(graph),
        sensitivity_(graph),
        halves_(halves) {}

  // A `width` of 0 is left to the cost model.
  void Prepare(Node& node, std::vector<Node>& before, int width = 0) const {
    std::optional<ProductForm> form = MatchProduct(node);
    if (!form || IsPrepared(node) || constness_.Folds(node.output()) ||
        !WhyNotPacked(node, *form, constness_).empty()) {
      return;
    }
    const ProductInstruction& instruction =
        width > 0
            ? kMultiplyAdd
            : costs_.ChooseInstruction(node, *form, Candidates(node, *form));
    const int group = instruction.depth;
    const DType type = form->right.dtype();
    const bool scaled = group > 1 && IsFloat(type);
    const bool nibbles = scaled && instruction.left == DType::kI8;
    if (nibbles) {
      SplitIntoByteBlocks(node, *form, before);
    } else if (scaled) {
      ScaleToIntegers(node, *form, before);
    } else if (group > 1) {
      PadDepth(node, *form, group);
    } else if (const std::optional<int64_t> block = BlockSize(*form)) {
      SplitDepth(node, form->depth.back(), *block);
    }
    std::optional<Node> zeros =
        nibbles ? TakeOutZeroPoints(node, before) : std::nullopt;
    Reduce& reduce = *node.As<Reduce>();
    if (group > 1) {
      SplitDepth(node,
                 ProperAxes(Axes(reduce.extents, node.output().rank())).back(),
                 group);
    }
    form = MatchProduct(node);
    if (!form) return;
    if (width == 0) {
      const bool pairs = group == 1 && IsView(form->right) &&
                         constness_.IsFixed(form->right) &&
                         costs_.MayPair(node, *form);
      width = costs_.ChoosePanelWidth(
          node, *form, pairs ? *costs_.PairedInstruction() : instruction);
    }
    if (zeros) {
      // With the same panels, the two products share their scales.
      Prepare(*zeros, before, width);
      before.push_back(*std::move(zeros));
    }
    reduce.body =
        nibbles  ? form->left * PackScaledNibbles(node, *form, width, group,
                                                  constness_, before)
        : scaled ? form->left *
                       PackLoads(node, *form, width, group, constness_, before)
                 : PackOperands(node, *form, instruction, width, before);
    form = MatchProduct(node);
    if (!form) return;
    SetSchedule(node, {.kernel = Schedule::Kernel::kProduct,
                       .instruction = std::string(instruction.name),
                       .format = FormatOf(
                           *form, SplitOperands(*form, instruction).value()),
                       .columns = width});
  }

 private:
  bool MayRound(const Node& node, const ProductForm& form) const {
    const auto is_half = [](const Expr& load) {
      return load.dtype() == DType::kF16;
    };
    return !sensitivity_.NeedsExactSum(node) &&
           (halves_ == Halves::kAll ||
            (halves_ == Halves::kOfHalfWeights &&
             std::ranges::all_of(Loads(form.right), is_half) &&
             costs_.IsWorthRounding(node)));
  }

  // The instructions that are as exact as the product must be.
  std::vector<const ProductInstruction*> Candidates(
      const Node& node, const ProductForm& form) const {
    const bool rounds = MayRound(node, form);
    const bool takes_nibbles = CanSplitIntoByteBlocks(form, rounds, constness_);
    const bool takes_halves = rounds && CanScaleToIntegers(form, constness_);
    std::vector<const ProductInstruction*> candidates;
    for (const ProductInstruction* instruction : costs_.target().instructions) {
      if (takes_nibbles ? instruction->left == DType::kI8
          : takes_halves
              ? instruction->left == DType::kI16 && !instruction->holds_bytes
              : IsExact(*instruction, form, constness_)) {
        candidates.push_back(instruction);
      }
    }
    if (IsFloat(form.right.dtype()) || candidates.empty())
      candidates.push_back(&kMultiplyAdd);
    return candidates;
  }

  Expr PackOperands(Node& node, const ProductForm& form,
                    const ProductInstruction& instruction, int width,
                    std::vector<Node>& before) const {
    const DType type = form.right.dtype();
    const int group = instruction.depth;
    const Expr left = PrepareLeft(
        node, form, Left(node, form, instruction, before), group, before);
    const DType stored = instruction.holds_bytes ? DType::kI8
                         : group > 1             ? instruction.right
                                                 : type;
    const Expr right =
        PackRight(node, form, stored, width, group, constness_, before);
    return Cast(type, left) * Cast(type, right);
  }

  static LeftOperand Left(Node& node, const ProductForm& form,
                          const ProductInstruction& instruction,
                          std::vector<Node>& before) {
    const DType type =
        instruction.depth > 1 ? instruction.left : form.left.dtype();
    if (ByteSize(type) == 1) return MoveZeroPoint(node, form, type, before);
    if (instruction.holds_bytes) {
      const LeftOperand bytes = MoveZeroPoint(node, form, DType::kU8, before);
      return {bytes.inside, Cast(type, bytes.element), Cast(type, bytes.fill)};
    }
    const Padded padded = SplitPadding(form.left);
    return {padded.condition, Cast(type, padded.inside), Expr::Int(type, 0)};
  }

  const CostModel& costs_;
  Constness constness_;
  Sensitivity sensitivity_;
  Halves halves_;
};

}  // namespace

void PackProducts(Graph& graph, const CostModel& costs, Halves halves) {
  const ProductPacker packer(graph, costs, halves);
  ExpandNodes(graph.body, [&](Node& node, std::vector<Node>& before) {
    packer.Prepare(node, before);
    if (!IsPrepared(node) && !costs.target().SavesMemory())
      PadRows(node, before);
  });
}

}  // namespace kiln::passes
