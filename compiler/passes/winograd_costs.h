#ifndef KILN_COMPILER_PASSES_WINOGRAD_COSTS_H_
#define KILN_COMPILER_PASSES_WINOGRAD_COSTS_H_

// What the passes that use Winograd's method estimate with. Cycles are per pair
// of a channel and a filter.

#include <algorithm>

#include "compiler/target/target.h"

namespace kiln::passes {

inline constexpr double kLeastWinogradGain = 1.2;
inline constexpr double kCyclesPerTransformedVector = 3.5;
// Transformed weights are larger, and a web page has to download them.
inline constexpr double kMostStoredWeightsOnTheWeb = 64 * 64 * 36;

class WinogradCosts {
 public:
  WinogradCosts(const Target& target, double pairs)
      : target_(target), pairs_(pairs) {}

  // Of `count` products for each of `rows`, by `stored` weights from memory.
  double Products(double rows, double count, double stored) const {
    constexpr double kWeightBytesPerCycle = 6;
    const double arithmetic =
        std::max(rows, 4.0) * count / (2 * target_.UnitLanes());
    const double bytes = stored * sizeof(float);
    if (bytes * pairs_ <= static_cast<double>(target_.l2_bytes) / 4) {
      return arithmetic;
    }
    const double memory = bytes / kWeightBytesPerCycle;
    return std::max(arithmetic, memory) + std::min(arithmetic, memory) / 3;
  }

  bool MayStore(double count) const {
    return target_.family != Target::Family::kWasm ||
           pairs_ * count <= kMostStoredWeightsOnTheWeb;
  }

 private:
  const Target& target_;
  double pairs_;
};

}  // namespace kiln::passes

#endif  // KILN_COMPILER_PASSES_WINOGRAD_COSTS_H_
