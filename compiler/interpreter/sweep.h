#ifndef KILN_COMPILER_INTERPRETER_SWEEP_H_
#define KILN_COMPILER_INTERPRETER_SWEEP_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/graph/lanes.h"
#include "compiler/interpreter/environment.h"

namespace kiln::interpreter {

struct Space {
  Sizes extents;
  // A chunk is a run of consecutive points of the axes [first, last).
  int first = 0;
  int last = static_cast<int>(extents.size());
  // Whether chunks must come in row-major order, which is slower.
  bool ordered = false;
  // What kAccumulator reads, by a chunk's `offset`.
  const Lane* accumulators = nullptr;
};

struct Chunk {
  int64_t offset;  // row-major, over the axes [first, last)
  int64_t outer;   // row-major, over the other axes
  int64_t count;
  std::vector<const Lane*> results;  // of each expression
};

// Evaluates expressions at every point of a space, a chunk at a time. It stops
// at a load out of range, or at the first error from `consume`.
absl::Status Sweep(const Environment& environment, const Space& space,
                   absl::Span<const Expr> exprs,
                   absl::FunctionRef<absl::Status(const Chunk&)> consume);

}  // namespace kiln::interpreter

#endif  // KILN_COMPILER_INTERPRETER_SWEEP_H_
