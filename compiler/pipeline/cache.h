#ifndef KILN_COMPILER_PIPELINE_CACHE_H_
#define KILN_COMPILER_PIPELINE_CACHE_H_

#include "compiler/graph/graph.h"

namespace kiln {

// For a result that is an argument with more appended along some axis: moves
// that axis of both to the front, so that appending leaves the old bytes where
// they are. The ports' shapes are left to the caller. Returns false, and
// changes nothing, if the result is not made so.
//
// The result may come from an If whose other branch starts the cache afresh.
// That branch then requires the argument to be empty.
bool MoveGrowingAxisFirst(Region& body, int argument, int result);

}  // namespace kiln

#endif  // KILN_COMPILER_PIPELINE_CACHE_H_
