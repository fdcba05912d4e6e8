#ifndef KILN_COMPILER_PASSES_WINOGRAD_LINES_H_
#define KILN_COMPILER_PASSES_WINOGRAD_LINES_H_

#include <vector>

#include "compiler/analysis/product.h"
#include "compiler/graph/graph.h"
#include "compiler/passes/constness.h"
#include "compiler/target/target.h"

namespace kiln::passes {

// Uses Winograd's method along one axis of a convolution, if that is faster:
// for sound, for windows that are not 3x3, for dilated and grouped layers, and
// exactly for integers.
void UseWinogradAlongLine(Node& node, const ProductForm& form,
                          const Target& target, const Constness& constness,
                          std::vector<Node>& before);

}  // namespace kiln::passes

#endif  // KILN_COMPILER_PASSES_WINOGRAD_LINES_H_
