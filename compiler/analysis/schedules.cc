#include "compiler/analysis/schedules.h"

#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/analysis/access.h"
#include "compiler/analysis/microcontroller.h"
#include "compiler/analysis/paired.h"
#include "compiler/analysis/product.h"
#include "compiler/analysis/reduction.h"
#include "compiler/graph/traversal.h"
#include "compiler/support/status.h"

namespace kiln {
namespace {

using Kernel = Schedule::Kernel;

// Whether two steps of i16 pairs can be taken as one of four bytes.
bool JoinsIntoQuads(const ProductOperands& operands) {
  const std::vector<Expr> weights = Loads(operands.right);
  return !operands.depth.empty() &&
         Mod(Extent(operands.depth.back()), 2) == Dim(0) &&
         LoadStride(operands.left, operands.depth.back()) == Dim(2) &&
         weights.size() == 1 && weights[0].dtype() == DType::kI8;
}

std::string_view ProductFault(const Node& node, const Target& target) {
  const Schedule& schedule = ScheduleOf(node);
  const std::optional<ProductForm> form = MatchProduct(node);
  const ProductInstruction* instruction = FindInstruction(schedule.instruction);
  if (!form) return "is not of a product";
  if (instruction == nullptr || !target.Has(*instruction)) {
    return "names no instruction of the target";
  }
  const std::optional<ProductOperands> operands =
      SplitOperands(*form, *instruction);
  if (!operands) return "has operands that its instruction does not take";
  const Dim depth = Product(Extents(form->depth));
  if (instruction->paired_group > 0 &&
      (!HasDensePanels(*form, schedule.columns) || schedule.depth == 0 ||
       (schedule.decoding == Schedule::Decoding::kRegisters &&
        (form->right.op() != Op::kLoad ||
         form->right.source().dim(-2) !=
             depth + CeilDiv(depth, schedule.depth))) ||
       schedule.depth %
               PairedChunk(*instruction, target.Lanes(sizeof(float))) !=
           0)) {
    return "has weights or slices that do not suit pairs";
  }
  if (instruction->short_sums &&
      (!operands->left_scale || operands->depth.empty() ||
       Extent(operands->depth.back()).upper() * instruction->depth >
           kByteBlock)) {
    return "has sums that could overflow";
  }
  if (instruction->holds_bytes && !JoinsIntoQuads(*operands)) {
    return "has pairs that do not join into fours";
  }
  const int lanes = target.Lanes(ByteSize(form->right.dtype()));
  if (schedule.columns % lanes != 0 &&
      (instruction->depth > 1 || lanes % schedule.columns != 0)) {
    return "has panels that are not whole vectors";
  }
  const Schedule::Format format = FormatOf(*form, *operands);
  if (schedule.format != format &&
      (schedule.format != Schedule::Format::kWords ||
       format != Schedule::Format::kNibbles)) {
    return "names another format than its weights have";
  }
  return schedule.block % schedule.rows == 0
             ? ""
             : "has a block that is not whole tiles";
}

std::string_view Fault(const Node& node, const Target& target) {
  const Reduce& reduce = *node.As<Reduce>();
  const Schedule& schedule = ScheduleOf(node);
  for (const auto& [name, number] : kScheduleNumbers) {
    if (schedule.*number < Schedule().*number) return "has a number too small";
  }
  const auto transforms = [&](bool fits) -> std::string_view {
    return fits && reduce.combiner == Combiner::kSum &&
                   reduce.body.op() == Op::kMul
               ? ""
               : "is not of such a transform";
  };
  const Dim side = schedule.rows + 2;
  const int rank = node.output().rank();
  const bool guarded = reduce.direct || IsInteger(reduce.body.dtype());
  switch (schedule.kernel) {
    case Kernel::kColumns:
      if (schedule.columns == 1 && schedule.abreast == 1) return "";
      [[fallthrough]];
    case Kernel::kRows:
    case Kernel::kWindows: {
      LoopSpace space(target);
      const ReductionLoops loops(space, node,
                                 node.output()(Axes(node.output().shape())));
      if (loops.taps.empty()) return "is of a node that reduces nothing";
      if (schedule.abreast > 1) {
        return loops.axes.size() > 1 && !loops.term.condition &&
                       schedule.kernel != Kernel::kWindows &&
                       schedule.columns == 1
                   ? ""
                   : "has no outputs to take abreast";
      }
      if (schedule.kernel == Kernel::kColumns) {
        return loops.taps.size() == 1 && IsAxis(loops.last)
                   ? ""
                   : "is not of a reduction across rows";
      }
      return schedule.kernel == Kernel::kRows || loops.HasWindows()
                 ? ""
                 : "is not of small windows";
    }
    case Kernel::kProduct:
      return ProductFault(node, target);
    case Kernel::kByteProduct:
      return MatchByteProduct(node, target) ? "" : "is not of packed bytes";
    case Kernel::kWinogradInput:
      return transforms(rank == 6 && reduce.extents == Shape{side, side});
    case Kernel::kWinogradWeights:
      return transforms(rank == 5 && reduce.extents == Shape{3, 3});
    case Kernel::kWinogradOutput:
      return transforms(rank == 4 && reduce.extents == Shape{side, side} &&
                        guarded);
    case Kernel::kLineInput:
    case Kernel::kLineOutput:
      return transforms(reduce.extents.size() == 1 &&
                        reduce.extents[0].is_constant() &&
                        (guarded || schedule.kernel == Kernel::kLineInput));
  }
  return "";
}

}  // namespace

const Schedule& ScheduleOf(const Node& node) {
  static const auto* const kPlain = new Schedule;
  const Reduce* reduce = node.As<Reduce>();
  return reduce != nullptr && reduce->schedule ? *reduce->schedule : *kPlain;
}

void SetSchedule(Node& node, Schedule schedule) {
  node.As<Reduce>()->schedule =
      std::make_shared<const Schedule>(std::move(schedule));
}

absl::Status VerifySchedules(const Region& region, const Target& target) {
  for (const Node& node : region.nodes) {
    for (const Region* inner : Regions(node)) {
      KILN_RETURN_IF_ERROR(VerifySchedules(*inner, target));
    }
    if (node.As<Reduce>() == nullptr) continue;
    if (const std::string_view fault = Fault(node, target); !fault.empty()) {
      return absl::InternalError(absl::StrCat(
          "the schedule ", ScheduleOf(node).ToString(),
          node.origin ? absl::StrCat(" of ", node.origin->ToString()) : "", " ",
          fault));
    }
  }
  return absl::OkStatus();
}

void DropUnfitSchedules(Region& region, const Target& target) {
  for (Node& node : region.nodes) {
    for (Region* inner : Regions(node)) DropUnfitSchedules(*inner, target);
    if (IsPrepared(node) && !Fault(node, target).empty()) {
      node.As<Reduce>()->schedule = nullptr;
    }
  }
}

}  // namespace kiln
