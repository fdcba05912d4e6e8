#ifndef KILN_COMPILER_GRAPH_DIM_GROWTH_H_
#define KILN_COMPILER_GRAPH_DIM_GROWTH_H_

// Dims that are composed along a chain of nodes grow without end. These say
// where to stop.

#include "compiler/graph/dim.h"

namespace kiln {

// A size that nests deeper gets a run-time symbol of its own.
inline constexpr int kMaxDimDepth = 64;
// Of its divisions, minima and maxima.
int NestingDepth(Dim dim);

// Whether an index into a tensor of this shape is slow to simplify, or divides
// a number that can overflow. A remainder is kept multiplied out, so each
// reshape of a transposition can multiply such a number by a dimension.
bool IsTangled(Dim index, const Shape& shape);

}  // namespace kiln

#endif  // KILN_COMPILER_GRAPH_DIM_GROWTH_H_
