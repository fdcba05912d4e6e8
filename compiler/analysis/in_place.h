#ifndef KILN_COMPILER_ANALYSIS_IN_PLACE_H_
#define KILN_COMPILER_ANALYSIS_IN_PLACE_H_

#include "compiler/graph/graph.h"

namespace kiln {

// Whether the node gives the same result when its output starts at the same
// address as `input`, one of the values that it reads.
bool MayOverwrite(const Node& node, const Value& input);

}  // namespace kiln

#endif  // KILN_COMPILER_ANALYSIS_IN_PLACE_H_
