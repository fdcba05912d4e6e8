#ifndef KILN_COMPILER_IMPORTER_OPS_REGEX_H_
#define KILN_COMPILER_IMPORTER_OPS_REGEX_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "compiler/graph/tensor.h"

namespace kiln::importer {

// In the form of runtime/ops/automaton.h.
struct Automaton {
  Tensor states;  // i32[count, 3]; the first is the start
  Tensor ranges;  // i32[count, 2]: first and last code points
};

// Reads RE2's syntax, but for \C.
absl::StatusOr<Automaton> CompileRegex(std::string_view pattern);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_REGEX_H_
