#include "compiler/codegen/lower.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "compiler/codegen/arithmetic.h"
#include "compiler/codegen/flow.h"
#include "compiler/codegen/memory.h"
#include "compiler/support/check.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"

namespace kiln::codegen {
namespace {

using llvm::BasicBlock;
using llvm::Value;
using loops::Instruction;
using loops::Opcode;
using Family = Target::Family;
using Role = loops::Function::Role;

// Several of LLVM's passes are quadratic in the length of a block.
constexpr int kDriverBlockLength = 256;
// Drivers with more registers than this between them are not optimised at all,
// which compiles them three times as fast.
constexpr int kLargeDrivers = 30000;

llvm::GlobalValue::LinkageTypes Linkage(bool exported) {
  return exported ? llvm::GlobalValue::ExternalLinkage
                  : llvm::GlobalValue::InternalLinkage;
}

class Lowering {
 public:
  Lowering(const Target& target, llvm::Module& module)
      : target_(target),
        module_(module),
        b_(module.getContext()),
        math_(b_, target),
        flow_(b_),
        memory_(b_, math_, flow_, target) {}

  void Run(const loops::Module& module) {
    for (const loops::Function& function : module.functions) {
      if (function.role != Role::kKernel)
        driver_registers_ += function.register_count;
    }
    for (const loops::Function& function : module.functions) Declare(function);
    for (const loops::Data& data : module.data) Declare(data);
    for (const loops::Function& function : module.functions)
      DeclareCallees(function.body);
    for (const loops::Function& function : module.functions) Define(function);
    for (const loops::Data& data : module.data) Define(data);
  }

 private:
  llvm::FunctionType* Signature(llvm::ArrayRef<loops::Reg> parameters,
                                const loops::Type* result) {
    llvm::SmallVector<llvm::Type*> types;
    for (const loops::Reg& parameter : parameters)
      types.push_back(math_.TypeOf(parameter.type));
    return llvm::FunctionType::get(
        result != nullptr ? math_.TypeOf(*result) : b_.getVoidTy(), types,
        false);
  }

  llvm::FunctionType* CallType(const Instruction& call) {
    return Signature(
        llvm::ArrayRef(call.operands)
            .drop_front(call.opcode == Opcode::kCallIndirect ? 1 : 0),
        call.result ? &call.result.type : nullptr);
  }

  void Declare(const loops::Function& source) {
    llvm::Function* function = llvm::Function::Create(
        Signature(source.parameters,
                  source.results.empty() ? nullptr : source.results.data()),
        Linkage(source.exported), source.name, module_);
    function->setDSOLocal(true);
    function->addFnAttr(llvm::Attribute::NoInline);
    SetCodeAttributes(*function, target_, source.role == Role::kBaseline);
    if (source.role == Role::kKernel) return;
    if (driver_registers_ > kLargeDrivers && !target_.optimize_size) {
      function->addFnAttr(llvm::Attribute::OptimizeNone);
    } else {
      function->addFnAttr(llvm::Attribute::OptimizeForSize);
    }
  }

  // The bytes between relocations, and `pointer`'s value for each of those.
  llvm::Constant* Contents(
      const loops::Data& data,
      llvm::function_ref<llvm::Constant*(const std::string&)> pointer) {
    std::vector<loops::Data::Relocation> relocations = data.relocations;
    std::ranges::sort(relocations, {}, &loops::Data::Relocation::offset);
    std::vector<llvm::Constant*> fields;
    size_t position = 0;
    const auto add_bytes = [&](size_t end) {
      KILN_CHECK(position <= end);
      fields.push_back(llvm::ConstantDataArray::getString(
          b_.getContext(), llvm::StringRef(data.bytes).slice(position, end),
          false));
    };
    for (const auto& [offset, symbol] : relocations) {
      add_bytes(offset);
      fields.push_back(pointer(symbol));
      position = offset + target_.pointer_bytes;
    }
    add_bytes(data.bytes.size());
    return llvm::ConstantStruct::getAnon(fields, /*Packed=*/true);
  }

  void Declare(const loops::Data& data) {
    llvm::Constant* contents = Contents(data, [&](const std::string&) {
      return llvm::Constant::getNullValue(b_.getPtrTy());
    });
    auto* global = llvm::cast<llvm::GlobalVariable>(
        module_.getOrInsertGlobal(data.name, contents->getType()));
    global->setInitializer(contents);
    global->setConstant(true);
    global->setLinkage(Linkage(data.exported));
    global->setAlignment(llvm::Align(data.alignment));
    global->setDSOLocal(true);
  }

  void Define(const loops::Data& data) {
    if (data.relocations.empty()) return;
    module_.getNamedGlobal(data.name)->setInitializer(Contents(
        data, [&](const std::string& symbol) { return AddressOf(symbol); }));
  }

  void DeclareCallees(const loops::Block& block) {
    for (const Instruction& instruction : block) {
      if (instruction.opcode == Opcode::kCall)
        module_.getOrInsertFunction(instruction.symbol, CallType(instruction));
      for (const loops::Block& nested : instruction.blocks)
        DeclareCallees(nested);
    }
  }

  // A symbol from elsewhere that is never called is taken for data.
  llvm::Constant* AddressOf(const std::string& symbol) {
    if (llvm::GlobalValue* known = module_.getNamedValue(symbol)) return known;
    return module_.getOrInsertGlobal(symbol, b_.getInt8Ty());
  }

  void Define(const loops::Function& source) {
    llvm::Function* function = module_.getFunction(source.name);
    is_driver_ = source.role != Role::kKernel;
    values_.assign(source.register_count, nullptr);
    for (const auto& [parameter, argument] :
         llvm::zip(source.parameters, function->args())) {
      values_[parameter.id] = &argument;
    }
    flow_.Begin(function);
    if (!EmitBlock(source.body)) return;
    if (source.results.empty()) {
      b_.CreateRetVoid();
    } else {
      b_.CreateUnreachable();
    }
  }

  Value* Get(loops::Reg reg) const { return values_[reg.id]; }

  // Returns whether control can reach the end.
  bool EmitBlock(const loops::Block& block) {
    for (const Instruction& instruction : block) {
      if (is_driver_) flow_.LimitBlock(kDriverBlockLength);
      llvm::SmallVector<Value*> operands;
      for (const loops::Reg& operand : instruction.operands)
        operands.push_back(Get(operand));
      Value* result = Emit(instruction, operands);
      if (instruction.result) values_[instruction.result.id] = result;
    }
    return block.empty() || block.back().opcode != Opcode::kReturn;
  }

  Value* Emit(const Instruction& in, Arithmetic::Values x) {
    const loops::Type type = in.result.type;
    const std::vector<int64_t>& n = in.immediates;
    const auto element = [&](int operand) {
      return in.operands[operand].type.element;
    };
    switch (in.opcode) {
      case Opcode::kConstant:
        return math_.Constant(type, n[0]);
      case Opcode::kApply:
        if (in.op == Op::kCast)
          return math_.Cast(type, in.operands[0].type, x[0]);
        if (in.op == Op::kBitcast)
          return math_.Bitcast(type, in.operands[0].type, x[0]);
        if (in.op == Op::kDiv && !n.empty()) return b_.CreateUDiv(x[0], x[1]);
        return math_.Apply(in.op, in.operands.back().type.element, x);
      case Opcode::kSplat:
        return b_.CreateVectorSplat(type.lanes, x[0]);
      case Opcode::kIota:
        return math_.Iota(type);
      case Opcode::kExtract:
        return b_.CreateExtractElement(x[0], n[0]);
      case Opcode::kInsert:
        return b_.CreateInsertElement(x[0], x[1], n[0]);
      case Opcode::kShuffle:
        return math_.Shuffle(x[0], x[1], llvm::to_vector_of<int>(n));
      case Opcode::kReduceLanes:
        return math_.ReduceLanes(in.op, type.element, x[0]);
      case Opcode::kDot:
        return math_.Dot(static_cast<loops::DotKind>(n[0]), element(1),
                         element(2), x);
      case Opcode::kLoad:
        return memory_.Load(type, x[0]);
      case Opcode::kStore:
        memory_.Store(in.operands[1].type, x[0], x[1]);
        return nullptr;
      case Opcode::kLoadPartial:
        return math_.FromMemory(type, memory_.LoadPartial(type, x[0], x[1]));
      case Opcode::kStorePartial:
        memory_.StorePartial(in.operands[1].type, x[0],
                             math_.ToMemory(in.operands[1].type, x[1]), x[2]);
        return nullptr;
      case Opcode::kOffset:
        return n.empty() ? b_.CreateInBoundsPtrAdd(x[0], x[1])
                         : b_.CreatePtrAdd(x[0], x[1]);
      case Opcode::kStack: {
        llvm::AllocaInst* slot =
            flow_.NewSlot(llvm::ArrayType::get(b_.getInt8Ty(), n[0]));
        slot->setAlignment(llvm::Align(n[1]));
        return slot;
      }
      case Opcode::kAccumulate:
        return math_.Accumulate(x, static_cast<int>(in.immediates[0]));
      case Opcode::kFence:
        return math_.Fence(x[0], static_cast<int>(in.immediates[0]));
      case Opcode::kLookUp:
        return math_.LookUp(x[0], x[1]);
      case Opcode::kPrefetch:
        if (!target_.has_prefetch) return nullptr;
        // For reading, into the second level, of data.
        return b_.CreateIntrinsic(
            b_.getVoidTy(), llvm::Intrinsic::prefetch,
            {x[0], b_.getInt32(0), b_.getInt32(2), b_.getInt32(1)});
      case Opcode::kCopy:
        return b_.CreateMemCpy(x[0], llvm::Align(1), x[1], llvm::Align(1),
                               x[2]);
      case Opcode::kVariable: {
        Value* slot = flow_.NewSlot(x[0]->getType());
        b_.CreateStore(x[0], slot);
        return slot;
      }
      case Opcode::kGet:
        return b_.CreateLoad(math_.TypeOf(type), x[0]);
      case Opcode::kSet:
        return b_.CreateStore(x[1], x[0]);
      case Opcode::kFor:
        flow_.EmitLoop(x[0], x[1], n[0], [&](Value* counter) {
          values_[in.result.id] = counter;
          return EmitBlock(in.blocks[0]);
        });
        return nullptr;
      case Opcode::kWhile:
        EmitWhile(in);
        return nullptr;
      case Opcode::kIf:
        flow_.EmitIf(
            x[0], [&] { return EmitBlock(in.blocks[0]); },
            [&] { return EmitBlock(in.blocks[1]); });
        return nullptr;
      case Opcode::kCall:
        return b_.CreateCall(CallType(in), AddressOf(in.symbol), x);
      case Opcode::kCallIndirect:
        return b_.CreateCall(CallType(in), x[0], x.drop_front());
      case Opcode::kReturn:
        return x.empty() ? b_.CreateRetVoid() : b_.CreateRet(x[0]);
      case Opcode::kAddressOf:
        return AddressOf(in.symbol);
    }
    KILN_BUG("unknown opcode");
  }

  void EmitWhile(const Instruction& loop) {
    BasicBlock* head = flow_.NewBlock();
    flow_.FallInto(head);
    KILN_CHECK(EmitBlock(loop.blocks[0]));
    BasicBlock* body = flow_.NewBlock();
    BasicBlock* after = flow_.NewBlock();
    b_.CreateCondBr(Get(loop.operands[0]), body, after);
    flow_.Enter(body);
    if (EmitBlock(loop.blocks[1])) b_.CreateBr(head);
    flow_.Enter(after);
  }

  const Target& target_;
  llvm::Module& module_;
  llvm::IRBuilder<> b_;
  Arithmetic math_;
  Flow flow_;
  Memory memory_;
  int64_t driver_registers_ = 0;

  std::vector<Value*> values_;  // by register
  bool is_driver_ = false;
};

}  // namespace

void Lower(const loops::Module& module, const Target& target,
           llvm::Module& out) {
  Lowering(target, out).Run(module);
}

void SetCodeAttributes(llvm::Function& function, const Target& target,
                       bool baseline) {
  function.addFnAttr(llvm::Attribute::NoUnwind);
  function.addFnAttr("no-builtins");
  // Windows walks the stack by these tables, as for a debugger or a crash.
  if (function.getParent()->getTargetTriple().isOSWindows())
    function.setUWTableKind(llvm::UWTableKind::Default);
  if (target.optimize_size)
    function.addFnAttr(llvm::Attribute::OptimizeForSize);
  // Elsewhere the features are part of the ABI, or are checked by the engine.
  if (baseline &&
      (target.family == Family::kX86 || target.family == Family::kAArch64)) {
    const char* x86 = target.pointer_bytes == 8 ? "x86-64" : "pentium4";
    function.addFnAttr("target-cpu",
                       target.family == Family::kX86 ? x86 : "generic");
    function.addFnAttr("target-features", "");
  }
}

}  // namespace kiln::codegen
