#ifndef KILN_COMPILER_GRAPH_EFFECTS_H_
#define KILN_COMPILER_GRAPH_EFFECTS_H_

#include "compiler/graph/graph.h"

namespace kiln {

// Whether the node is a Check, or has one at any depth.
bool HoldsCheck(const Node& node);
// Whether its outputs follow from its inputs and symbols alone: it neither
// reads the seed nor calls a user's operator.
bool IsDeterministic(const Node& node);

}  // namespace kiln

#endif  // KILN_COMPILER_GRAPH_EFFECTS_H_
