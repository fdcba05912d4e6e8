#ifndef KILN_COMPILER_WASM_INTEGERS_H_
#define KILN_COMPILER_WASM_INTEGERS_H_

// Arithmetic on i32 and i64. Sums are regrouped so that what a loop does not
// change leaves it, and a small constant ends up in an access's offset.

#include <cstdint>
#include <optional>

#include "compiler/wasm/nodes.h"

namespace kiln::wasm {

// An i32's is sign-extended.
std::optional<int64_t> Known(const Node* x);

class Integers {
 public:
  explicit Integers(Nodes& nodes) : nodes_(nodes) {}

  Node* Constant(ValueType type, uint64_t bits);  // of a float too
  Node* I32(int64_t value) { return Constant(ValueType::kI32, value); }
  Node* Like(const Node* x, int64_t value) { return Constant(x->type, value); }

  Node* Add(Node* a, Node* b);
  Node* Sub(Node* a, Node* b);
  Node* Mul(Node* a, Node* b);
  // From kDivS to kShrU. A divisor must be one that cannot trap.
  Node* Binary(Code code, Node* a, Node* b);
  Node* Compare(Code code, Node* a, Node* b);
  Node* IsZero(Node* x);
  Node* Select(Node* condition, Node* a, Node* b);  // of any type
  Node* Wrap(Node* x);
  Node* Extend(Node* x, bool is_signed);

  // `address.base` must point into an object.
  Address Fold(Address address);

 private:
  Node* Plain(Code code, Node* a, Node* b);

  Nodes& nodes_;
};

}  // namespace kiln::wasm

#endif  // KILN_COMPILER_WASM_INTEGERS_H_
