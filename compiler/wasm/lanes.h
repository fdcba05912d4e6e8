#ifndef KILN_COMPILER_WASM_LANES_H_
#define KILN_COMPILER_WASM_LANES_H_

// Values of any number of lanes, and how they move between registers and
// memory.

#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "compiler/graph/dtype.h"
#include "compiler/wasm/integers.h"
#include "compiler/wasm/nodes.h"
#include "compiler/wasm/scalars.h"

namespace kiln::wasm {

inline constexpr int kPartBytes = 16;

// One lane is a scalar. More lie end to end in v128 parts, whose other bytes
// hold anything. A bool lane is then all ones or all zeros, of any width.
struct Value {
  DType element = DType::kI32;
  int lanes = 1;
  int width = 4;  // of a lane, in bytes
  Operands parts;

  int bytes() const { return lanes * width; }
};

inline Value ScalarValue(DType element, Node* x) {
  return {element, 1, ByteSize(element), {x}};
}

// The width in which a vector is kept, if nothing speaks for another.
int UsualWidth(DType element, int lanes);
// The bits of each lane, if the part is a constant and they are all the same.
std::optional<uint64_t> KnownLane(const Node* part, int width);

class Lanes {
 public:
  explicit Lanes(Nodes& nodes) : nodes_(nodes), ints_(nodes), scalars_(nodes) {}

  Node* Part(Code code, Operands operands) {
    return nodes_.Pure(code, ValueType::kV128, std::move(operands));
  }
  Node* Repeat(uint64_t bits, int width);
  Value Constant(DType element, int lanes,
                 absl::FunctionRef<uint64_t(int)> bits);
  Value Splat(DType element, Node* x, int lanes);
  Node* Extract(const Value& x, int lane);
  Value Insert(Value x, int lane, Node* scalar);
  Value Shuffle(Value a, Value b, absl::Span<const int64_t> picks);
  Value Slice(const Value& x, int first, int count);
  // Extends or cuts each lane of a vector. Its element stays for the caller to
  // set.
  Value Resize(Value x, int width, bool is_signed);
  Value Bitcast(DType element, int lanes, const Value& x);

  // Each touches the first `count` lanes. The others load as 0.
  Value Load(DType element, int lanes, Address address, int count);
  void Store(Address address, const Value& x, int count);

 private:
  // Each pick is a byte of the parts.
  Operands PickBytes(const Operands& parts, absl::Span<const int> picks);
  Node* Mix(Node* a, Node* b, std::array<uint8_t, kPartBytes> picks);
  Value Widen(const Value& x, bool is_signed);
  Value Narrow(Value x, int width);
  Value ToBytes(Value x);
  Value FromBytes(Value x);

  Nodes& nodes_;
  Integers ints_;
  Scalars scalars_;
};

}  // namespace kiln::wasm

#endif  // KILN_COMPILER_WASM_LANES_H_
