#include "compiler/codegen/arithmetic.h"

#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>

#include "compiler/support/check.h"
#include "compiler/target/resolve.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/IntrinsicsARM.h"
#include "llvm/IR/IntrinsicsWebAssembly.h"

namespace kiln::codegen {
namespace {

namespace intrinsic = llvm::Intrinsic;
using Family = Target::Family;

using llvm::Value;

bool IsNumber(Value* x) {
  const auto* constant = llvm::dyn_cast<llvm::Constant>(x);
  if (constant != nullptr && x->getType()->isVectorTy())
    constant = constant->getSplatValue();
  const auto* number = llvm::dyn_cast_or_null<llvm::ConstantFP>(constant);
  return number != nullptr && !number->isNaN();
}

// SXTB16 or UXTB16, if `x` is the even or the odd two of four bytes; else null.
Value* WidenBytePair(llvm::IRBuilder<>& b, Value* x, bool is_signed) {
  auto* pair = llvm::dyn_cast<llvm::ShuffleVectorInst>(x);
  if (pair == nullptr || LanesOf(x) != 2 || BytesOf(x) != 2 ||
      LanesOf(pair->getOperand(0)) != 4) {
    return nullptr;
  }
  const int first = pair->getMaskValue(0);
  if (first < 0 || first > 1 || pair->getMaskValue(1) != first + 2) {
    return nullptr;
  }
  llvm::Type* type = b.getInt32Ty();
  Value* word = b.CreateBitCast(pair->getOperand(0), type);
  if (first == 1) {
    word =
        b.CreateIntrinsic(type, intrinsic::fshr, {word, word, b.getInt32(8)});
  }
  return b.CreateIntrinsic(
      type, is_signed ? intrinsic::arm_sxtb16 : intrinsic::arm_uxtb16, {word});
}

}  // namespace

int LanesOf(const Value* x) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(x->getType());
  return vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
}

int BytesOf(const Value* x) {
  return LanesOf(x) * static_cast<int>(x->getType()->getScalarSizeInBits()) / 8;
}

llvm::Type* Arithmetic::TypeOf(loops::Type type) const {
  if (type.pointer) return b_.getPtrTy();
  llvm::Type* element = b_.getIntNTy(
      type.element == DType::kBool ? 1 : 8 * ByteSize(type.element));
  if (type.element == DType::kF32) element = b_.getFloatTy();
  if (type.element == DType::kF64) element = b_.getDoubleTy();
  return type.lanes == 1 ? element
                         : llvm::FixedVectorType::get(element, type.lanes);
}

llvm::Type* Arithmetic::MemoryTypeOf(loops::Type type) const {
  if (type.element == DType::kBool) type.element = DType::kU8;
  return TypeOf(type);
}

Value* Arithmetic::ToMemory(loops::Type type, Value* x) {
  return type.element == DType::kBool ? b_.CreateZExt(x, MemoryTypeOf(type))
                                      : x;
}

Value* Arithmetic::FromMemory(loops::Type type, Value* x) {
  return type.element == DType::kBool ? b_.CreateIsNotNull(x) : x;
}

Value* Arithmetic::Constant(loops::Type type, uint64_t bits) {
  llvm::Type* result = TypeOf(type);
  if (type.pointer) return llvm::Constant::getNullValue(result);
  const llvm::APInt value =
      llvm::APInt(64, bits).trunc(result->getScalarSizeInBits());
  if (result->isIntOrIntVectorTy())
    return llvm::ConstantInt::get(result, value);
  return llvm::ConstantFP::get(
      result, llvm::APFloat(result->getScalarType()->getFltSemantics(), value));
}

Value* Arithmetic::Iota(loops::Type type) {
  llvm::SmallVector<llvm::Constant*> lanes;
  for (int i = 0; i < type.lanes; ++i) {
    lanes.push_back(llvm::cast<llvm::Constant>(
        Constant({type.element}, Scalar::FromInt(type.element, i).bits)));
  }
  return type.lanes == 1 ? lanes[0] : llvm::ConstantVector::get(lanes);
}

Value* Arithmetic::Apply(Op op, DType element, Values x) {
  if (op == Op::kSelect) return Select(x);
  return IsFloat(element) ? ApplyFloat(op, x)
                          : ApplyInteger(op, IsSignedInteger(element), x);
}

Value* Arithmetic::ApplyFloat(Op op, Values x) {
  switch (op) {
    case Op::kNeg:
      return b_.CreateFNeg(x[0]);
    case Op::kAbs:
      return b_.CreateUnaryIntrinsic(intrinsic::fabs, x[0]);
    case Op::kSqrt:
      return b_.CreateUnaryIntrinsic(intrinsic::sqrt, x[0]);
    case Op::kFloor:
      return b_.CreateUnaryIntrinsic(intrinsic::floor, x[0]);
    case Op::kCeil:
      return b_.CreateUnaryIntrinsic(intrinsic::ceil, x[0]);
    case Op::kRound:
      return b_.CreateUnaryIntrinsic(intrinsic::rint, x[0]);
    case Op::kAdd:
      return b_.CreateFAdd(x[0], x[1]);
    case Op::kSub:
      return b_.CreateFSub(x[0], x[1]);
    case Op::kMul:
      return b_.CreateFMul(x[0], x[1]);
    case Op::kDiv:
      return b_.CreateFDiv(x[0], x[1]);
    case Op::kRem:
      return b_.CreateFRem(x[0], x[1]);
    case Op::kMin:
    case Op::kMax:
      return FloatExtreme(op, x[0], x[1]);
    case Op::kEq:
      return b_.CreateFCmpOEQ(x[0], x[1]);
    case Op::kNe:
      return b_.CreateFCmpUNE(x[0], x[1]);
    case Op::kLt:
      return b_.CreateFCmpOLT(x[0], x[1]);
    case Op::kLe:
      return b_.CreateFCmpOLE(x[0], x[1]);
    case Op::kMulAdd:
      if (!target_.has_fma)
        return b_.CreateFAdd(b_.CreateFMul(x[0], x[1]), x[2]);
      if (Value* fused = WasmIntrinsic(intrinsic::wasm_relaxed_madd, x))
        return fused;
      // Unlike fma, this never becomes a library call.
      return b_.CreateIntrinsic(x[0]->getType(), intrinsic::fmuladd, x);
    default:
      KILN_BUG(Name(op));
  }
}

Value* Arithmetic::ApplyInteger(Op op, bool is_signed, Values x) {
  llvm::Type* type = x[0]->getType();
  const auto constant = [&](uint64_t value) {
    return llvm::ConstantInt::get(type, value);
  };
  const unsigned bits = type->getScalarSizeInBits();
  const auto unless_too_far = [&](Value* shifted) {
    return b_.CreateSelect(b_.CreateICmpULT(x[1], constant(bits)), shifted,
                           constant(0));
  };
  switch (op) {
    case Op::kNeg:
      return b_.CreateNeg(x[0]);
    case Op::kAbs:
      return is_signed
                 ? b_.CreateBinaryIntrinsic(intrinsic::abs, x[0], b_.getFalse())
                 : x[0];
    case Op::kNot:
      return b_.CreateNot(x[0]);
    case Op::kFloor:
    case Op::kCeil:
    case Op::kRound:
      return x[0];
    case Op::kAdd:
      return b_.CreateAdd(x[0], x[1]);
    case Op::kSub:
      return b_.CreateSub(x[0], x[1]);
    case Op::kMul:
      return b_.CreateMul(x[0], x[1]);
    case Op::kDiv:
    case Op::kRem:
      return Divide(op, is_signed, x[0], x[1]);
    case Op::kMin:
      return b_.CreateBinaryIntrinsic(
          is_signed ? intrinsic::smin : intrinsic::umin, x[0], x[1]);
    case Op::kMax:
      return b_.CreateBinaryIntrinsic(
          is_signed ? intrinsic::smax : intrinsic::umax, x[0], x[1]);
    case Op::kAnd:
      return b_.CreateAnd(x[0], x[1]);
    case Op::kOr:
      return b_.CreateOr(x[0], x[1]);
    case Op::kXor:
      return b_.CreateXor(x[0], x[1]);
    case Op::kShl:
      return unless_too_far(b_.CreateShl(x[0], x[1]));
    case Op::kShr:
      if (!is_signed) return unless_too_far(b_.CreateLShr(x[0], x[1]));
      return b_.CreateAShr(
          x[0], b_.CreateSelect(b_.CreateICmpULT(x[1], constant(bits)), x[1],
                                constant(bits - 1)));
    case Op::kEq:
      return b_.CreateICmpEQ(x[0], x[1]);
    case Op::kNe:
      return b_.CreateICmpNE(x[0], x[1]);
    case Op::kLt:
      return is_signed ? b_.CreateICmpSLT(x[0], x[1])
                       : b_.CreateICmpULT(x[0], x[1]);
    case Op::kLe:
      return is_signed ? b_.CreateICmpSLE(x[0], x[1])
                       : b_.CreateICmpULE(x[0], x[1]);
    case Op::kMulAdd:
      return b_.CreateAdd(b_.CreateMul(x[0], x[1]), x[2]);
    default:
      KILN_BUG(Name(op));
  }
}

// The divisors that would trap, 0 and -1, become 1. For both, the quotient is
// then the product.
Value* Arithmetic::Divide(Op op, bool is_signed, Value* a, Value* b) {
  Value* one = llvm::ConstantInt::get(b->getType(), 1);
  Value* traps = is_signed ? b_.CreateICmpULE(b_.CreateAdd(b, one), one)
                           : b_.CreateIsNull(b);
  Value* divisor = b_.CreateSelect(traps, one, b);
  if (op == Op::kRem)
    return is_signed ? b_.CreateSRem(a, divisor) : b_.CreateURem(a, divisor);
  Value* quotient =
      is_signed ? b_.CreateSDiv(a, divisor) : b_.CreateUDiv(a, divisor);
  if (const auto* known = llvm::dyn_cast<llvm::Constant>(traps);
      known != nullptr && known->isNullValue()) {
    return quotient;
  }
  return b_.CreateSelect(traps, b_.CreateMul(a, b), quotient);
}

Value* Arithmetic::Select(Values x) {
  const auto* less = llvm::dyn_cast<llvm::FCmpInst>(x[0]);
  if (less != nullptr && less->getPredicate() == llvm::CmpInst::FCMP_OLT) {
    const std::pair compared = {less->getOperand(0), less->getOperand(1)};
    if (compared == std::pair{x[1], x[2]}) return Prefer(Op::kMin, x[1], x[2]);
    if (compared == std::pair{x[2], x[1]}) return Prefer(Op::kMax, x[1], x[2]);
  }
  return b_.CreateSelect(x[0], x[1], x[2]);
}

// The challenger if it is strictly more extreme, and otherwise the holder: what
// minps and pmin do.
Value* Arithmetic::Prefer(Op op, Value* challenger, Value* holder) {
  const bool min = op == Op::kMin;
  if (Value* result =
          WasmIntrinsic(min ? intrinsic::wasm_pmin : intrinsic::wasm_pmax,
                        {holder, challenger})) {
    return result;
  }
  return b_.CreateSelect(min ? b_.CreateFCmpOLT(challenger, holder)
                             : b_.CreateFCmpOGT(challenger, holder),
                         challenger, holder);
}

Value* Arithmetic::FloatExtreme(Op op, Value* a, Value* b) {
  if (target_.family == Family::kAArch64) {
    return b_.CreateBinaryIntrinsic(
        op == Op::kMin ? intrinsic::minimum : intrinsic::maximum, a, b);
  }
  if (IsNumber(a)) return Prefer(op, a, b);
  Value* result = Prefer(op, b, a);
  if (IsNumber(b)) return result;
  // A lane of all ones is a NaN, and setting it is cheaper than a blend.
  Value* nan = b_.CreateFCmpUNO(b, b);
  // For a scalar, x86 would make that a branch that depends on the data.
  if (LanesOf(a) == 1 && target_.family != Family::kX86)
    return b_.CreateSelect(nan, b, result);
  llvm::Type* bits = a->getType()->getWithNewType(
      b_.getIntNTy(a->getType()->getScalarSizeInBits()));
  return b_.CreateBitCast(
      b_.CreateOr(b_.CreateBitCast(result, bits), b_.CreateSExt(nan, bits)),
      a->getType());
}

Value* Arithmetic::Cast(loops::Type to, loops::Type from, Value* x) {
  llvm::Type* type = TypeOf(to);
  llvm::Type* half = type->getWithNewType(b_.getHalfTy());
  if (from.element == DType::kF16)
    return b_.CreateFPExt(b_.CreateBitCast(x, half), type);
  if (to.element == DType::kF16)
    return b_.CreateBitCast(b_.CreateFPTrunc(x, half), type);
  if (IsFloat(from.element)) {
    if (to.element == DType::kBool)
      return b_.CreateFCmpUNE(x, llvm::Constant::getNullValue(x->getType()));
    return IsFloat(to.element) ? b_.CreateFPCast(x, type)
                               : FloatToInteger(to, x);
  }
  const bool is_signed = IsSignedInteger(from.element);
  if (to.element == DType::kBool) return b_.CreateIsNotNull(x);
  if (to.element == DType::kI16 && target_.family == Family::kArm &&
      target_.Has(kDotI16)) {
    if (Value* pair = WidenBytePair(b_, x, is_signed))
      return b_.CreateBitCast(pair, type);
  }
  if (!IsFloat(to.element)) return b_.CreateIntCast(x, type, is_signed);
  return is_signed ? b_.CreateSIToFP(x, type) : b_.CreateUIToFP(x, type);
}

Value* Arithmetic::FloatToInteger(loops::Type to, Value* x) {
  const DType wide = ByteSize(to.element) < 4 ? DType::kI32 : to.element;
  const bool is_signed = IsSignedInteger(wide);
  llvm::Type* type = TypeOf({wide, to.lanes});
  if (to.lanes == 1 || target_.family == Family::kAArch64 ||
      target_.family == Family::kWasm) {
    return b_.CreateTrunc(
        b_.CreateIntrinsic(
            type, is_signed ? intrinsic::fptosi_sat : intrinsic::fptoui_sat,
            {x}),
        TypeOf(to));
  }
  // Elsewhere LLVM would saturate lane by lane.
  const double limit =
      std::ldexp(1.0, 8 * ByteSize(wide) - (is_signed ? 1 : 0));
  Value* clamped = Prefer(
      Op::kMax, x, llvm::ConstantFP::get(x->getType(), is_signed ? -limit : 0));
  Value* result = is_signed ? b_.CreateFPToSI(clamped, type)
                            : b_.CreateFPToUI(clamped, type);
  result = b_.CreateSelect(
      b_.CreateFCmpOGE(x, llvm::ConstantFP::get(x->getType(), limit)),
      Constant({wide, to.lanes}, Scalar::Highest(wide).bits), result);
  result = b_.CreateSelect(b_.CreateFCmpORD(x, x), result,
                           llvm::Constant::getNullValue(type));
  return b_.CreateTrunc(result, TypeOf(to));
}

Value* Arithmetic::Bitcast(loops::Type to, loops::Type from, Value* x) {
  return FromMemory(
      to, b_.CreateBitOrPointerCast(ToMemory(from, x), MemoryTypeOf(to)));
}

Value* Arithmetic::Shuffle(Value* a, Value* b, llvm::ArrayRef<int> lanes) {
  if (!a->getType()->isVectorTy()) {
    a = b_.CreateVectorSplat(1, a);
    b = b_.CreateVectorSplat(1, b);
  }
  Value* result = b_.CreateShuffleVector(a, b, lanes);
  return lanes.size() == 1 ? b_.CreateExtractElement(result, uint64_t{0})
                           : result;
}

Value* Arithmetic::Slice(Value* x, int first, int count, int stride) {
  if (count == LanesOf(x)) return x;
  return Shuffle(x, x, llvm::createStrideMask(first, stride, count));
}

Value* Arithmetic::ReduceLanes(Op op, DType element, Value* x) {
  if (element == DType::kBool && op == Op::kMax) return b_.CreateOrReduce(x);
  if (element == DType::kBool && op == Op::kMin) return b_.CreateAndReduce(x);
  // Helium adds across lanes, and widens and multiplies on the way.
  if (element == DType::kI32 && op == Op::kAdd && HasFeature(target_, "mve"))
    return b_.CreateAddReduce(x);
  const int lanes = LanesOf(x);
  int live = static_cast<int>(std::bit_floor(static_cast<unsigned>(lanes)));
  Value* rest = lanes == live ? nullptr : Slice(x, live, lanes - live);
  // Fold the upper half onto the lower, in vectors no narrower than 16 bytes.
  x = Slice(x, 0, live);
  while (live > 1) {
    live /= 2;
    if (BytesOf(x) > 16) {
      x = Apply(op, element, {Slice(x, 0, live), Slice(x, live, live)});
    } else {
      llvm::SmallVector<int> partners;
      for (int i = 0; i < LanesOf(x); ++i) partners.push_back(i ^ live);
      x = Apply(op, element, {x, Shuffle(x, x, partners)});
    }
  }
  x = Slice(x, 0, 1);
  if (rest == nullptr) return x;
  return Apply(op, element,
               {x, LanesOf(rest) == 1 ? rest : ReduceLanes(op, element, rest)});
}

Value* Arithmetic::InParts(int count, Values x,
                           llvm::function_ref<Value*(Values)> emit) {
  if (count == 1) return emit(x);
  llvm::SmallVector<Value*> results;
  for (int i = 0; i < count; ++i) {
    llvm::SmallVector<Value*> parts;
    for (Value* operand : x) {
      const int lanes = LanesOf(operand) / count;
      parts.push_back(Slice(operand, i * lanes, lanes));
    }
    results.push_back(emit(parts));
  }
  return llvm::concatenateVectors(b_, results);
}

Value* Arithmetic::WasmIntrinsic(intrinsic::ID id, Values x) {
  if (target_.family != Family::kWasm || BytesOf(x[0]) % 16 != 0)
    return nullptr;
  return InParts(BytesOf(x[0]) / 16, x, [&](Values p) {
    return b_.CreateIntrinsic(p[0]->getType(), id, p);
  });
}

}  // namespace kiln::codegen
