#ifndef KILN_COMPILER_CODEGEN_MEMORY_H_
#define KILN_COMPILER_CODEGEN_MEMORY_H_

#include "compiler/codegen/arithmetic.h"
#include "compiler/codegen/flow.h"
#include "compiler/loops/ir.h"
#include "compiler/target/target.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/IR/IRBuilder.h"

namespace kiln::codegen {

// Loads and stores of whole and partial vectors, as the target does them best.
class Memory {
 public:
  using Value = llvm::Value;

  Memory(llvm::IRBuilder<>& builder, Arithmetic& math, Flow& flow,
         const Target& target)
      : b_(builder), math_(math), flow_(flow), target_(target) {}

  Value* Load(loops::Type type, Value* pointer);
  void Store(loops::Type type, Value* pointer, Value* value);

  // These touch only the first `count` lanes, and their values are of
  // Arithmetic::MemoryTypeOf(type).
  Value* LoadPartial(loops::Type type, Value* pointer, Value* count);
  void StorePartial(loops::Type type, Value* pointer, Value* value,
                    Value* count);

 private:
  llvm::Align AlignmentOf(loops::Type type) const;
  bool IsDualLoad(loops::Type type) const;
  Value* LoadDual(loops::Type type, Value* pointer);
  bool CanMask(loops::Type type) const;
  Value* Clamp(Value* count, int lanes);
  Value* Mask(loops::Type type, Value* count);
  Value* LanePointer(loops::Type type, Value* pointer, Value* lane);
  void ForLanes(loops::Type type, Value* count,
                llvm::function_ref<void()> whole,
                llvm::function_ref<void(Value*)> lane);
  void CopyLane(loops::Type type, Value* to, Value* from, Value* lane);

  llvm::IRBuilder<>& b_;
  Arithmetic& math_;
  Flow& flow_;
  const Target& target_;
};

}  // namespace kiln::codegen

#endif  // KILN_COMPILER_CODEGEN_MEMORY_H_
