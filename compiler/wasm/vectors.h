#ifndef KILN_COMPILER_WASM_VECTORS_H_
#define KILN_COMPILER_WASM_VECTORS_H_

// The loop IR's arithmetic on any number of lanes. What has no instruction goes
// lane by lane.

#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "compiler/graph/scalar_op.h"
#include "compiler/loops/ir.h"
#include "compiler/wasm/lanes.h"

namespace kiln::wasm {

class Vectors {
 public:
  using Values = absl::Span<const Value>;

  Vectors(Nodes& nodes, bool relaxed)
      : nodes_(nodes),
        ints_(nodes),
        scalars_(nodes),
        lanes_(nodes),
        relaxed_(relaxed) {}

  Value Apply(Op op, Values x);
  Value DivPositive(const Value& a, const Value& b);
  Value Cast(DType to, const Value& x);
  Value ReduceLanes(Op op, Value x);
  // In dot.cc.
  Value Dot(loops::DotKind kind, const Value& sum, const Value& a,
            const Value& b);

 private:
  using Parts = Scalars::Values;

  Value ByLane(DType element, Values x, absl::FunctionRef<Node*(Parts)> make);
  // The operands have one width. Nothing, if `make` gives null.
  static std::optional<Value> ByPart(DType element, Values x,
                                     absl::FunctionRef<Node*(Parts)> make);
  Value ApplyBool(Op op, Values x);
  Node* Select(int width, Node* mask, Node* a, Node* b);
  Node* ApplyFloat(Op op, int width, Parts x);
  Node* Extreme(Op op, int width, Node* holder, Node* challenger);
  Node* ApplyInteger(Op op, DType element, Parts x);
  Node* CompareIntegers(Op op, DType element, Node* a, Node* b);
  Node* Shift(Op op, DType element, Node* x, Node* amount);
  // Between 32-bit and 64-bit lanes, by an instruction that converts two.
  Value ConvertPairs(Code code, DType to, const Value& x);
  Node* DotPart(loops::DotKind kind, DType a_type, DType b_type, Parts x);

  Nodes& nodes_;
  Integers ints_;
  Scalars scalars_;
  Lanes lanes_;
  bool relaxed_;
};

}  // namespace kiln::wasm

#endif  // KILN_COMPILER_WASM_VECTORS_H_
