#ifndef KILN_COMPILER_PASSES_TILING_H_
#define KILN_COMPILER_PASSES_TILING_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "compiler/graph/graph.h"

namespace kiln::passes {

// A node's part in a tile.
struct Member {
  // Its axes that tell tiles apart, alike in every member. A tile takes a block
  // of the last and one step of each other.
  std::vector<Dim> rows;
  int64_t scale = 1;  // how many of its rows make one row of a block
};

// By position in a region. Only the last one's output is used outside.
using Group = std::map<size_t, Member>;

// The Tiled node that does the group's work, `block` rows at a time.
Node MakeTiled(const Region& region, const Group& group, int64_t block);

}  // namespace kiln::passes

#endif  // KILN_COMPILER_PASSES_TILING_H_
