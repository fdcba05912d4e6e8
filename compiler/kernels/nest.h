#ifndef KILN_COMPILER_KERNELS_NEST_H_
#define KILN_COMPILER_KERNELS_NEST_H_

// Building blocks for loop nests over lowered expressions.

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "compiler/kernels/emitter.h"

namespace kiln::kernels {

// The tasks that one call of a kernel does. Without registers: all of them.
struct TaskRange {
  Reg begin;
  Reg end;
};

// Rewrites `exprs` over other axes that visit the same points in the same
// order: an axis that is divided is split, and neighbours that step through
// memory as one are merged, so that inner loops are linear and long.
std::vector<Dim> SimplifyAxes(Frame& frame, absl::Span<const Dim> axes,
                              absl::Span<Expr* const> exprs);

// The lanes that suit an expression along an axis; 1 if vectors do not pay.
int ChooseLanes(const Target& target, const Expr& expr, Dim axis);
// The loads that move along an axis, but not to the next element.
int CountGathers(const Expr& expr, Dim axis);

using PointBody = absl::FunctionRef<void(Emitter&)>;

// Nested loops, with `invariant` hoisted as far as it goes if it is given.
void ForEachPoint(Emitter& e, absl::Span<const Dim> axes, const Expr& invariant,
                  PointBody body);
// One loop over a range of the row-major offsets of `axes`.
void ForEachTask(Emitter& e, absl::Span<const Dim> axes, TaskRange range,
                 PointBody body);
// Spreads the points of `axes` over tasks and returns how many there are.
Dim ForEachPointInTasks(Emitter& e, absl::Span<const Dim> axes, TaskRange range,
                        const Expr& invariant, PointBody body);

// A stretch of an axis. What is known of it at compile time shapes the code.
struct Stretch {
  Reg begin;
  Reg end;
  // A number that differs from the length by a multiple of any step.
  std::optional<int64_t> residue;
};
Stretch Whole(Emitter& e, Dim axis);

// Covers a stretch by groups of up to `most_vectors` vectors, and its end by
// narrower ones. `body` gets the first vector of a group and the group's size.
void ForEachVector(Emitter& e, Dim axis, const Stretch& stretch, int lanes,
                   int most_vectors,
                   absl::FunctionRef<void(Emitter&, int vectors)> body);

// Spreads `axes` over tasks, cutting the last one up too if it is alone, and
// calls `body` for each stretch of the last. Returns the number of tasks.
Dim ForEachRow(Emitter& e, absl::Span<const Dim> axes, TaskRange range,
               const Expr& invariant,
               absl::FunctionRef<void(Emitter&, const Stretch&)> body);

}  // namespace kiln::kernels

#endif  // KILN_COMPILER_KERNELS_NEST_H_
