#ifndef KILN_COMPILER_KERNELS_EMITTER_H_
#define KILN_COMPILER_KERNELS_EMITTER_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/kernels/frame.h"
#include "compiler/loops/builder.h"

namespace kiln::kernels {

using loops::Reg;

// Turns lowered expressions into loop IR, given registers for their axes. One
// axis may be a vector: then whatever depends on it has a lane for each of
// several consecutive values. An Emitter reuses what it has emitted, so code in
// a nested block must use a copy.
class Emitter {
 public:
  explicit Emitter(Frame& frame) : frame_(&frame) {}

  Frame& frame() const { return *frame_; }
  loops::LoopBuilder& builder() const { return frame_->builder(); }
  const Target& target() const { return frame_->target(); }
  int lanes() const { return lanes_; }

  // A copy in which `axis` is `value`, or `lanes` values from there.
  Emitter With(Dim axis, Reg value, int lanes = 1) const;
  // A copy in which only the first `count` lanes touch memory. No load may be a
  // gather, and no guard may differ between lanes.
  Emitter Masked(Reg count) const;
  // A copy in which `axes` are the point at a row-major offset.
  Emitter WithFlat(absl::Span<const Dim> axes, Reg offset) const;
  // Makes `expr` stand for a register, as for an accumulator.
  void Define(const Expr& expr, Reg value) { values_[expr] = value; }

  // Gives the address of a load, less the constant part of its offset.
  void DefineAddress(const Expr& load, Reg pointer);

  Reg Emit(const Expr& expr);  // a scalar if it is the same in all lanes
  // Interleaves like expressions, so that their chains of latency overlap.
  std::vector<Reg> EmitTogether(absl::Span<const Expr> exprs);
  Reg EmitLanes(const Expr& expr) {
    return builder().Splat(Emit(expr), lanes_);
  }
  Reg Index(Dim dim);  // for the first lane
  Reg Address(const Expr& load);
  // An address that is not used unless the load's guard holds.
  Reg SpeculativeAddress(const Expr& load);
  // Writes each lane where the load `destination` would read it.
  void Store(const Expr& destination, Reg value);

  // Emits now the parts of `expr` that are sure to be evaluated and whose axes
  // are all bound, which takes them out of the loops to come.
  void Hoist(const Expr& expr);
  // The same for the divisions, minima and maxima of symbols in any Dim.
  void HoistSymbolic(Dim dim);

 private:
  struct Binding {
    int position;
    Reg value;
  };

  Reg EmitNew(const Expr& expr);
  Reg EmitLoad(const Expr& load);
  Reg EmitGuard(const Expr& guard);
  Reg EmitComparison(const Expr& comparison);
  Reg EmitLookup(const Expr& load);
  Reg EmitLaneByLane(const Expr& expr);
  Reg ByteOffset(const Expr& load, Dim fixed);
  Emitter Scalarized() const;
  bool IsVector(Dim dim) const;
  int Depth(Dim dim) const;  // of its innermost axis; past the end if unbound

  Reg EmitDim(Dim dim, DType type, bool vector);
  Reg EmitPolynomial(Dim dim, DType type, bool vector);
  Reg EmitAtom(Dim dim, DType type, bool vector);
  DType NarrowestType(absl::Span<const Dim> dims, bool vector) const;

  Frame* frame_;
  std::vector<Binding> bindings_;  // outermost first
  Dim vector_axis_;
  int lanes_ = 1;
  Reg count_;  // null for all lanes
  absl::flat_hash_map<Expr, Reg> values_;
  absl::flat_hash_map<std::pair<Value, Dim>, Reg> addresses_;
  // By type, doubled, plus one for a vector.
  absl::flat_hash_map<std::pair<Dim, int>, Reg> dims_;
};

// The expression `steps` further along an axis.
Expr Shift(const Expr& expr, Dim axis, int64_t steps);

}  // namespace kiln::kernels

#endif  // KILN_COMPILER_KERNELS_EMITTER_H_
