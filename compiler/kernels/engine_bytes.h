#ifndef KILN_COMPILER_KERNELS_ENGINE_BYTES_H_
#define KILN_COMPILER_KERNELS_ENGINE_BYTES_H_

// Relaxed SIMD's product of bytes. An engine chooses whether one operand is
// signed and whether sums saturate. So a kernel asks, by trying it, and has a
// loop for each answer. One answer at load would not do: on Arm, V8's baseline
// code wraps where its optimised code is exact.

#include <vector>

#include "compiler/loops/builder.h"

namespace kiln::kernels {

// Whether the two-step product takes 128 as that, as on x86, and not as -128,
// as on Arm.
loops::Reg SmallDotIsUnsigned(loops::LoopBuilder& b);

// Whether the one-step product is exact for every i8 on the right, and every
// byte of that sign on the left.
loops::Reg DotIsExact(loops::LoopBuilder& b, bool is_signed);

// The low bytes of four i16, in each 32 bits of a vector of `lanes` sums.
loops::Reg LoadQuad(loops::LoopBuilder& b, loops::Reg address, int lanes);

// Takes two steps of weights, each with a pair of bytes for every column.
// Returns vectors of `lanes` columns, with all four bytes of each.
std::vector<loops::Reg> JoinPairs(loops::LoopBuilder& b, loops::Reg first,
                                  loops::Reg second, int lanes);

}  // namespace kiln::kernels

#endif  // KILN_COMPILER_KERNELS_ENGINE_BYTES_H_
