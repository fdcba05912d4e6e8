#ifndef KILN_COMPILER_CODEGEN_ARITHMETIC_H_
#define KILN_COMPILER_CODEGEN_ARITHMETIC_H_

#include <cstdint>

#include "compiler/loops/ir.h"
#include "compiler/target/target.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/IR/IRBuilder.h"

namespace kiln::codegen {

// Emits the loop IR's operations on registers, each total as scalar_op.h says.
class Arithmetic {
 public:
  using Values = llvm::ArrayRef<llvm::Value*>;

  Arithmetic(llvm::IRBuilder<>& builder, const Target& target)
      : b_(builder), target_(target) {}

  // One lane is a scalar, a bool is i1, and an f16 is i16.
  llvm::Type* TypeOf(loops::Type type) const;
  // In memory a bool is a byte.
  llvm::Type* MemoryTypeOf(loops::Type type) const;
  llvm::Value* ToMemory(loops::Type type, llvm::Value* x);
  llvm::Value* FromMemory(loops::Type type, llvm::Value* x);

  llvm::Value* Constant(loops::Type type, uint64_t bits);
  llvm::Value* Iota(loops::Type type);
  // `element` is that of the last operand.
  llvm::Value* Apply(Op op, DType element, Values x);
  llvm::Value* Cast(loops::Type to, loops::Type from, llvm::Value* x);
  llvm::Value* Bitcast(loops::Type to, loops::Type from, llvm::Value* x);
  llvm::Value* Shuffle(llvm::Value* a, llvm::Value* b,
                       llvm::ArrayRef<int> lanes);
  // `count` lanes, from `first` on, `stride` apart.
  llvm::Value* Slice(llvm::Value* x, int first, int count, int stride = 1);
  llvm::Value* ReduceLanes(Op op, DType element, llvm::Value* x);
  llvm::Value* Dot(loops::DotKind kind, DType a_type, DType b_type, Values x);
  llvm::Value* Accumulate(Values x, int number);
  llvm::Value* LookUp(llvm::Value* table, llvm::Value* indices);
  llvm::Value* Fence(llvm::Value* pointer, int vectors);

 private:
  llvm::Value* ApplyFloat(Op op, Values x);
  llvm::Value* ApplyInteger(Op op, bool is_signed, Values x);
  llvm::Value* Divide(Op op, bool is_signed, llvm::Value* a, llvm::Value* b);
  llvm::Value* Select(Values x);
  llvm::Value* FloatExtreme(Op op, llvm::Value* a, llvm::Value* b);
  llvm::Value* Prefer(Op op, llvm::Value* challenger, llvm::Value* holder);
  llvm::Value* FloatToInteger(loops::Type to, llvm::Value* x);
  llvm::Value* Dot(DType a_type, DType b_type, Values x);
  llvm::Value* SmallDot(DType a_type, DType b_type, Values x);
  llvm::Value* ShortDot(Values x);
  llvm::Value* MatrixDot(Values x);
  llvm::Value* NativeDot(DType a_type, DType b_type, Values x);
  llvm::Value* LookUpOnX86(llvm::Value* table, llvm::Value* indices);
  llvm::Value* LookUpOnArm(llvm::Value* table, llvm::Value* indices);
  // Calls `emit` on each of `count` equal parts of the operands, and joins the
  // results.
  llvm::Value* InParts(int count, Values x,
                       llvm::function_ref<llvm::Value*(Values)> emit);
  // Null unless the operands fill whole WebAssembly vectors.
  llvm::Value* WasmIntrinsic(llvm::Intrinsic::ID id, Values x);

  llvm::IRBuilder<>& b_;
  const Target& target_;
};

int LanesOf(const llvm::Value* x);
int BytesOf(const llvm::Value* x);

}  // namespace kiln::codegen

#endif  // KILN_COMPILER_CODEGEN_ARITHMETIC_H_
