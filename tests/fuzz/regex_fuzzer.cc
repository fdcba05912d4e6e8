// A pattern gives an automaton whose every step stays inside its tables, which
// the runtime takes on trust.

#include <cstdint>
#include <string_view>

#include "compiler/importer/ops/regex.h"
#include "compiler/support/check.h"
#include "runtime/ops/automaton.h"
#include "tests/fuzz/harness.h"

namespace kiln::fuzz {

void TestOneInput(std::string_view input) {
  const auto automaton = importer::CompileRegex(input);
  if (!Accepted(automaton.status())) return;
  const auto* states =
      reinterpret_cast<const kiln_state*>(automaton->states.data());
  const int64_t count = automaton->states.shape()[0];
  const int64_t ranges = automaton->ranges.shape()[0];
  KILN_CHECK(count > 0 && states[count - 1].kind == KILN_STATE_ACCEPT);
  for (int64_t i = 0; i < count; ++i) {
    const auto [kind, a, b] = states[i];
    if (kind == KILN_STATE_FORK) {
      KILN_CHECK(i + a >= 0 && i + a < count && i + b >= 0 && i + b < count);
    } else if (kind == KILN_STATE_TAKE) {
      KILN_CHECK(a >= 0 && b >= 0 && a + b <= ranges);
    }
  }
}

}  // namespace kiln::fuzz
