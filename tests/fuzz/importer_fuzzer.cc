// A model file of any form imports to a valid graph, or is refused.

#include <string>
#include <string_view>

#include "compiler/graph/text.h"
#include "compiler/importer/importer.h"
#include "compiler/support/check.h"
#include "tests/fuzz/harness.h"

namespace kiln::fuzz {

void TestOneInput(std::string_view input) {
  const std::string path = SaveAs("model.onnx", input);
  if (!Accepted(InspectModel(path).status())) return;
  const absl::StatusOr<Graph> graph = ImportModel(path);
  if (!Accepted(graph.status())) return;
  const absl::Status valid = Verify(*graph);
  if (!valid.ok()) KILN_BUG(valid.message());
}

}  // namespace kiln::fuzz
