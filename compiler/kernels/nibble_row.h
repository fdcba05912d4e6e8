#ifndef KILN_COMPILER_KERNELS_NIBBLE_ROW_H_
#define KILN_COMPILER_KERNELS_NIBBLE_ROW_H_

// One row by 4-bit weights. Nothing shares the work of decoding them, so this
// does the least of it: a block's scale and zero point are applied to its sum.

#include <optional>
#include <vector>

#include "compiler/kernels/emitter.h"
#include "compiler/kernels/product_loops.h"

namespace kiln::kernels {

// A right operand that is (nibble - zero) * scale, where steps of the run
// share a word and nothing else changes along it.
struct Nibbles {
  Expr words;
  Expr zero;
  Expr scale;
};
std::optional<Nibbles> MatchNibbles(const ProductLoops& loops);

// As many as fit in registers, each with its word.
inline constexpr int kNibbleRowVectors = 4;

// Returns the sums of `panels` panels, from the current one.
std::vector<Reg> MultiplyNibbleRow(Emitter& e, const ProductLoops& loops,
                                   const Nibbles& nibbles, Reg row, int panels);

}  // namespace kiln::kernels

#endif  // KILN_COMPILER_KERNELS_NIBBLE_ROW_H_
