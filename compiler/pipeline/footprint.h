#ifndef KILN_COMPILER_PIPELINE_FOOTPRINT_H_
#define KILN_COMPILER_PIPELINE_FOOTPRINT_H_

#include "compiler/driver/driver.h"
#include "compiler/graph/graph.h"
#include "compiler/pipeline/compile.h"
#include "compiler/plan/plan.h"

namespace kiln {

// All but the stack and the code, which are not known yet.
Footprint MeasureFootprint(const Graph& graph, const Plan& plan,
                           const Driver& driver);

}  // namespace kiln

#endif  // KILN_COMPILER_PIPELINE_FOOTPRINT_H_
