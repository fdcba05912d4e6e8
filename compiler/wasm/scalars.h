#ifndef KILN_COMPILER_WASM_SCALARS_H_
#define KILN_COMPILER_WASM_SCALARS_H_

// The loop IR's operations on one element. An integer narrower than 32 bits is
// an i32 that is extended by its own sign, and a bool is 0 or 1.

#include <cstdint>

#include "absl/types/span.h"
#include "compiler/graph/dtype.h"
#include "compiler/graph/scalar_op.h"
#include "compiler/wasm/integers.h"
#include "compiler/wasm/nodes.h"

namespace kiln::wasm {

ValueType TypeOf(DType element);  // f16 is its bits

class Scalars {
 public:
  using Values = absl::Span<Node* const>;

  explicit Scalars(Nodes& nodes) : nodes_(nodes), ints_(nodes) {}

  Node* Constant(DType element, uint64_t bits);
  Node* Apply(Op op, DType element, Values x);
  Node* DivPositive(Node* a, Node* b);
  Node* Cast(DType to, DType from, Node* x);
  Node* Bitcast(DType to, DType from, Node* x);
  Node* Load(DType element, Address address);
  void Store(DType element, Address address, Node* x);

 private:
  Node* Narrow(DType element, Node* x);
  Node* ApplyFloat(Op op, Values x);
  Node* ApplyInteger(Op op, DType element, Values x);
  Node* Divide(Op op, bool is_signed, Node* a, Node* b);
  Node* Shift(Op op, DType element, Node* x, Node* amount);

  Nodes& nodes_;
  Integers ints_;
};

}  // namespace kiln::wasm

#endif  // KILN_COMPILER_WASM_SCALARS_H_
