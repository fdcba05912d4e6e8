#ifndef KILN_COMPILER_IMPORTER_ARRANGE_H_
#define KILN_COMPILER_IMPORTER_ARRANGE_H_

#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/importer/model.h"

namespace kiln::importer {

// At every depth, drops the nodes and initializers that no output needs and
// puts each node after those it reads from, keeping the model's order where
// that allows. Diagnoses cycles, and names defined twice or never. Gives the
// names of the graph's inputs that are used.
absl::StatusOr<std::set<std::string>> Arrange(OnnxGraph& graph);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_ARRANGE_H_
