#ifndef KILN_COMPILER_PASSES_SMALL_TARGETS_H_
#define KILN_COMPILER_PASSES_SMALL_TARGETS_H_

// Passes for microcontrollers. They leave other targets' graphs alone.

#include "compiler/graph/graph.h"
#include "compiler/passes/passes.h"

namespace kiln::passes {

// Prepares products of bytes for the kernel of kernels/byte_product.cc.
void PackByteProducts(Graph& graph, const CostModel& costs);

// Requantises an integer sum with an integer multiplication and a shift.
void UseFixedPoint(Graph& graph, const CostModel& costs);

}  // namespace kiln::passes

#endif  // KILN_COMPILER_PASSES_SMALL_TARGETS_H_
