#include "compiler/codegen/lower.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "compiler/codegen/arithmetic.h"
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
        math_(b_, target) {}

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
    function_ = module_.getFunction(source.name);
    is_driver_ = source.role != Role::kKernel;
    values_.assign(source.register_count, nullptr);
    for (const auto& [parameter, argument] :
         llvm::zip(source.parameters, function_->args())) {
      values_[parameter.id] = &argument;
    }
    BasicBlock* entry = NewBlock();
    BasicBlock* start = NewBlock();
    b_.SetInsertPoint(entry);
    entry_end_ = b_.CreateBr(start);
    Enter(start);
    if (!EmitBlock(source.body)) return;
    if (source.results.empty()) {
      b_.CreateRetVoid();
    } else {
      b_.CreateUnreachable();
    }
  }

  BasicBlock* NewBlock() {
    return BasicBlock::Create(b_.getContext(), "", function_);
  }

  // Keeps blocks in the order of the source.
  void Enter(BasicBlock* block) {
    block->moveAfter(b_.GetInsertBlock());
    b_.SetInsertPoint(block);
    block_length_ = 0;
  }

  void FallInto(BasicBlock* block) {
    b_.CreateBr(block);
    Enter(block);
  }

  llvm::AllocaInst* NewSlot(llvm::Type* type) {
    return llvm::IRBuilder<>(entry_end_).CreateAlloca(type);
  }

  Value* Get(loops::Reg reg) const { return values_[reg.id]; }

  // Returns whether control can reach the end.
  bool EmitBlock(const loops::Block& block) {
    for (const Instruction& instruction : block) {
      if (is_driver_ && ++block_length_ > kDriverBlockLength)
        FallInto(NewBlock());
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
        return n[0] != 0 ? math_.SmallDot(element(1), element(2), x)
                         : math_.Dot(element(1), element(2), x);
      case Opcode::kLoad:
        if (IsDualLoad(type)) return LoadDual(type, x[0]);
        return math_.FromMemory(
            type, b_.CreateAlignedLoad(math_.MemoryTypeOf(type), x[0],
                                       AlignmentOf(type)));
      case Opcode::kStore:
        return b_.CreateAlignedStore(math_.ToMemory(in.operands[1].type, x[1]),
                                     x[0], AlignmentOf(in.operands[1].type));
      case Opcode::kLoadPartial:
        return math_.FromMemory(type, LoadPartial(type, x[0], x[1]));
      case Opcode::kStorePartial:
        StorePartial(in.operands[1].type, x[0],
                     math_.ToMemory(in.operands[1].type, x[1]), x[2]);
        return nullptr;
      case Opcode::kOffset:
        return n.empty() ? b_.CreateInBoundsPtrAdd(x[0], x[1])
                         : b_.CreatePtrAdd(x[0], x[1]);
      case Opcode::kStack: {
        llvm::AllocaInst* slot =
            NewSlot(llvm::ArrayType::get(b_.getInt8Ty(), n[0]));
        slot->setAlignment(llvm::Align(n[1]));
        return slot;
      }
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
        Value* slot = NewSlot(x[0]->getType());
        b_.CreateStore(x[0], slot);
        return slot;
      }
      case Opcode::kGet:
        return b_.CreateLoad(math_.TypeOf(type), x[0]);
      case Opcode::kSet:
        return b_.CreateStore(x[1], x[0]);
      case Opcode::kFor:
        EmitLoop(x[0], x[1], n[0], [&](Value* counter) {
          values_[in.result.id] = counter;
          return EmitBlock(in.blocks[0]);
        });
        return nullptr;
      case Opcode::kWhile:
        EmitWhile(in);
        return nullptr;
      case Opcode::kIf:
        EmitIf(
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

  // Each body returns whether control reaches its end.
  void EmitLoop(Value* begin, Value* end, int64_t step,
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

  void EmitWhile(const Instruction& loop) {
    BasicBlock* head = NewBlock();
    FallInto(head);
    KILN_CHECK(EmitBlock(loop.blocks[0]));
    BasicBlock* body = NewBlock();
    BasicBlock* after = NewBlock();
    b_.CreateCondBr(Get(loop.operands[0]), body, after);
    Enter(body);
    if (EmitBlock(loop.blocks[1])) b_.CreateBr(head);
    Enter(after);
  }

  void EmitIf(Value* condition, llvm::function_ref<bool()> then_body,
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

  llvm::Align AlignmentOf(loops::Type type) const {
    return llvm::Align(type.pointer ? target_.pointer_bytes
                                    : ByteSize(type.element));
  }

  bool IsDualLoad(loops::Type type) const {
    return type == loops::Type{DType::kI32, 2} &&
           target_.family == Family::kArm && target_.vector_bytes == 0;
  }

  // LLVM splits any other load of two words, and seldom rejoins them as LDRD.
  Value* LoadDual(loops::Type type, Value* pointer) {
    return b_.CreateBitCast(
        b_.CreateAlignedLoad(b_.getInt64Ty(), pointer, AlignmentOf(type),
                             /*isVolatile=*/true),
        math_.TypeOf(type));
  }

  bool CanMask(loops::Type type) const {
    if (!target_.has_masked_memory || type.lanes == 1) return false;
    const int size = ByteSize(type.element);
    // AVX masks no narrow elements, and Helium no wide ones.
    if (target_.family == Family::kX86)
      return size >= 4 || target_.vector_bytes == 64;
    return size <= 4;
  }

  Value* Clamp(Value* count, int lanes) {
    const auto limit = [&](int value) {
      return llvm::ConstantInt::get(count->getType(), value);
    };
    return b_.CreateBinaryIntrinsic(
        llvm::Intrinsic::smax,
        b_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, count, limit(lanes)),
        limit(0));
  }

  Value* Mask(loops::Type type, Value* count) {
    const int bits =
        std::max(8 * ByteSize(type.element), type.lanes > INT8_MAX ? 32 : 8);
    Value* limit =
        b_.CreateIntCast(Clamp(count, type.lanes), b_.getIntNTy(bits), true);
    return b_.CreateICmpSLT(math_.Iota({IntegerType(bits, true), type.lanes}),
                            b_.CreateVectorSplat(type.lanes, limit));
  }

  Value* LanePointer(loops::Type type, Value* pointer, Value* lane) {
    return b_.CreateInBoundsGEP(
        math_.MemoryTypeOf({type.element, 1, type.pointer}), pointer, lane);
  }

  // Calls `whole` if `count` covers the vector, and otherwise `lane` for each
  // lane that it covers: by constant numbers in a short vector, or in a loop.
  void ForLanes(loops::Type type, Value* count,
                llvm::function_ref<void()> whole,
                llvm::function_ref<void(Value*)> lane) {
    constexpr int kShortVector = 4;
    const auto index = [&](int value) {
      return llvm::ConstantInt::get(count->getType(), value);
    };
    const auto all_lanes = [&] {
      whole();
      return true;
    };
    EmitIf(b_.CreateICmpSGE(count, index(type.lanes)), all_lanes, [&] {
      if (type.lanes > kShortVector) {
        EmitLoop(index(0), count, 1, [&](Value* i) {
          lane(i);
          return true;
        });
        return true;
      }
      BasicBlock* done = NewBlock();
      for (int i = 0; i < type.lanes - 1; ++i) {
        BasicBlock* next = NewBlock();
        b_.CreateCondBr(b_.CreateICmpSGT(count, index(i)), next, done);
        Enter(next);
        lane(index(i));
      }
      FallInto(done);
      return true;
    });
  }

  void CopyLane(loops::Type type, Value* to, Value* from, Value* lane) {
    llvm::Type* element = math_.MemoryTypeOf(type)->getScalarType();
    Value* value = b_.CreateAlignedLoad(element, LanePointer(type, from, lane),
                                        AlignmentOf(type));
    b_.CreateAlignedStore(value, LanePointer(type, to, lane),
                          AlignmentOf(type));
  }

  Value* LoadPartial(loops::Type type, Value* pointer, Value* count) {
    llvm::Type* vector = math_.MemoryTypeOf(type);
    Value* zero = llvm::Constant::getNullValue(vector);
    const llvm::Align alignment = AlignmentOf(type);
    if (CanMask(type))
      return b_.CreateMaskedLoad(vector, pointer, alignment, Mask(type, count),
                                 zero);
    if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(count);
        known != nullptr && known->getSExtValue() < type.lanes) {
      const int loaded =
          static_cast<int>(std::max<int64_t>(known->getSExtValue(), 0));
      if (loaded == 0) return zero;
      Value* part = b_.CreateAlignedLoad(
          math_.MemoryTypeOf({type.element, loaded}), pointer, alignment);
      llvm::SmallVector<int> lanes(type.lanes, loaded);
      std::iota(lanes.begin(), lanes.begin() + loaded, 0);
      return math_.Shuffle(part, llvm::Constant::getNullValue(part->getType()),
                           lanes);
    }
    // With constant lane numbers, the slot becomes a register.
    Value* slot = NewSlot(vector);
    b_.CreateStore(zero, slot);
    ForLanes(
        type, count,
        [&] {
          b_.CreateStore(b_.CreateAlignedLoad(vector, pointer, alignment),
                         slot);
        },
        [&](Value* lane) { CopyLane(type, slot, pointer, lane); });
    return b_.CreateLoad(vector, slot);
  }

  void StorePartial(loops::Type type, Value* pointer, Value* value,
                    Value* count) {
    const llvm::Align alignment = AlignmentOf(type);
    const auto* known = llvm::dyn_cast<llvm::ConstantInt>(count);
    // AVX's masked store is slower than two or three plain ones.
    const bool slow_mask =
        target_.family == Family::kX86 && target_.vector_bytes < 64;
    if (CanMask(type) && !(known != nullptr && slow_mask)) {
      const auto store = [&](bool masked) {
        if (masked) {
          b_.CreateMaskedStore(value, pointer, alignment, Mask(type, count));
        } else {
          b_.CreateAlignedStore(value, pointer, alignment);
        }
        return true;
      };
      if (slow_mask) {
        EmitIf(
            b_.CreateICmpSLT(
                count, llvm::ConstantInt::get(count->getType(), type.lanes)),
            [&] { return store(true); }, [&] { return store(false); });
      } else {
        store(true);
      }
    } else if (known != nullptr) {
      const int stored = static_cast<int>(
          std::clamp<int64_t>(known->getSExtValue(), 0, type.lanes));
      if (stored > 0)
        b_.CreateAlignedStore(math_.Slice(value, 0, stored), pointer,
                              alignment);
    } else {
      Value* slot = NewSlot(value->getType());
      b_.CreateStore(value, slot);
      ForLanes(
          type, count,
          [&] { b_.CreateAlignedStore(value, pointer, alignment); },
          [&](Value* lane) { CopyLane(type, pointer, slot, lane); });
    }
  }

  const Target& target_;
  llvm::Module& module_;
  llvm::IRBuilder<> b_;
  Arithmetic math_;
  int64_t driver_registers_ = 0;

  llvm::Function* function_ = nullptr;
  llvm::Instruction* entry_end_ = nullptr;
  std::vector<Value*> values_;  // by register
  bool is_driver_ = false;
  int block_length_ = 0;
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
