#ifndef KILN_COMPILER_ANALYSIS_LOOP_SPACE_H_
#define KILN_COMPILER_ANALYSIS_LOOP_SPACE_H_

#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "compiler/analysis/inlays.h"
#include "compiler/graph/expr.h"
#include "compiler/target/target.h"

namespace kiln {

// The axes that a kernel loops by, and expressions over them. Passes look here
// to choose a kernel, and the kernel to emit itself.
class LoopSpace {
 public:
  explicit LoopSpace(const Target& target, Inlays inlays = {})
      : target_(target), inlays_(std::move(inlays)) {}

  const Target& target() const { return target_; }
  const Inlays& inlays() const { return inlays_; }

  // Puts an expression in the form that an Emitter takes. Math is expanded, and
  // each load has two indices that add up to an offset in elements: a part that
  // depends on data, and a Dim.
  Expr Lower(const Expr& expr);
  // An axis at a position that no node and no earlier call uses.
  Dim NewAxis(Dim extent);

  // The value that a lowered load reads.
  const Value& Source(const Expr& lowered_load) const {
    return original_.at(lowered_load.source());
  }

 private:
  Value Flat(const Value& value);

  const Target& target_;
  Inlays inlays_;
  absl::flat_hash_map<Value, Value> flat_;
  absl::flat_hash_map<Value, Value> original_;
  int next_position_ = 1000;
};

// The parts of a lowered load's offset.
const Expr& DataOffset(const Expr& lowered_load);
Dim FixedOffset(const Expr& lowered_load);

// The byte that is the whole of the offset, as in a table; else null.
Expr LookedUpByte(const Expr& lowered_load);
// Whether it is such a load of bytes, for which the target has an instruction.
bool LooksUpWholeVectors(const Target& target, const Expr& lowered);

// How many elements a lowered load moves per step of an axis, if that is fixed.
std::optional<Dim> Stride(const Expr& lowered_load, Dim axis);

// Rewrites `exprs` over other axes that visit the same points in the same
// order: an axis that is divided is split, and neighbours that step through
// memory as one are merged, so that inner loops are linear and long.
std::vector<Dim> SimplifyAxes(LoopSpace& space, absl::Span<const Dim> axes,
                              absl::Span<Expr* const> exprs);

// The lanes that suit an expression along an axis; 1 if vectors do not pay.
int ChooseLanes(const Target& target, const Expr& expr, Dim axis);
// The loads that move along an axis, but not to the next element. One from a
// table of bytes does not count, as vectors give its offsets.
int CountGathers(const Expr& expr, Dim axis);

}  // namespace kiln

#endif  // KILN_COMPILER_ANALYSIS_LOOP_SPACE_H_
