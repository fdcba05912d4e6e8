#include "compiler/codegen/flow.h"

#include <cstdint>
#include <utility>

#include "llvm/IR/Constants.h"

namespace kiln::codegen {

using llvm::BasicBlock;
using llvm::Value;

void Flow::Begin(llvm::Function* function) {
  function_ = function;
  BasicBlock* entry = NewBlock();
  BasicBlock* start = NewBlock();
  b_.SetInsertPoint(entry);
  entry_end_ = b_.CreateBr(start);
  Enter(start);
}

BasicBlock* Flow::NewBlock() {
  return BasicBlock::Create(b_.getContext(), "", function_);
}

void Flow::Enter(BasicBlock* block) {
  block->moveAfter(b_.GetInsertBlock());
  b_.SetInsertPoint(block);
  block_length_ = 0;
}

void Flow::FallInto(BasicBlock* block) {
  b_.CreateBr(block);
  Enter(block);
}

void Flow::LimitBlock(int most) {
  if (++block_length_ > most) FallInto(NewBlock());
}

llvm::AllocaInst* Flow::NewSlot(llvm::Type* type) {
  return llvm::IRBuilder<>(entry_end_).CreateAlloca(type);
}

void Flow::EmitLoop(Value* begin, Value* end, int64_t step,
                    llvm::function_ref<bool(Value*)> body) {
  BasicBlock* before = b_.GetInsertBlock();
  BasicBlock* loop = NewBlock();
  BasicBlock* after = NewBlock();
  b_.CreateCondBr(b_.CreateICmpSLT(begin, end), loop, after);
  Enter(loop);
  llvm::PHINode* counter = b_.CreatePHI(begin->getType(), 2);
  counter->addIncoming(begin, before);
  if (body(counter)) {
    Value* next = b_.CreateNSWAdd(
        counter, llvm::ConstantInt::get(counter->getType(), step));
    counter->addIncoming(next, b_.GetInsertBlock());
    b_.CreateCondBr(b_.CreateICmpSLT(next, end), loop, after);
  }
  Enter(after);
}

void Flow::EmitIf(Value* condition, llvm::function_ref<bool()> then_body,
                  llvm::function_ref<bool()> else_body) {
  BasicBlock* then_block = NewBlock();
  BasicBlock* else_block = NewBlock();
  BasicBlock* after = NewBlock();
  b_.CreateCondBr(condition, then_block, else_block);
  for (const auto& [block, body] :
       {std::pair{then_block, then_body}, std::pair{else_block, else_body}}) {
    Enter(block);
    if (body()) b_.CreateBr(after);
  }
  Enter(after);
}

}  // namespace kiln::codegen
