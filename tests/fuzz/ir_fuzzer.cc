// The text forms of the graph and of the loop IR.

#include <string>
#include <string_view>

#include "compiler/graph/text.h"
#include "compiler/loops/text.h"
#include "compiler/support/check.h"
#include "tests/fuzz/harness.h"

namespace kiln::fuzz {

void TestOneInput(std::string_view input) {
  if (const auto graph = ParseGraph(input); Accepted(graph.status())) {
    KILN_CHECK(Print(*graph).starts_with("graph("));
  }
  const auto module = loops::ParseModule(input);
  if (Accepted(module.status()) && loops::Verify(*module).ok()) {
    const std::string text = loops::Print(*module);
    const auto again = loops::ParseModule(text);
    KILN_CHECK(again.ok() && loops::Print(*again) == text);
  }
}

}  // namespace kiln::fuzz
