#ifndef KILN_COMPILER_BUILDER_BYTE_WEIGHTS_H_
#define KILN_COMPILER_BUILDER_BYTE_WEIGHTS_H_

// A builder folds small nodes at once, but not those that dequantise weights:
// a pass may yet multiply their bytes.

#include <cstdint>

#include "compiler/graph/graph.h"

namespace kiln {

// A result of so few elements is worth folding, whatever it is made of. Larger
// nodes wait for the passes, which may fuse them first.
inline constexpr int64_t kMaxFoldedElements = 4096;

bool DequantizesWeights(const Node& node);

}  // namespace kiln

#endif  // KILN_COMPILER_BUILDER_BYTE_WEIGHTS_H_
