#ifndef KILN_COMPILER_ANALYSIS_TILES_H_
#define KILN_COMPILER_ANALYSIS_TILES_H_

#include <algorithm>
#include <optional>
#include <vector>

#include "compiler/graph/graph.h"

namespace kiln {

// The symbols of a Tiled node: its indices, its loops' counters and what its
// body defines. Where all are 0, each value of the body is at its largest.
inline std::vector<Dim> TileSymbols(const Tiled& tiled) {
  std::vector<Dim> symbols = tiled.indices;
  for (const Node& node : tiled.body.nodes) {
    symbols.insert(symbols.end(), node.defines.begin(), node.defines.end());
    if (const While* loop = node.As<While>())
      symbols.push_back(loop->iteration);
  }
  return symbols;
}

inline Dim AtFirstTile(const Tiled& tiled, Dim size) {
  const std::vector<Dim> symbols = TileSymbols(tiled);
  return Substitute(size, [&](Dim leaf) -> std::optional<Dim> {
    if (std::ranges::count(symbols, leaf) == 0) return std::nullopt;
    return Dim(0);
  });
}

// Null if the node at this position of the body carries nothing.
inline const Tiled::Carry* CarryOf(const Tiled& tiled, size_t member) {
  const auto carry = std::ranges::find(tiled.carries, static_cast<int>(member),
                                       &Tiled::Carry::member);
  return carry == tiled.carries.end() ? nullptr : &*carry;
}

// An index in a tile, as one in the whole.
inline Index Moved(Index index, const Index& origin) {
  for (size_t k = 0; k < index.size(); ++k) index[k] = index[k] + origin[k];
  return index;
}

}  // namespace kiln

#endif  // KILN_COMPILER_ANALYSIS_TILES_H_
