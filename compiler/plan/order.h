#ifndef KILN_COMPILER_PLAN_ORDER_H_
#define KILN_COMPILER_PLAN_ORDER_H_

#include "compiler/graph/graph.h"
#include "compiler/plan/plan.h"

namespace kiln {

// Plans several orders of the graph's outermost nodes, with and without nodes
// that overwrite their inputs. Leaves the graph and the options as they were
// for the smallest workspace.
void OrderForLeastMemory(Graph& graph, PlanOptions& options);

}  // namespace kiln

#endif  // KILN_COMPILER_PLAN_ORDER_H_
