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
#include "compiler/codegen/optimize.h"
#include "compiler/loops/text.h"
#include "compiler/support/check.h"
#include "compiler/support/status.h"
#include "compiler/target/resolve.h"
#include "compiler/target/subtarget.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Pass.h"
#include "llvm/Support/ErrorHandling.h"
#include "llvm/Target/TargetMachine.h"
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
    const bool loses_offsets =
        wasm_ && pass->getPassName() == "Loop Strength Reduction";
    // A select on a model's data would become a branch that cannot be
    // predicted.
    if (loses_offsets || pass->getPassName() == "X86 cmov Conversion") {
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
  codegen::Optimize(lowered, *machine);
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
