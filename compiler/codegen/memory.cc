#include "compiler/codegen/memory.h"

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "llvm/ADT/SmallVector.h"
#include "llvm/IR/Constants.h"

namespace kiln::codegen {

using llvm::BasicBlock;
using llvm::Value;
using Family = Target::Family;

Value* Memory::Load(loops::Type type, Value* pointer) {
  if (IsDualLoad(type)) return LoadDual(type, pointer);
  return math_.FromMemory(
      type, b_.CreateAlignedLoad(math_.MemoryTypeOf(type), pointer,
                                 AlignmentOf(type)));
}

void Memory::Store(loops::Type type, Value* pointer, Value* value) {
  b_.CreateAlignedStore(math_.ToMemory(type, value), pointer,
                        AlignmentOf(type));
}

llvm::Align Memory::AlignmentOf(loops::Type type) const {
  return llvm::Align(type.pointer ? target_.pointer_bytes
                                  : ByteSize(type.element));
}

bool Memory::IsDualLoad(loops::Type type) const {
  return type == loops::Type{DType::kI32, 2} &&
         target_.family == Family::kArm && target_.vector_bytes == 0;
}

// LLVM splits any other load of two words, and seldom rejoins them as LDRD.
Value* Memory::LoadDual(loops::Type type, Value* pointer) {
  return b_.CreateBitCast(
      b_.CreateAlignedLoad(b_.getInt64Ty(), pointer, AlignmentOf(type),
                           /*isVolatile=*/true),
      math_.TypeOf(type));
}

bool Memory::CanMask(loops::Type type) const {
  if (!target_.has_masked_memory || type.lanes == 1) return false;
  const int size = ByteSize(type.element);
  // AVX masks no narrow elements, and Helium no wide ones.
  if (target_.family == Family::kX86)
    return size >= 4 || target_.vector_bytes == 64;
  return size <= 4;
}

Value* Memory::Clamp(Value* count, int lanes) {
  const auto limit = [&](int value) {
    return llvm::ConstantInt::get(count->getType(), value);
  };
  return b_.CreateBinaryIntrinsic(
      llvm::Intrinsic::smax,
      b_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, count, limit(lanes)),
      limit(0));
}

Value* Memory::Mask(loops::Type type, Value* count) {
  const int bits =
      std::max(8 * ByteSize(type.element), type.lanes > INT8_MAX ? 32 : 8);
  Value* limit =
      b_.CreateIntCast(Clamp(count, type.lanes), b_.getIntNTy(bits), true);
  return b_.CreateICmpSLT(math_.Iota({IntegerType(bits, true), type.lanes}),
                          b_.CreateVectorSplat(type.lanes, limit));
}

Value* Memory::LanePointer(loops::Type type, Value* pointer, Value* lane) {
  return b_.CreateInBoundsGEP(
      math_.MemoryTypeOf({type.element, 1, type.pointer}), pointer, lane);
}

// Calls `whole` if `count` covers the vector, and otherwise `lane` for each
// lane that it covers: by constant numbers in a short vector, or in a loop.
void Memory::ForLanes(loops::Type type, Value* count,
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
  flow_.EmitIf(b_.CreateICmpSGE(count, index(type.lanes)), all_lanes, [&] {
    if (type.lanes > kShortVector) {
      flow_.EmitLoop(index(0), count, 1, [&](Value* i) {
        lane(i);
        return true;
      });
      return true;
    }
    BasicBlock* done = flow_.NewBlock();
    for (int i = 0; i < type.lanes - 1; ++i) {
      BasicBlock* next = flow_.NewBlock();
      b_.CreateCondBr(b_.CreateICmpSGT(count, index(i)), next, done);
      flow_.Enter(next);
      lane(index(i));
    }
    flow_.FallInto(done);
    return true;
  });
}

void Memory::CopyLane(loops::Type type, Value* to, Value* from, Value* lane) {
  llvm::Type* element = math_.MemoryTypeOf(type)->getScalarType();
  Value* value = b_.CreateAlignedLoad(element, LanePointer(type, from, lane),
                                      AlignmentOf(type));
  b_.CreateAlignedStore(value, LanePointer(type, to, lane), AlignmentOf(type));
}

Value* Memory::LoadPartial(loops::Type type, Value* pointer, Value* count) {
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
  Value* slot = flow_.NewSlot(vector);
  b_.CreateStore(zero, slot);
  ForLanes(
      type, count,
      [&] {
        b_.CreateStore(b_.CreateAlignedLoad(vector, pointer, alignment), slot);
      },
      [&](Value* lane) { CopyLane(type, slot, pointer, lane); });
  return b_.CreateLoad(vector, slot);
}

void Memory::StorePartial(loops::Type type, Value* pointer, Value* value,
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
      flow_.EmitIf(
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
      b_.CreateAlignedStore(math_.Slice(value, 0, stored), pointer, alignment);
  } else {
    Value* slot = flow_.NewSlot(value->getType());
    b_.CreateStore(value, slot);
    ForLanes(
        type, count, [&] { b_.CreateAlignedStore(value, pointer, alignment); },
        [&](Value* lane) { CopyLane(type, pointer, slot, lane); });
  }
}

}  // namespace kiln::codegen
