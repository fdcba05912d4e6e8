#ifndef KILN_COMPILER_LOOPS_BUILDER_H_
#define KILN_COMPILER_LOOPS_BUILDER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "compiler/loops/ir.h"

namespace kiln::loops {

// A mutable register. Like a Reg, it is visible in the rest of its block.
struct Variable {
  Reg slot;
};

// Writes one function. "Index" is the signed integer as wide as a pointer.
class LoopBuilder {
 public:
  using Body = absl::FunctionRef<void()>;

  LoopBuilder(std::string name, Function::Role role, int pointer_bytes);

  Type index_type() const { return index_type_; }
  Reg AddParameter(Type type);
  Function Finish();  // the result type is that of its Returns

  Reg Constant(Scalar value, int lanes = 1);
  Reg Int(Type type, int64_t value);  // of any element type, or a null pointer
  Reg Index(int64_t value) { return Int(index_type_, value); }
  // The value of a register that Constant made, if it is an integer or bool.
  std::optional<int64_t> KnownInt(Reg reg) const;

  // Any Op from kSelect to kMulAdd but the casts. A scalar operand beside a
  // vector is splatted. Pointers can be selected and compared. Integer
  // constants fold, and so do x + 0 and x * 1.
  Reg Apply(Op op, absl::Span<const Reg> operands);
  Reg Add(Reg a, Reg b) { return Apply(Op::kAdd, {a, b}); }
  Reg Sub(Reg a, Reg b) { return Apply(Op::kSub, {a, b}); }
  Reg Mul(Reg a, Reg b) { return Apply(Op::kMul, {a, b}); }
  Reg Min(Reg a, Reg b) { return Apply(Op::kMin, {a, b}); }
  Reg Max(Reg a, Reg b) { return Apply(Op::kMax, {a, b}); }
  Reg Less(Reg a, Reg b) { return Apply(Op::kLt, {a, b}); }
  Reg Select(Reg c, Reg a, Reg b) { return Apply(Op::kSelect, {c, a, b}); }
  // Division of integers that are known not to be negative, by one known to be
  // positive: cheaper than kDiv, which must be total.
  Reg DivPositive(Reg a, Reg b);
  Reg Cast(DType element, Reg x);  // lane by lane
  // Between types of one size, whatever their lanes; or pointer and index.
  Reg Bitcast(Type type, Reg x);

  Reg Splat(Reg scalar, int lanes);  // itself if it has those lanes already
  Reg Iota(Type type);               // 0, 1, 2, ...
  Reg Extract(Reg vector, int lane);
  Reg Insert(Reg vector, int lane, Reg scalar);
  // Picks from the lanes of `a` and then `b`, which have one type.
  Reg Shuffle(Reg a, Reg b, absl::Span<const int64_t> lanes);
  // Combines the lanes in an order that depends only on their number.
  Reg ReduceLanes(Combiner combiner, Reg vector);
  // Adds to each i32 lane the products of the 2 (i16) or 4 (8-bit) lanes of `a`
  // and `b` that lie under it. Fast when the target has such an instruction.
  Reg Dot(Reg accumulator, Reg a, Reg b, DotKind kind = DotKind::kExact);

  // Memory needs only the alignment of one element. A bool takes a byte, and
  // any byte but 0 is true. An offset stays inside its object, or at its end.
  Reg Offset(Reg pointer, Reg bytes);
  Reg Offset(Reg pointer, int64_t bytes) {
    return Offset(pointer, Index(bytes));
  }
  // As Offset, but the result may lie anywhere until it is used.
  Reg WrappingOffset(Reg pointer, Reg bytes);
  Reg Load(Type type, Reg pointer);
  void Store(Reg pointer, Reg value);
  // Touch only the first `count` (an index) lanes; the others load as 0.
  Reg LoadPartial(Type type, Reg pointer, Reg count);
  void StorePartial(Reg pointer, Reg value, Reg count);
  // For each u8 of `indices`, that byte of a table of 256. Only for whole
  // vectors, on a target that has such a lookup.
  Reg LookUp(Reg table, Reg indices);
  void Copy(Reg to, Reg from, Reg bytes);  // the two do not overlap
  void Prefetch(Reg pointer);  // into the second-level cache; any address
  // These two are for loops that have no register or cycle to spare. The first
  // is a multiply-add that stays where it is written, with its sum in the
  // vector register of that number.
  Reg Accumulate(Reg sum, Reg a, Reg b, int number);
  // Returns the pointer, but hides that it is the same, so that a loop keeps it
  // as it is written. Only the first `vectors` registers may hold a value here.
  Reg Fence(Reg pointer, int vectors);
  Reg Stack(int64_t bytes, int alignment);  // lives as long as the function
  Reg AddressOf(std::string symbol);        // of a function or of data

  Variable NewVariable(Reg initial);
  Reg Get(Variable variable);
  void Set(Variable variable, Reg value);

  // for (i = begin; i < end; i += step). Loops are never unrolled or vectorised
  // later: the generator has decided.
  void For(Reg begin, Reg end, int64_t step, absl::FunctionRef<void(Reg)> body);
  void While(absl::FunctionRef<Reg()> condition, Body body);
  // A known condition builds only its branch, in the current block.
  void If(Reg condition, Body then_body);
  void If(Reg condition, Body then_body, Body else_body);

  Reg Call(std::string symbol, absl::Span<const Reg> arguments,
           std::optional<Type> result = std::nullopt);
  Reg CallIndirect(Reg function, absl::Span<const Reg> arguments,
                   std::optional<Type> result = std::nullopt);
  void Return(Reg value = {});  // the last instruction of its block

 private:
  Reg NewReg(Type type);
  Reg Append(Instruction instruction, std::optional<Type> result);
  Block Nested(Body body);

  Type index_type_;
  Function function_;
  Block* block_;
  std::vector<std::optional<int64_t>> known_;  // by register
};

}  // namespace kiln::loops

#endif  // KILN_COMPILER_LOOPS_BUILDER_H_
