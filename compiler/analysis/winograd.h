#ifndef KILN_COMPILER_ANALYSIS_WINOGRAD_H_
#define KILN_COMPILER_ANALYSIS_WINOGRAD_H_

// Winograd's minimal filtering for 3x3 windows: an output tile of side 2 or 4
// from an input patch that is 2 larger, with one product per patch element.

#include "compiler/graph/tensor.h"

namespace kiln {

// Tiles of side 4 interpolate at 0, infinity and plus and minus these, which
// lose less precision than the usual 1 and 2. Those of side 2 use 1.
inline constexpr double kWinogradNear = 0.625;
inline constexpr double kWinogradFar = 1.5;

// Unused channels after each patch element, without which all of a patch would
// compete for one set of the cache.
inline constexpr int kWinogradChannelGap = 16;

// In one dimension, output = `output` ((`weights` w) * (`input` x)). All f32.
struct WinogradMatrices {
  Tensor input;    // [tile + 2, tile + 2]
  Tensor weights;  // [tile + 2, 3]
  Tensor output;   // [tile, tile + 2]
};

WinogradMatrices MakeWinogradMatrices(int tile);

}  // namespace kiln

#endif  // KILN_COMPILER_ANALYSIS_WINOGRAD_H_
