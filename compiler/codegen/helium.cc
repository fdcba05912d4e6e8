#include "compiler/codegen/helium.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"

namespace kiln::codegen {
namespace {

using llvm::CmpInst;

// A fence costs nothing, and instruction selection cannot see through it.
void Fence(llvm::Use& use) {
  llvm::IRBuilder<> b(llvm::cast<llvm::Instruction>(use.getUser()));
  use.set(b.CreateArithmeticFence(use.get(), use->getType()));
}

// Every ordering becomes > or >=. If the greater side is 0 or a splat, LLVM
// then turns it around, but Helium's < and <= are true of a NaN.
void FenceGreaterSide(llvm::FCmpInst& comparison) {
  CmpInst::Predicate ordered = comparison.getPredicate();
  if (CmpInst::isUnordered(ordered)) ordered = comparison.getInversePredicate();
  if (ordered == CmpInst::FCMP_OEQ) return;
  if (ordered != CmpInst::FCMP_OLT && ordered != CmpInst::FCMP_OLE)
    Fence(comparison.getOperandUse(0));
  if (ordered != CmpInst::FCMP_OGT && ordered != CmpInst::FCMP_OGE)
    Fence(comparison.getOperandUse(1));
}

// Scaling by a power of two would join a conversion, whose count of fraction
// bits may then be encoded as the number of a register that holds it.
void FenceScaling(llvm::Instruction& instruction) {
  const bool to_integer =
      llvm::isa<llvm::FPToSIInst, llvm::FPToUIInst>(instruction);
  const bool scales = instruction.getOpcode() == llvm::Instruction::FMul ||
                      instruction.getOpcode() == llvm::Instruction::FDiv ||
                      llvm::isa<llvm::CallInst>(instruction);
  for (llvm::Use& use : instruction.operands()) {
    if (to_integer ||
        (scales && llvm::isa<llvm::SIToFPInst, llvm::UIToFPInst>(use.get())))
      Fence(use);
  }
}

}  // namespace

void AvoidHeliumMiscompiles(llvm::Module& module) {
  for (llvm::Function& function : module) {
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      if (!instruction.getType()->isVectorTy()) continue;
      if (auto* comparison = llvm::dyn_cast<llvm::FCmpInst>(&instruction)) {
        FenceGreaterSide(*comparison);
      } else {
        FenceScaling(instruction);
      }
    }
  }
}

}  // namespace kiln::codegen
