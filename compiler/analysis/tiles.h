#ifndef KILN_COMPILER_ANALYSIS_TILES_H_
#define KILN_COMPILER_ANALYSIS_TILES_H_

#include <algorithm>
#include <optional>

#include "compiler/graph/graph.h"

namespace kiln {

// A size in a Tiled node's body as it is in the first, and largest, tile.
inline Dim AtFirstTile(const Tiled& tiled, Dim size) {
  return Substitute(size, [&](Dim leaf) -> std::optional<Dim> {
    if (std::ranges::count(tiled.indices, leaf) == 0) return std::nullopt;
    return Dim(0);
  });
}

}  // namespace kiln

#endif  // KILN_COMPILER_ANALYSIS_TILES_H_
