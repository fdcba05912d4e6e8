#include "compiler/codegen/freestanding.h"

#include <cmath>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "compiler/codegen/arithmetic.h"
#include "compiler/codegen/lower.h"
#include "compiler/support/check.h"
#include "compiler/support/status.h"
#include "compiler/target/architectures.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/CodeGen/TargetLowering.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Object/Archive.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Utils/LowerMemIntrinsics.h"

// An archive with a member FLAVOUR.NAME.bc for each flavour of each C file.
extern "C" const char kiln_embedded_runtime_bitcode[];
extern "C" const size_t kiln_embedded_runtime_bitcode_size;

namespace kiln::codegen {
namespace {

namespace intrinsic = llvm::Intrinsic;
using llvm::Value;
using Family = Target::Family;

class Runtime {
 public:
  Runtime(llvm::Module& module, const Target& target)
      : module_(module), target_(target) {
    const auto archive = llvm::cantFail(llvm::object::Archive::create(
        {{kiln_embedded_runtime_bitcode, kiln_embedded_runtime_bitcode_size},
         "runtime"}));
    for (const std::string_view flavour :
         ArchitectureOf(target).runtime_flavours) {
      for (const llvm::object::Archive::Symbol& symbol : archive->symbols()) {
        const llvm::MemoryBufferRef member = llvm::cantFail(
            llvm::cantFail(symbol.getMember()).getMemoryBufferRef());
        if (member.getBufferIdentifier().starts_with(
                absl::StrCat(flavour, ".")))
          members_[symbol.getName()] = member;
      }
    }
    for (const llvm::GlobalObject& object : module.global_objects()) {
      if (!object.isDeclaration()) generated_.insert(object.getName());
    }
  }

  bool Defines(llvm::StringRef name) const { return members_.contains(name); }

  void LinkWhatIsUsed() {
    while (const std::optional<llvm::MemoryBufferRef> member = NextMember()) {
      std::unique_ptr<llvm::Module> part = llvm::cantFail(
          llvm::getLazyBitcodeModule(*member, module_.getContext()));
      part->setTargetTriple(module_.getTargetTriple());
      part->setDataLayout(module_.getDataLayout());
      while (!part->named_metadata_empty())
        part->eraseNamedMetadata(&*part->named_metadata_begin());
      KILN_CHECK(!llvm::Linker::linkModules(module_, std::move(part),
                                            llvm::Linker::LinkOnlyNeeded));
    }
    for (llvm::Function& function : module_) {
      if (function.isDeclaration() || generated_.contains(function.getName()))
        continue;
      for (const char* attribute :
           {"target-cpu", "target-features", "tune-cpu",
            "min-legal-vector-width", "frame-pointer"}) {
        function.removeFnAttr(attribute);
      }
      SetCodeAttributes(function, target_, /*baseline=*/true);
    }
  }

  absl::Status Internalize(absl::Span<const std::string> exports) {
    for (llvm::GlobalObject& object : module_.global_objects()) {
      if (generated_.contains(object.getName())) continue;
      object.setVisibility(llvm::GlobalValue::DefaultVisibility);
      const bool exported = absl::c_linear_search(exports, object.getName());
      if (exported && object.isDeclaration()) {
        return absl::InternalError(
            absl::StrCat("the runtime has no ", object.getName().str()));
      }
      object.setDSOLocal(!object.isDeclaration());
      if (!object.isDeclaration() && !exported)
        object.setLinkage(llvm::GlobalValue::InternalLinkage);
    }
    return absl::OkStatus();
  }

 private:
  std::optional<llvm::MemoryBufferRef> NextMember() {
    for (const llvm::GlobalObject& object : module_.global_objects()) {
      if (!object.isDeclaration()) continue;
      const auto found = members_.find(object.getName());
      if (found != members_.end()) return found->second;
    }
    return std::nullopt;
  }

  llvm::Module& module_;
  const Target& target_;
  llvm::StringMap<llvm::MemoryBufferRef>
      members_;  // by the symbols they define
  llvm::StringSet<> generated_;
};

// Calls a scalar function of runtime/arithmetic.c on each lane.
Value* CallOnLanes(llvm::IRBuilder<>& b, std::string_view name,
                   llvm::ArrayRef<Value*> operands) {
  llvm::Type* type = operands[0]->getType();
  llvm::Type* element = type->getScalarType();
  if (element->is16bitFPTy()) {
    // LLVM narrows an operation whose operands and result are all converted.
    llvm::SmallVector<Value*> wide;
    for (Value* operand : operands)
      wide.push_back(
          b.CreateFPExt(operand, type->getWithNewType(b.getFloatTy())));
    return b.CreateFPTrunc(CallOnLanes(b, name, wide), type);
  }
  const llvm::FunctionCallee callee =
      b.GetInsertBlock()->getModule()->getOrInsertFunction(
          absl::StrCat(name, element->isFloatTy() ? "_f32" : "_f64"),
          llvm::FunctionType::get(
              element, std::vector(operands.size(), element), false));
  if (!type->isVectorTy()) return b.CreateCall(callee, operands);
  Value* result = llvm::PoisonValue::get(type);
  for (int lane = 0; lane < LanesOf(result); ++lane) {
    llvm::SmallVector<Value*> arguments;
    for (Value* operand : operands)
      arguments.push_back(b.CreateExtractElement(operand, lane));
    result =
        b.CreateInsertElement(result, b.CreateCall(callee, arguments), lane);
  }
  return result;
}

// Adding and subtracting a large power of two rounds to nearest.
Value* RoundByAddition(llvm::IRBuilder<>& b, intrinsic::ID id, Value* x) {
  const auto constant = [&](double value) {
    return llvm::ConstantFP::get(x->getType(), value);
  };
  const auto with_sign = [&](Value* value) {
    return b.CreateCopySign(value, x);
  };
  const auto step = [&](Value* condition) {
    return b.CreateSelect(condition, constant(1), constant(0));
  };
  Value* large =
      constant(std::ldexp(1.0, x->getType()->getFPMantissaWidth() - 1));
  Value* magnitude = b.CreateUnaryIntrinsic(intrinsic::fabs, x);
  Value* rounded = b.CreateFSub(b.CreateFAdd(magnitude, large), large);
  if (id == intrinsic::trunc) {
    rounded = b.CreateFSub(rounded, step(b.CreateFCmpOGT(rounded, magnitude)));
  } else if (id == intrinsic::floor) {
    rounded = with_sign(rounded);
    rounded = b.CreateFSub(rounded, step(b.CreateFCmpOGT(rounded, x)));
  } else if (id == intrinsic::ceil) {
    rounded = with_sign(rounded);
    rounded = b.CreateFAdd(rounded, step(b.CreateFCmpOLT(rounded, x)));
  }
  return b.CreateSelect(b.CreateFCmpOLT(magnitude, large), with_sign(rounded),
                        x);
}

// The instruction that an intrinsic needs, if it could become a call to libm.
std::optional<unsigned> NeededInstruction(intrinsic::ID id) {
  switch (id) {
    case intrinsic::sqrt:
      return llvm::ISD::FSQRT;
    case intrinsic::floor:
      return llvm::ISD::FFLOOR;
    case intrinsic::ceil:
      return llvm::ISD::FCEIL;
    case intrinsic::trunc:
      return llvm::ISD::FTRUNC;
    case intrinsic::rint:
      return llvm::ISD::FRINT;
    case intrinsic::nearbyint:
      return llvm::ISD::FNEARBYINT;
    case intrinsic::roundeven:
      return llvm::ISD::FROUNDEVEN;
    default:
      return std::nullopt;
  }
}

// Null if the instruction can stay.
Value* WithoutLibrary(llvm::Instruction& instruction,
                      const llvm::TargetMachine& machine) {
  auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  if (call == nullptr && instruction.getOpcode() != llvm::Instruction::FRem)
    return nullptr;
  llvm::IRBuilder<> b(&instruction);
  const auto x = [&](int i) { return instruction.getOperand(i); };
  if (call == nullptr) return CallOnLanes(b, "kiln_remainder", {x(0), x(1)});

  // As intrinsics these can be inlined, and are instructions in WebAssembly.
  const llvm::StringRef name = call->getCalledOperand()->getName();
  if (name == "memcpy") {
    b.CreateMemCpy(x(0), llvm::Align(1), x(1), llvm::Align(1), x(2));
    return x(0);
  }
  if (name == "memset") {
    b.CreateMemSet(x(0), b.CreateTrunc(x(1), b.getInt8Ty()), x(2),
                   llvm::Align(1));
    return x(0);
  }

  const intrinsic::ID id = call->getIntrinsicID();
  const std::optional<unsigned> needed = NeededInstruction(id);
  if (!needed) return nullptr;
  const llvm::TargetLowering* lowering =
      machine.getSubtargetImpl(*call->getFunction())->getTargetLowering();
  if (lowering->isOperationLegalOrCustom(
          *needed, llvm::EVT::getEVT(call->getType()->getScalarType())))
    return nullptr;
  return id == intrinsic::sqrt ? CallOnLanes(b, "kiln_sqrt", {x(0)})
                               : RoundByAddition(b, id, x(0));
}

void ReplaceLibraryCalls(llvm::Function& function,
                         const llvm::TargetMachine& machine) {
  std::vector<llvm::MemMoveInst*> moves;
  for (llvm::Instruction& instruction :
       llvm::make_early_inc_range(llvm::instructions(function))) {
    if (auto* move = llvm::dyn_cast<llvm::MemMoveInst>(&instruction)) {
      moves.push_back(move);
    } else if (Value* replacement = WithoutLibrary(instruction, machine)) {
      if (!instruction.use_empty()) instruction.replaceAllUsesWith(replacement);
      instruction.eraseFromParent();
    }
  }
  for (llvm::MemMoveInst* move : moves) {
    KILN_CHECK(llvm::expandMemMoveAsLoop(
        move, machine.getTargetTransformInfo(function)));
    move->eraseFromParent();
  }
}

// On Apple's systems the memset intrinsic could become bzero. By now nothing
// else calls memset.
void AvoidBzero(llvm::Module& module) {
  if (!module.getTargetTriple().isOSDarwin()) return;
  if (llvm::Function* unused = module.getFunction("memset");
      unused != nullptr && unused->use_empty())
    unused->eraseFromParent();
  for (llvm::Function& function : module) {
    for (llvm::Instruction& instruction :
         llvm::make_early_inc_range(llvm::instructions(function))) {
      auto* set = llvm::dyn_cast<llvm::MemSetInst>(&instruction);
      if (set == nullptr) continue;
      llvm::IRBuilder<> b(set);
      llvm::Type* size = b.getIntPtrTy(module.getDataLayout());
      b.CreateCall(
          module.getOrInsertFunction("memset", b.getPtrTy(), b.getPtrTy(),
                                     b.getInt32Ty(), size),
          {set->getRawDest(), b.CreateZExt(set->getValue(), b.getInt32Ty()),
           b.CreateZExtOrTrunc(set->getLength(), size)});
      set->eraseFromParent();
    }
  }
}

// A caller may ignore a result, but WebAssembly needs the true signature.
absl::Status MatchSignature(llvm::CallInst& call) {
  auto* callee = llvm::dyn_cast<llvm::Function>(call.getCalledOperand());
  if (callee == nullptr || callee->getFunctionType() == call.getFunctionType())
    return absl::OkStatus();
  if (!call.getType()->isVoidTy() ||
      callee->getFunctionType()->params() != call.getFunctionType()->params()) {
    return absl::InternalError(absl::StrCat(call.getFunction()->getName().str(),
                                            " calls ", callee->getName().str(),
                                            " with the wrong signature"));
  }
  call.mutateFunctionType(callee->getFunctionType());
  return absl::OkStatus();
}

// C code may count on narrow integers being extended in their registers.
absl::Status FollowCallingConvention(llvm::Function& function,
                                     const Target& target) {
  const auto extension = [&](const llvm::Type* type) {
    if (type->isIntegerTy(1)) return llvm::Attribute::ZExt;
    const bool riscv64 =
        target.family == Family::kRiscV && target.pointer_bytes == 8;
    return riscv64 && type->isIntegerTy(32) ? llvm::Attribute::SExt
                                            : llvm::Attribute::None;
  };
  if (const auto kind = extension(function.getReturnType());
      kind != llvm::Attribute::None)
    function.addRetAttr(kind);
  for (llvm::Instruction& instruction : llvm::instructions(function)) {
    auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
    if (call == nullptr || llvm::isa<llvm::IntrinsicInst>(call)) continue;
    KILN_RETURN_IF_ERROR(MatchSignature(*call));
    for (unsigned i = 0; i < call->arg_size(); ++i) {
      const auto kind = extension(call->getArgOperand(i)->getType());
      if (kind != llvm::Attribute::None) call->addParamAttr(i, kind);
    }
  }
  return absl::OkStatus();
}

// On Windows a large frame must touch its pages in order, and LLVM leaves that
// to a routine of the C library. These local ones take its place.
void DefineStackProbe(llvm::Module& module) {
  const llvm::Triple& triple = module.getTargetTriple();
  if (!triple.isOSWindows()) return;
  if (triple.getArch() == llvm::Triple::x86_64) {
    module.appendModuleInlineAsm(R"(
        .text
      __chkstk:
      ___chkstk_ms:
        xorl %r11d, %r11d
      1:
        subq $4096, %r11
        testb %al, (%rsp, %r11)
        leaq (%rax, %r11), %r10
        testq %r10, %r10
        jg 1b
        retq)");
  } else if (triple.isAArch64()) {
    module.appendModuleInlineAsm(R"(
        .text
        .p2align 2
      __chkstk:
        lsl x16, x15, #4
        mov x17, sp
      1:
        sub x17, x17, #4096
        subs x16, x16, #4096
        ldr xzr, [x17]
        b.gt 1b
        ret)");
  }
}

}  // namespace

absl::Status MakeFreestanding(llvm::Module& module, const Target& target,
                              const llvm::TargetMachine& machine,
                              absl::Span<const std::string> exports) {
  Runtime runtime(module, target);
  for (const std::string& name : exports) {
    module.getOrInsertFunction(name,
                               llvm::Type::getVoidTy(module.getContext()));
  }
  runtime.LinkWhatIsUsed();
  for (llvm::Function& function : module)
    ReplaceLibraryCalls(function, machine);
  runtime.LinkWhatIsUsed();
  AvoidBzero(module);
  KILN_RETURN_IF_ERROR(runtime.Internalize(exports));
  for (llvm::Function& function : module) {
    if (!function.isDeclaration())
      KILN_RETURN_IF_ERROR(FollowCallingConvention(function, target));
  }
  DefineStackProbe(module);
  return absl::OkStatus();
}

absl::StatusOr<bool> LinkHelpers(llvm::Module& module, const Target& target,
                                 absl::Span<const std::string> names) {
  Runtime runtime(module, target);
  std::vector<std::string> helpers;
  for (const std::string& name : names) {
    if (!runtime.Defines(name) || module.getNamedValue(name) != nullptr)
      continue;
    module.getOrInsertFunction(name,
                               llvm::Type::getVoidTy(module.getContext()));
    helpers.push_back(name);
  }
  runtime.LinkWhatIsUsed();
  KILN_RETURN_IF_ERROR(runtime.Internalize({}));
  for (const std::string& name : helpers) {
    llvm::Function* helper = module.getFunction(name);
    if (name.starts_with("__aeabi_"))
      helper->setCallingConv(llvm::CallingConv::ARM_AAPCS);
    KILN_RETURN_IF_ERROR(FollowCallingConvention(*helper, target));
  }
  return !helpers.empty();
}

}  // namespace kiln::codegen
