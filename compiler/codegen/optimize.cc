#include "compiler/codegen/optimize.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/InstCombine/InstCombine.h"
#include "llvm/Transforms/Scalar/EarlyCSE.h"
#include "llvm/Transforms/Scalar/LICM.h"
#include "llvm/Transforms/Scalar/LoopPassManager.h"
#include "llvm/Transforms/Scalar/SROA.h"
#include "llvm/Transforms/Scalar/SimplifyCFG.h"

namespace kiln::codegen {
namespace {

// LICM would hoist the constant of (base + variable) + constant, which is free
// where it is, in the addressing mode. It spares a sum that has other uses, so
// these passes go around it to add such uses and to remove them.
struct PinAddresses : llvm::PassInfoMixin<PinAddresses> {
  static llvm::PreservedAnalyses run(llvm::Function& function,
                                     llvm::FunctionAnalysisManager&) {
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      auto* address = llvm::dyn_cast<llvm::GetElementPtrInst>(&instruction);
      if (address == nullptr || !address->hasAllConstantIndices()) continue;
      auto* sum =
          llvm::dyn_cast<llvm::GetElementPtrInst>(address->getPointerOperand());
      if (sum == nullptr || !sum->hasOneUse()) continue;
      llvm::IRBuilder<>(address).CreateIntrinsic(
          llvm::Intrinsic::fake_use, llvm::ArrayRef<llvm::Value*>(sum));
    }
    return llvm::PreservedAnalyses::allInSet<llvm::CFGAnalyses>();
  }
};

struct UnpinAddresses : llvm::PassInfoMixin<UnpinAddresses> {
  static llvm::PreservedAnalyses run(llvm::Function& function,
                                     llvm::FunctionAnalysisManager&) {
    for (llvm::Instruction& instruction :
         llvm::make_early_inc_range(llvm::instructions(function))) {
      const auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
      if (call != nullptr &&
          call->getIntrinsicID() == llvm::Intrinsic::fake_use)
        instruction.eraseFromParent();
    }
    return llvm::PreservedAnalyses::allInSet<llvm::CFGAnalyses>();
  }
};

// x86 has no conversion from unsigned lanes, so WebAssembly engines take many
// instructions for one. InstCombine makes them of every signed one that it can.
struct ConvertAsSigned : llvm::PassInfoMixin<ConvertAsSigned> {
  static llvm::PreservedAnalyses run(llvm::Function& function,
                                     llvm::FunctionAnalysisManager&) {
    for (llvm::Instruction& instruction :
         llvm::make_early_inc_range(llvm::instructions(function))) {
      if (!llvm::isa<llvm::UIToFPInst>(instruction)) continue;
      llvm::IRBuilder<> builder(&instruction);
      llvm::Value* source = instruction.getOperand(0);
      if (source->getType()->getScalarSizeInBits() < 32) {
        source = builder.CreateZExt(source,
                                    source->getType()->getWithNewBitWidth(32));
      } else if (!instruction.hasNonNeg()) {
        continue;
      }
      instruction.replaceAllUsesWith(
          builder.CreateSIToFP(source, instruction.getType()));
      instruction.eraseFromParent();
    }
    return llvm::PreservedAnalyses::allInSet<llvm::CFGAnalyses>();
  }
};

}  // namespace

void Optimize(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::LoopAnalysisManager loop_analyses;
  llvm::FunctionAnalysisManager function_analyses;
  llvm::CGSCCAnalysisManager cgscc_analyses;
  llvm::ModuleAnalysisManager module_analyses;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(module_analyses);
  builder.registerFunctionAnalyses(function_analyses);
  builder.registerLoopAnalyses(loop_analyses);
  builder.crossRegisterProxies(loop_analyses, function_analyses, cgscc_analyses,
                               module_analyses);

  llvm::FunctionPassManager passes;
  passes.addPass(llvm::SROAPass(llvm::SROAOptions::PreserveCFG));
  passes.addPass(llvm::EarlyCSEPass());
  passes.addPass(llvm::SimplifyCFGPass());
  passes.addPass(llvm::InstCombinePass());
  if (machine.getTargetTriple().isWasm()) passes.addPass(ConvertAsSigned());
  passes.addPass(PinAddresses());
  passes.addPass(llvm::createFunctionToLoopPassAdaptor(
      llvm::LICMPass(llvm::LICMOptions()), /*UseMemorySSA=*/true));
  passes.addPass(UnpinAddresses());
  passes.addPass(llvm::EarlyCSEPass());
  passes.addPass(llvm::SimplifyCFGPass());
  for (llvm::Function& function : module) {
    if (function.isDeclaration() || function.hasOptNone()) continue;
    passes.run(function, function_analyses);
    function_analyses.clear(function, function.getName());
  }
}

}  // namespace kiln::codegen
