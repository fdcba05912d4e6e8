#ifndef KILN_COMPILER_PASSES_LARGE_WEIGHTS_H_
#define KILN_COMPILER_PASSES_LARGE_WEIGHTS_H_

#include <vector>

#include "compiler/graph/graph.h"

namespace kiln::passes {

// A large constant that only products and lookups read, and which may therefore
// be stored in another way.
struct LargeWeight {
  Value value;
  std::vector<Node*> readers;
};

std::vector<LargeWeight> FindLargeWeights(Graph& graph);

}  // namespace kiln::passes

#endif  // KILN_COMPILER_PASSES_LARGE_WEIGHTS_H_
