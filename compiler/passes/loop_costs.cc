#include <algorithm>
#include <bit>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/analysis/reduction.h"
#include "compiler/analysis/schedules.h"
#include "compiler/passes/cost_model.h"

namespace kiln::passes {

Schedule CostModel::ChooseLoops(const Node& node) const {
  using Kernel = Schedule::Kernel;
  // Shorter than a product's, as like terms round the same way again and again.
  constexpr int kInterval = 64;
  constexpr int kCheapTerm = 8;
  constexpr int64_t kRowsAhead = 16;
  constexpr int64_t kShortRow = 256;
  // Their totals stay in the first cache.
  constexpr int kSweptColumns = 2048;
  LoopSpace space(target_);
  const ReductionLoops loops(space, node,
                             node.output()(Axes(node.output().shape())));
  if (loops.taps.empty())
    return {.rows = target_.optimize_size ? 1 : kLoopSums};

  const int lanes = target_.Lanes(ByteSize(loops.type));
  // A batch of one would be about as fast either way.
  const auto most = [&](Dim axis) {
    return expected_.IsGiven(Extent(axis)) ? expected_(Extent(axis))
                                           : Extent(axis).upper();
  };
  const auto busy_lanes = [&](Dim axis) {
    return static_cast<double>(std::min<int64_t>(most(axis), lanes)) /
           (1 + lanes * CountGathers(loops.body, axis));
  };
  const bool sums = loops.combiner == Combiner::kSum && IsFloat(loops.type);
  std::vector<Kernel> kernels = {Kernel::kRows};
  if (IsAxis(loops.last)) kernels.push_back(Kernel::kColumns);
  if (!target_.optimize_size && loops.HasWindows() &&
      ChooseLanes(target_, loops.body, loops.last) > 1 &&
      Extent(loops.Along()).upper() > 2 &&
      Cost(loops.term.inside) <= kCheapTerm &&
      CountGathers(loops.term.inside, loops.last) == 0 &&
      (!sums || Product(Extents(loops.taps)).constant() <= kProductInterval)) {
    kernels.push_back(Kernel::kWindows);
  }
  const bool along_taps =
      busy_lanes(loops.taps.back()) > busy_lanes(loops.last);
  Schedule schedule{
      .kernel =
          Ask("loops", {&node}, along_taps ? Kernel::kRows : kernels.back(),
              kernels, [](Kernel kernel) {
                return Schedule::kKernelNames[static_cast<int>(kernel)];
              })};
  if (schedule.kernel == Kernel::kWindows) {
    schedule.rows = std::max(2, target_.vector_registers / 2 - 1);
    return schedule;
  }
  if (sums) schedule.depth = MatchProduct(node) ? kProductInterval : kInterval;
  schedule.rows = target_.optimize_size ? 1 : kLoopSums;
  if (schedule.kernel == Kernel::kColumns && !target_.optimize_size &&
      loops.taps.size() == 1 && !loops.term.condition && !MatchProduct(node) &&
      Cost(loops.body) <= kCheapTerm &&
      CountGathers(loops.body, loops.last) == 0 &&
      expected_(Extent(loops.last)) >= kSweptColumns &&
      most(loops.taps[0]) >= kRowsAhead && AskWhether("sweep", {&node}, true)) {
    return {.rows = 2 * kLoopSums, .columns = kSweptColumns};
  }
  // Hardware does not fetch far enough ahead of short rows with gaps between
  // them, such as one head's in a cache.
  const bool by_rows = schedule.kernel == Kernel::kRows;
  if (target_.has_prefetch && !target_.optimize_size) {
    const Dim across = by_rows ? loops.last : loops.taps.back();
    const Dim along = by_rows ? loops.taps.back() : loops.last;
    if (RowsWithGaps(loops.term.inside, across, along) &&
        Extent(across).upper() >= 4 * kRowsAhead &&
        (!by_rows || Extent(along).upper() <= kShortRow)) {
      schedule.prefetch =
          AskWhether("prefetch", {&node}, true) ? kRowsAhead : 0;
      if (!by_rows && target_.vector_registers >= 4 * kLoopSums)
        schedule.rows = 2 * kLoopSums;
    }
  }
  if (by_rows) {
    const Dim along = loops.taps.back();
    schedule.rows = static_cast<int>(std::clamp<int64_t>(
        expected_(Extent(along)) / ChooseLanes(target_, loops.body, along) / 2,
        1, schedule.rows));
  }
  // Rows that share an operand, as grouped heads do their keys, read it once.
  const int sharing = ScheduleOf(node).abreast;
  if (sharing > 1 && loops.axes.size() > 1 && !loops.term.condition &&
      AskWhether("share", {&node}, true)) {
    const int registers = target_.tile_rows * target_.tile_vectors;
    const int passes =
        (sharing - 1) / (by_rows ? registers * 2 / 3 : kLoopSums) + 1;
    schedule.abreast = (sharing + passes - 1) / passes;
    schedule.rows = std::min<int>(
        schedule.rows, std::bit_floor<unsigned>(registers / schedule.abreast));
  }
  return schedule;
}

bool CostModel::ChooseLookup(const Node& node, int cost, bool is_all) const {
  constexpr int kCostOfLane = 5;
  constexpr int kLeastLanes = 4;
  constexpr int64_t kFewestElements = 1024;  // to be worth the table's bytes
  if (target_.SavesMemory() || cost < kCostOfLane * kLeastLanes ||
      expected_(node.output().size()) < kFewestElements) {
    return false;
  }
  const bool by_vectors =
      is_all && target_.has_byte_lookup && ByteSize(node.output().dtype()) == 1;
  return AskWhether(
      "lookup", {&node},
      by_vectors || cost >= kCostOfLane * target_.Lanes(sizeof(float)));
}

}  // namespace kiln::passes
