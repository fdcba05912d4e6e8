#include "compiler/loops/builder.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/loops/types.h"
#include "compiler/support/check.h"

namespace kiln::loops {
namespace {

constexpr Type kBoolType = {DType::kBool};

// The value that an integer type keeps of `bits`.
int64_t Wrap(DType type, uint64_t bits) {
  if (type == DType::kBool) return static_cast<int64_t>(bits & 1);
  const int unused = 64 - 8 * ByteSize(type);
  return IsSignedInteger(type)
             ? static_cast<int64_t>(bits << unused) >> unused
             : static_cast<int64_t>((bits << unused) >> unused);
}

// Leaves the rare cases to LLVM.
std::optional<uint64_t> Fold(Op op, DType type, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const bool less = IsSignedInteger(type) ? a < b : x < y;
  const bool ordinary_division = a >= 0 && b > 0;
  const bool ordinary_shift = a >= 0 && y < uint64_t{8} * ByteSize(type);
  switch (op) {
    case Op::kAdd:
      return x + y;
    case Op::kSub:
      return x - y;
    case Op::kMul:
      return x * y;
    case Op::kDiv:
      return ordinary_division ? std::optional(x / y) : std::nullopt;
    case Op::kRem:
      return ordinary_division ? std::optional(x % y) : std::nullopt;
    case Op::kShl:
      return ordinary_shift ? std::optional(x << y) : std::nullopt;
    case Op::kShr:
      return ordinary_shift ? std::optional(x >> y) : std::nullopt;
    case Op::kMin:
      return less ? x : y;
    case Op::kMax:
      return less ? y : x;
    case Op::kAnd:
      return x & y;
    case Op::kOr:
      return x | y;
    case Op::kXor:
      return x ^ y;
    case Op::kEq:
      return x == y;
    case Op::kNe:
      return x != y;
    case Op::kLt:
      return less;
    case Op::kLe:
      return less || x == y;
    default:
      return std::nullopt;
  }
}

// The integer `y` for which `x op y` is `x`.
std::optional<int64_t> RightIdentity(Op op, DType type) {
  switch (op) {
    case Op::kAdd:
    case Op::kSub:
    case Op::kOr:
    case Op::kXor:
    case Op::kShl:
    case Op::kShr:
      return 0;
    case Op::kMul:
    case Op::kDiv:
      return 1;
    case Op::kAnd:
      return Wrap(type, ~uint64_t{0});
    default:
      return std::nullopt;
  }
}

bool Commutes(Op op) {
  return op == Op::kAdd || op == Op::kMul || op == Op::kAnd || op == Op::kOr ||
         op == Op::kXor;
}

}  // namespace

LoopBuilder::LoopBuilder(std::string name, Function::Role role,
                         int pointer_bytes)
    : index_type_{pointer_bytes == 8 ? DType::kI64 : DType::kI32},
      function_{.name = std::move(name), .role = role},
      block_(&function_.body) {}

Reg LoopBuilder::AddParameter(Type type) {
  return function_.parameters.emplace_back(NewReg(type));
}

Function LoopBuilder::Finish() {
  KILN_CHECK(block_ == &function_.body);
  return std::move(function_);
}

Reg LoopBuilder::Constant(Scalar value, int lanes) {
  const Reg result = Append({.opcode = Opcode::kConstant,
                             .immediates = {static_cast<int64_t>(value.bits)}},
                            Type{value.dtype, lanes});
  if (IsInteger(value.dtype) || value.dtype == DType::kBool) {
    known_[result.id] = Wrap(value.dtype, value.bits);
  }
  return result;
}

Reg LoopBuilder::Int(Type type, int64_t value) {
  if (!type.pointer)
    return Constant(Scalar::FromInt(type.element, value), type.lanes);
  KILN_CHECK(value == 0);
  return Append({.opcode = Opcode::kConstant, .immediates = {0}}, type);
}

std::optional<int64_t> LoopBuilder::KnownInt(Reg reg) const {
  KILN_CHECK(reg.id >= 0 && reg.id < function_.register_count);
  return known_[reg.id];
}

Reg LoopBuilder::Apply(Op op, absl::Span<const Reg> operands) {
  int lanes = 1;
  for (const Reg& operand : operands)
    lanes = std::max(lanes, operand.type.lanes);
  std::vector<Reg> x;
  x.reserve(operands.size());
  for (const Reg& operand : operands) x.push_back(Splat(operand, lanes));
  const std::optional<Type> type = ApplyType(op, x);
  if (!type) {
    std::string message = absl::StrCat("cannot apply ", Name(op), " to");
    for (const Reg& operand : x)
      absl::StrAppend(&message, " ", ToString(operand.type));
    KILN_BUG(message);
  }

  const std::optional<int64_t> a = KnownInt(x[0]);
  const DType element = x[0].type.element;
  const auto folded = [&](uint64_t bits) {
    return Int(*type, Wrap(type->element, bits));
  };
  if (a && op == Op::kSelect) return x[*a != 0 ? 1 : 2];
  if (a && op == Op::kNot) return folded(~static_cast<uint64_t>(*a));
  if (a && op == Op::kNeg) return folded(-static_cast<uint64_t>(*a));
  if (x.size() == 2) {
    const std::optional<int64_t> b = KnownInt(x[1]);
    if (a && b) {
      if (const auto bits = Fold(op, element, *a, *b)) return folded(*bits);
    }
    if (b && b == RightIdentity(op, element)) return x[0];
    if (a && Commutes(op) && a == RightIdentity(op, element)) return x[1];
    if ((op == Op::kMul || op == Op::kAnd) && (a == 0 || b == 0))
      return folded(0);
  }
  return Append({.opcode = Opcode::kApply, .op = op, .operands = std::move(x)},
                type);
}

Reg LoopBuilder::DivPositive(Reg a, Reg b) {
  if (KnownInt(b) == 1 || (KnownInt(a) && KnownInt(b)))
    return Apply(Op::kDiv, {a, b});
  const int lanes = std::max(a.type.lanes, b.type.lanes);
  a = Splat(a, lanes);
  b = Splat(b, lanes);
  KILN_CHECK(a.type == b.type && IsInteger(a.type.element));
  return Append({.opcode = Opcode::kApply,
                 .op = Op::kDiv,
                 .operands = {a, b},
                 .immediates = {kPositiveDivision}},
                a.type);
}

Reg LoopBuilder::Cast(DType element, Reg x) {
  KILN_CHECK(!x.type.pointer);
  if (x.type.element == element) return x;
  const Type type = {element, x.type.lanes};
  if (const auto value = KnownInt(x); value && !IsFloat(element))
    return Int(type, *value);
  return Append({.opcode = Opcode::kApply, .op = Op::kCast, .operands = {x}},
                type);
}

Reg LoopBuilder::Bitcast(Type type, Reg x) {
  if (x.type == type) return x;
  return Append({.opcode = Opcode::kApply, .op = Op::kBitcast, .operands = {x}},
                type);
}

Reg LoopBuilder::Splat(Reg scalar, int lanes) {
  if (scalar.type.lanes == lanes) return scalar;
  KILN_CHECK(scalar.type.lanes == 1 && !scalar.type.pointer);
  const Type type = {scalar.type.element, lanes};
  if (const auto value = KnownInt(scalar)) return Int(type, *value);
  return Append({.opcode = Opcode::kSplat, .operands = {scalar}}, type);
}

Reg LoopBuilder::Iota(Type type) {
  return type.lanes == 1 ? Int(type, 0)
                         : Append({.opcode = Opcode::kIota}, type);
}

Reg LoopBuilder::Extract(Reg vector, int lane) {
  KILN_CHECK(lane >= 0 && lane < vector.type.lanes);
  if (vector.type.lanes == 1) return vector;
  return Append(
      {.opcode = Opcode::kExtract, .operands = {vector}, .immediates = {lane}},
      Type{vector.type.element});
}

Reg LoopBuilder::Insert(Reg vector, int lane, Reg scalar) {
  KILN_CHECK(lane >= 0 && lane < vector.type.lanes);
  KILN_CHECK(scalar.type == Type{vector.type.element});
  if (vector.type.lanes == 1) return scalar;
  return Append({.opcode = Opcode::kInsert,
                 .operands = {vector, scalar},
                 .immediates = {lane}},
                vector.type);
}

Reg LoopBuilder::Shuffle(Reg a, Reg b, absl::Span<const int64_t> lanes) {
  KILN_CHECK(a.type == b.type && !lanes.empty());
  return Append({.opcode = Opcode::kShuffle,
                 .operands = {a, b},
                 .immediates = {lanes.begin(), lanes.end()}},
                Type{a.type.element, static_cast<int>(lanes.size())});
}

Reg LoopBuilder::ReduceLanes(Combiner combiner, Reg vector) {
  if (vector.type.lanes == 1) return vector;
  return Append({.opcode = Opcode::kReduceLanes,
                 .op = ToOp(combiner),
                 .operands = {vector}},
                Type{vector.type.element});
}

Reg LoopBuilder::Dot(Reg accumulator, Reg a, Reg b, DotKind kind) {
  KILN_CHECK(IsDot(accumulator.type, a.type, b.type));
  return Append({.opcode = Opcode::kDot,
                 .operands = {accumulator, a, b},
                 .immediates = {static_cast<int64_t>(kind)}},
                accumulator.type);
}

Reg LoopBuilder::Offset(Reg pointer, Reg bytes) {
  KILN_CHECK(pointer.type.pointer && bytes.type == index_type_);
  if (KnownInt(bytes) == 0) return pointer;
  return Append({.opcode = Opcode::kOffset, .operands = {pointer, bytes}},
                pointer.type);
}

Reg LoopBuilder::WrappingOffset(Reg pointer, Reg bytes) {
  KILN_CHECK(pointer.type.pointer && bytes.type == index_type_);
  if (KnownInt(bytes) == 0) return pointer;
  return Append({.opcode = Opcode::kOffset,
                 .operands = {pointer, bytes},
                 .immediates = {kWrappingOffset}},
                pointer.type);
}

Reg LoopBuilder::Load(Type type, Reg pointer) {
  KILN_CHECK(pointer.type.pointer);
  return Append({.opcode = Opcode::kLoad, .operands = {pointer}}, type);
}

void LoopBuilder::Store(Reg pointer, Reg value) {
  KILN_CHECK(pointer.type.pointer);
  Append({.opcode = Opcode::kStore, .operands = {pointer, value}},
         std::nullopt);
}

Reg LoopBuilder::LoadPartial(Type type, Reg pointer, Reg count) {
  KILN_CHECK(pointer.type.pointer && count.type == index_type_);
  if (KnownInt(count) >= type.lanes) return Load(type, pointer);
  return Append({.opcode = Opcode::kLoadPartial, .operands = {pointer, count}},
                type);
}

void LoopBuilder::StorePartial(Reg pointer, Reg value, Reg count) {
  KILN_CHECK(pointer.type.pointer && count.type == index_type_);
  if (KnownInt(count) >= value.type.lanes) {
    Store(pointer, value);
  } else {
    Append(
        {.opcode = Opcode::kStorePartial, .operands = {pointer, value, count}},
        std::nullopt);
  }
}

void LoopBuilder::Copy(Reg to, Reg from, Reg bytes) {
  KILN_CHECK(to.type.pointer && from.type.pointer && bytes.type == index_type_);
  Append({.opcode = Opcode::kCopy, .operands = {to, from, bytes}},
         std::nullopt);
}

void LoopBuilder::Prefetch(Reg pointer) {
  Append({.opcode = Opcode::kPrefetch, .operands = {pointer}}, std::nullopt);
}

Reg LoopBuilder::Accumulate(Reg sum, Reg a, Reg b, int number) {
  return Append({.opcode = Opcode::kAccumulate,
                 .operands = {sum, a, b},
                 .immediates = {number}},
                sum.type);
}

Reg LoopBuilder::Fence(Reg pointer, int vectors) {
  return Append({.opcode = Opcode::kFence,
                 .operands = {pointer},
                 .immediates = {vectors}},
                Type::Pointer());
}

Reg LoopBuilder::LookUp(Reg table, Reg indices) {
  return Append({.opcode = Opcode::kLookUp, .operands = {table, indices}},
                indices.type);
}

Reg LoopBuilder::Stack(int64_t bytes, int alignment) {
  return Append({.opcode = Opcode::kStack, .immediates = {bytes, alignment}},
                Type::Pointer());
}

Reg LoopBuilder::AddressOf(std::string symbol) {
  return Append({.opcode = Opcode::kAddressOf, .symbol = std::move(symbol)},
                Type::Pointer());
}

Variable LoopBuilder::NewVariable(Reg initial) {
  return {Append({.opcode = Opcode::kVariable, .operands = {initial}},
                 initial.type)};
}

Reg LoopBuilder::Get(Variable variable) {
  return Append({.opcode = Opcode::kGet, .operands = {variable.slot}},
                variable.slot.type);
}

void LoopBuilder::Set(Variable variable, Reg value) {
  KILN_CHECK(variable.slot.type == value.type);
  Append({.opcode = Opcode::kSet, .operands = {variable.slot, value}},
         std::nullopt);
}

void LoopBuilder::For(Reg begin, Reg end, int64_t step,
                      absl::FunctionRef<void(Reg)> body) {
  KILN_CHECK(begin.type == end.type && step > 0);
  Instruction loop = {.opcode = Opcode::kFor,
                      .result = NewReg(begin.type),
                      .operands = {begin, end},
                      .immediates = {step}};
  loop.blocks.push_back(Nested([&] { body(loop.result); }));
  Append(std::move(loop), std::nullopt);
}

void LoopBuilder::While(absl::FunctionRef<Reg()> condition, Body body) {
  Instruction loop = {.opcode = Opcode::kWhile};
  loop.blocks.push_back(Nested([&] { loop.operands = {condition()}; }));
  KILN_CHECK(loop.operands[0].type == kBoolType);
  loop.blocks.push_back(Nested(body));
  Append(std::move(loop), std::nullopt);
}

void LoopBuilder::If(Reg condition, Body then_body) {
  If(condition, then_body, [] {});
}

void LoopBuilder::If(Reg condition, Body then_body, Body else_body) {
  KILN_CHECK(condition.type == kBoolType);
  if (const auto known = KnownInt(condition)) {
    (*known != 0 ? then_body : else_body)();
    return;
  }
  Instruction branch = {.opcode = Opcode::kIf, .operands = {condition}};
  branch.blocks.push_back(Nested(then_body));
  branch.blocks.push_back(Nested(else_body));
  Append(std::move(branch), std::nullopt);
}

Reg LoopBuilder::Call(std::string symbol, absl::Span<const Reg> arguments,
                      std::optional<Type> result) {
  return Append({.opcode = Opcode::kCall,
                 .operands = {arguments.begin(), arguments.end()},
                 .symbol = std::move(symbol)},
                result);
}

Reg LoopBuilder::CallIndirect(Reg function, absl::Span<const Reg> arguments,
                              std::optional<Type> result) {
  std::vector<Reg> operands = {function};
  operands.insert(operands.end(), arguments.begin(), arguments.end());
  return Append(
      {.opcode = Opcode::kCallIndirect, .operands = std::move(operands)},
      result);
}

void LoopBuilder::Return(Reg value) {
  Instruction instruction = {.opcode = Opcode::kReturn};
  if (value) {
    KILN_CHECK(function_.results.empty() || function_.results[0] == value.type);
    function_.results = {value.type};
    instruction.operands = {value};
  }
  Append(std::move(instruction), std::nullopt);
}

Reg LoopBuilder::NewReg(Type type) {
  known_.emplace_back();
  return {function_.register_count++, type};
}

Reg LoopBuilder::Append(Instruction instruction, std::optional<Type> result) {
  for (const Reg& operand : instruction.operands) KILN_CHECK(operand.id >= 0);
  if (result) instruction.result = NewReg(*result);
  const Reg reg = instruction.result;
  // A known condition can put a Return before the end of a block, and then the
  // rest is dead.
  if (block_->empty() || block_->back().opcode != Opcode::kReturn) {
    block_->push_back(std::move(instruction));
  }
  return reg;
}

Block LoopBuilder::Nested(Body body) {
  Block block;
  Block* outer = std::exchange(block_, &block);
  body();
  block_ = outer;
  return block;
}

}  // namespace kiln::loops
