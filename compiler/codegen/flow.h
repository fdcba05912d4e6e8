#ifndef KILN_COMPILER_CODEGEN_FLOW_H_
#define KILN_COMPILER_CODEGEN_FLOW_H_

#include <cstdint>

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/IR/IRBuilder.h"

namespace kiln::codegen {

// Structured control flow as LLVM's basic blocks, where a builder stands.
class Flow {
 public:
  explicit Flow(llvm::IRBuilder<>& builder) : b_(builder) {}

  // Moves the builder to the start of a function that has no blocks yet.
  void Begin(llvm::Function* function);

  llvm::BasicBlock* NewBlock();
  // Keeps blocks in the order of the source.
  void Enter(llvm::BasicBlock* block);
  void FallInto(llvm::BasicBlock* block);
  // Counts one more instruction, and starts a new block after `most` of them.
  void LimitBlock(int most);

  llvm::AllocaInst* NewSlot(llvm::Type* type);

  // Each body returns whether control reaches its end.
  void EmitLoop(llvm::Value* begin, llvm::Value* end, int64_t step,
                llvm::function_ref<bool(llvm::Value*)> body);
  void EmitIf(llvm::Value* condition, llvm::function_ref<bool()> then_body,
              llvm::function_ref<bool()> else_body);

 private:
  llvm::IRBuilder<>& b_;
  llvm::Function* function_ = nullptr;
  llvm::Instruction* entry_end_ = nullptr;
  int block_length_ = 0;
};

}  // namespace kiln::codegen

#endif  // KILN_COMPILER_CODEGEN_FLOW_H_
