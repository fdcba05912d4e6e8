#ifndef KILN_COMPILER_ANALYSIS_SCHEDULES_H_
#define KILN_COMPILER_ANALYSIS_SCHEDULES_H_

#include <string>

#include "absl/status/status.h"
#include "compiler/graph/graph.h"
#include "compiler/graph/schedule.h"
#include "compiler/target/target.h"

namespace kiln {

// Plain loops, for a node that has no schedule.
const Schedule& ScheduleOf(const Node& node);
void SetSchedule(Node& node, Schedule schedule);

inline bool Runs(const Node& node, Schedule::Kernel kernel) {
  return ScheduleOf(node).kernel == kernel;
}
// Whether a pass has laid the node's operands out for its kernel, so that they
// must stay as they are.
inline bool IsPrepared(const Node& node) {
  return ScheduleOf(node).kernel >= Schedule::Kernel::kProduct;
}

// Whether each node has the form that its schedule needs, on this target.
absl::Status VerifySchedules(const Region& region, const Target& target);
// Leaves each node that does not have it to plain loops.
void DropUnfitSchedules(Region& region, const Target& target);

}  // namespace kiln

#endif  // KILN_COMPILER_ANALYSIS_SCHEDULES_H_
