#include "compiler/codegen/codegen.h"

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/footprint.h"
#include "compiler/codegen/freestanding.h"
#include "compiler/codegen/helium.h"
#include "compiler/codegen/lower.h"
#include "compiler/loops/text.h"
#include "compiler/support/check.h"
#include "compiler/support/status.h"
#include "compiler/target/resolve.h"
#include "compiler/target/subtarget.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Pass.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/InstCombine/InstCombine.h"
#include "llvm/Transforms/Scalar/EarlyCSE.h"
#include "llvm/Transforms/Scalar/LICM.h"
#include "llvm/Transforms/Scalar/LoopPassManager.h"
#include "llvm/Transforms/Scalar/SROA.h"
#include "llvm/Transforms/Scalar/SimplifyCFG.h"
#include "llvm/Transforms/Utils/Cloning.h"

namespace kiln {
namespace {

using Family = Target::Family;

std::unique_ptr<llvm::TargetMachine> CreateMachine(const Target& target) {
  InitializeBackEnds();
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::install_fatal_error_handler(
        [](void*, const char* reason, bool) { KILN_BUG(reason); });
  });
  llvm::Triple triple(target.triple);
  // MinGW's code has the same ABI as MSVC's, but does not refer to _fltused.
  if (triple.isOSWindows() && triple.getArch() == llvm::Triple::x86_64)
    triple.setEnvironment(llvm::Triple::GNU);
  std::string error;
  const llvm::Target* back_end =
      llvm::TargetRegistry::lookupTarget(triple, error);
  if (back_end == nullptr) KILN_BUG(error);

  llvm::TargetOptions options;
  options.MCOptions.ABIName = target.abi;
  if (target.family == Family::kArm) {
    options.EABIVersion = llvm::EABI::GNU;  // memcpy, not __aeabi_memcpy
    options.FloatABIType =
        target.hard_float_abi ? llvm::FloatABI::Hard : llvm::FloatABI::Soft;
  }
  // Only these families have more than one code model that suits a bundle.
  std::optional<llvm::CodeModel::Model> model;
  if (target.code_model != "small" &&
      triple.getArch() == llvm::Triple::x86_64) {
    model = target.code_model == "large" ? llvm::CodeModel::Large
                                         : llvm::CodeModel::Medium;
  } else if (target.family == Family::kRiscV) {
    model = llvm::CodeModel::Medium;  // runs at any address
  }
  return std::unique_ptr<llvm::TargetMachine>(back_end->createTargetMachine(
      triple, target.cpu, target.features, options,
      target.position_independent ? llvm::Reloc::PIC_ : llvm::Reloc::Static,
      model, llvm::CodeGenOptLevel::Default));
}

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

// Only tidies: the generators have vectorised, tiled and unrolled already.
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

// LLVM's code generation pipeline, less what does harm.
class BackEndPasses : public llvm::legacy::PassManager {
 public:
  BackEndPasses(const Target& target, codegen::CallGraph* calls)
      : wasm_(target.family == Family::kWasm), calls_(calls) {}

  void add(llvm::Pass* pass) override {
    if (calls_ != nullptr && pass->getPassName() == "Free MachineFunction") {
      PassManager::add(calls_->NewRecorder());
    }
    // Strength reduction forgets that addresses do not wrap, without which a
    // constant cannot be the offset of a WebAssembly load.
    if (wasm_ && pass->getPassName() == "Loop Strength Reduction") {
      delete pass;
    } else {
      PassManager::add(pass);
    }
  }

 private:
  bool wasm_;
  codegen::CallGraph* calls_;  // to fill, or null
};

std::string Emit(llvm::Module& module, const Target& target,
                 llvm::TargetMachine& machine, llvm::CodeGenFileType type,
                 codegen::CallGraph* calls = nullptr) {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  {
    BackEndPasses passes(target, calls);
    passes.add(llvm::createTargetTransformInfoWrapperPass(
        machine.getTargetIRAnalysis()));
    KILN_CHECK(!machine.addPassesToEmitFile(passes, stream, nullptr, type));
    passes.run(module);
  }
  return std::string(bytes);
}

// Where a CPU lacks an instruction, LLVM calls a routine. Only generating the
// code tells which, and those routines may call others. They are added to the
// module, which is otherwise left as it is.
absl::StatusOr<std::string> EmitWithHelpers(llvm::Module& module,
                                            const Target& target,
                                            llvm::TargetMachine& machine,
                                            codegen::CallGraph& calls) {
  const auto emit = [&](const std::unique_ptr<llvm::Module>& copy) {
    return Emit(*copy, target, machine, llvm::CodeGenFileType::ObjectFile,
                &calls);
  };
  llvm::DenseSet<const llvm::GlobalValue*> examined;
  for (bool first = true;; first = false) {
    llvm::ValueToValueMapTy unused;
    std::string object = emit(
        llvm::CloneModule(module, unused, [&](const llvm::GlobalValue* value) {
          return examined.insert(value).second;
        }));
    KILN_ASSIGN_OR_RETURN(const std::vector<std::string> called,
                          UndefinedSymbols(object));
    KILN_ASSIGN_OR_RETURN(const bool added,
                          codegen::LinkHelpers(module, target, called));
    if (!added) return first ? object : emit(llvm::CloneModule(module));
  }
}

bool MayCallHelpers(const Target& target) {
  return target.family == Family::kRiscV ||
         (target.pointer_bytes == 4 && target.family != Family::kWasm);
}

void CollectErrors(const llvm::DiagnosticInfo* diagnostic, void* errors) {
  if (diagnostic->getSeverity() != llvm::DS_Error) return;
  llvm::raw_string_ostream stream(*static_cast<std::string*>(errors));
  llvm::DiagnosticPrinterRawOStream printer(stream);
  diagnostic->print(printer);
}

}  // namespace

absl::StatusOr<ObjectCode> GenerateCode(const loops::Module& module,
                                        const Target& target,
                                        const CodegenOptions& options) {
  KILN_RETURN_IF_ERROR(loops::Verify(module));
  const std::unique_ptr<llvm::TargetMachine> machine = CreateMachine(target);
  std::string errors;
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  context.setDiagnosticHandlerCallBack(CollectErrors, &errors);
  llvm::Module lowered("kiln", context);
  lowered.setTargetTriple(machine->getTargetTriple());
  lowered.setDataLayout(machine->createDataLayout());

  lowered.appendModuleInlineAsm(options.assembly);
  codegen::Lower(module, target, lowered);
  Optimize(lowered, *machine);
  KILN_RETURN_IF_ERROR(codegen::MakeFreestanding(lowered, target, *machine,
                                                 options.runtime_exports));
  if (HasFeature(target, "mve.fp")) codegen::AvoidHeliumMiscompiles(lowered);

  ObjectCode code;
  codegen::CallGraph calls;
  if (MayCallHelpers(target)) {
    KILN_ASSIGN_OR_RETURN(code.object,
                          EmitWithHelpers(lowered, target, *machine, calls));
  }
  if (options.want_llvm_ir) llvm::raw_string_ostream(code.llvm_ir) << lowered;
  if (options.want_assembly) {
    code.assembly = Emit(*llvm::CloneModule(lowered), target, *machine,
                         llvm::CodeGenFileType::AssemblyFile);
  }
  if (code.object.empty()) {
    code.object = Emit(lowered, target, *machine,
                       llvm::CodeGenFileType::ObjectFile, &calls);
  }
  if (!errors.empty())
    return absl::InternalError(absl::StrCat("LLVM: ", errors));
  code.stack_bytes = calls.StackBytes();
  code.loaded_bytes = codegen::LoadedBytes(code.object);
  return code;
}

}  // namespace kiln
