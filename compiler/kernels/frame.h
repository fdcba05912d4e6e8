#ifndef KILN_COMPILER_KERNELS_FRAME_H_
#define KILN_COMPILER_KERNELS_FRAME_H_

#include <functional>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "compiler/analysis/inlays.h"
#include "compiler/graph/expr.h"
#include "compiler/loops/builder.h"
#include "compiler/target/target.h"

namespace kiln::kernels {

// What all code in one function shares: where tensors and symbols are, and the
// scratch memory.
class Frame {
 public:
  Frame(loops::LoopBuilder& builder, const Target& target, Inlays inlays = {})
      : builder_(builder), target_(target), inlays_(std::move(inlays)) {}

  loops::LoopBuilder& builder() const { return builder_; }
  const Target& target() const { return target_; }
  const Inlays& inlays() const { return inlays_; }

  // Puts an expression in the form that an Emitter takes. Math is expanded, and
  // each load has two indices that add up to an offset in elements: a part that
  // depends on data, and a Dim.
  Expr Lower(const Expr& expr);
  // An axis at a position that no node and no earlier call uses.
  Dim NewAxis(Dim extent);

  void Bind(const Value& value, loops::Reg address);
  void Bind(Dim symbol, loops::Reg value);
  // For values and symbols that are not bound.
  void SetFallbacks(std::function<loops::Reg(const Value&)> address,
                    std::function<loops::Reg(Dim)> symbol);
  loops::Reg Address(const Value& value) const;
  loops::Reg Base(const Expr& lowered_load) const;
  loops::Reg Symbol(Dim symbol) const;

  // Returns the offset of `bytes` more scratch, aligned to a cache line.
  Dim ReserveScratch(Dim bytes);
  Dim scratch_bytes() const { return scratch_bytes_; }
  loops::Reg scratch() const { return scratch_; }
  void set_scratch(loops::Reg address) { scratch_ = address; }

 private:
  Value Flat(const Value& value);

  loops::LoopBuilder& builder_;
  const Target& target_;
  Inlays inlays_;
  absl::flat_hash_map<Value, Value> flat_;
  absl::flat_hash_map<Value, Value> original_;
  absl::flat_hash_map<Value, loops::Reg> addresses_;
  absl::flat_hash_map<Dim, loops::Reg> symbols_;
  std::function<loops::Reg(const Value&)> address_fallback_;
  std::function<loops::Reg(Dim)> symbol_fallback_;
  int next_position_ = 1000;
  Dim scratch_bytes_;
  loops::Reg scratch_;
};

// The parts of a lowered load's offset.
const Expr& DataOffset(const Expr& lowered_load);
Dim FixedOffset(const Expr& lowered_load);

// How many elements a lowered load moves per step of an axis, if that is fixed.
std::optional<Dim> Stride(const Expr& lowered_load, Dim axis);

}  // namespace kiln::kernels

#endif  // KILN_COMPILER_KERNELS_FRAME_H_
