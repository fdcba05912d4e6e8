#include "compiler/graph/effects.h"

#include "absl/algorithm/container.h"
#include "compiler/graph/graph.h"
#include "compiler/graph/traversal.h"

namespace kiln {

bool HoldsCheck(const Node& node) {
  return node.As<Check>() != nullptr ||
         absl::c_any_of(Regions(node), [](const Region* region) {
           return absl::c_any_of(region->nodes, HoldsCheck);
         });
}

bool IsDeterministic(const Node& node) {
  const auto* call = node.As<RuntimeCall>();
  if (call != nullptr) return call->kind == RuntimeCall::Kind::kLibrary;
  return absl::c_all_of(Regions(node), [](const Region* region) {
    return absl::c_all_of(region->nodes, IsDeterministic);
  });
}

}  // namespace kiln
