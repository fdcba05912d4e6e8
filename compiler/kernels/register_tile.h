#ifndef KILN_COMPILER_KERNELS_REGISTER_TILE_H_
#define KILN_COMPILER_KERNELS_REGISTER_TILE_H_

#include <vector>

#include "compiler/kernels/emitter.h"
#include "compiler/kernels/product_loops.h"

namespace kiln::kernels {

// Fetches memory into the cache a little with each round of a tile's loop.
struct Prefetcher {
  void Advance(loops::LoopBuilder& b, int steps) const;
  loops::Variable next;  // null for none
  Reg bytes_per_step;    // of depth
  int lines = 1;         // at most, for every four steps
};

// What one register tile multiplies.
struct TileInputs {
  Reg first_row;
  int rows;
  Expr right;  // the loops' own, or a copy that is cheaper to read
  Reg zeros;   // a run of them, if the left operand has padding
  Prefetcher prefetcher;
  int panels = 1;  // from the current one, `panels_apart` apart
};

// Whether a copy that is cheaper to read would go unused, on this engine.
Reg TilesReadStoredWeights(Emitter& e, const ProductLoops& loops);

// The inner loops of a product. Returns the sums, row by row.
std::vector<Reg> MultiplyTile(Emitter& e, const ProductLoops& loops,
                              const TileInputs& inputs);

}  // namespace kiln::kernels

#endif  // KILN_COMPILER_KERNELS_REGISTER_TILE_H_
