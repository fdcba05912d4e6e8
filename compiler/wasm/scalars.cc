#include "compiler/wasm/scalars.h"

#include <cmath>
#include <cstdint>
#include <utility>

#include "compiler/support/check.h"

namespace kiln::wasm {
namespace {

bool IsNumber(const Node* x) {
  const DType type = IsWide(x->type) ? DType::kF64 : DType::kF32;
  const uint64_t bits = x->immediates[0] & (IsWide(x->type) ? ~0ULL : ~0U);
  return x->code == kConst && !std::isnan(Scalar{type, bits}.ToDouble());
}

}  // namespace

ValueType TypeOf(DType element) {
  if (element == DType::kF32) return ValueType::kF32;
  if (element == DType::kF64) return ValueType::kF64;
  return ByteSize(element) == 8 ? ValueType::kI64 : ValueType::kI32;
}

Node* Scalars::Constant(DType element, uint64_t bits) {
  return Narrow(element, ints_.Constant(TypeOf(element), bits));
}

Node* Scalars::Narrow(DType element, Node* x) {
  const int bits = element == DType::kBool ? 1 : 8 * ByteSize(element);
  if (bits >= 32) return x;
  if (!IsSignedInteger(element)) {
    return ints_.Binary(kAnd, x, ints_.I32((1 << bits) - 1));
  }
  if (const auto known = Known(x)) {
    return ints_.I32(Scalar::FromInt(element, *known).ToInt());
  }
  return nodes_.Pure(bits == 8 ? kExtend8 : kExtend16, x->type, {x});
}

Node* Scalars::Apply(Op op, DType element, Values x) {
  if (op == Op::kSelect) return ints_.Select(x[0], x[1], x[2]);
  return IsFloat(element) ? ApplyFloat(op, x) : ApplyInteger(op, element, x);
}

Node* Scalars::ApplyFloat(Op op, Values x) {
  const ValueType type = x[0]->type;
  const auto plain = [&](Code code) {
    return nodes_.Pure(code, IsComparison(op) ? ValueType::kI32 : type,
                       {x.begin(), x.end()});
  };
  switch (op) {
    case Op::kNeg:
      return plain(kFloatNeg);
    case Op::kAbs:
      return plain(kFloatAbs);
    case Op::kSqrt:
      return plain(kFloatSqrt);
    case Op::kFloor:
      return plain(kFloatFloor);
    case Op::kCeil:
      return plain(kFloatCeil);
    case Op::kRound:
      return plain(kFloatNearest);
    case Op::kAdd:
      return plain(kFloatAdd);
    case Op::kSub:
      return plain(kFloatSub);
    case Op::kMul:
      return plain(kFloatMul);
    case Op::kDiv:
      return plain(kFloatDiv);
    case Op::kEq:
      return plain(kFloatEq);
    case Op::kNe:
      return plain(kFloatNe);
    case Op::kLt:
      return plain(kFloatLt);
    case Op::kLe:
      return plain(kFloatLe);
    case Op::kMulAdd:
      return ApplyFloat(Op::kAdd, {ApplyFloat(Op::kMul, x.first(2)), x[2]});
    case Op::kRem:
      return nodes_.Effect(
          kCall, type, {x[0], x[1]},
          {nodes_.Symbol(IsWide(type) ? "kiln_remainder_f64"
                                      : "kiln_remainder_f32")});
    case Op::kMin:
    case Op::kMax: {
      // As Vectors::Extreme, so that the two agree on the sign of a zero.
      Node* holder = x[0];
      Node* challenger = x[1];
      if (IsNumber(holder)) std::swap(holder, challenger);
      Node* wins = op == Op::kMin ? ApplyFloat(Op::kLt, {challenger, holder})
                                  : ApplyFloat(Op::kLt, {holder, challenger});
      if (!IsNumber(challenger)) {
        wins = ints_.Binary(kOr, wins,
                            ApplyFloat(Op::kNe, {challenger, challenger}));
      }
      return ints_.Select(wins, challenger, holder);
    }
    default:
      KILN_BUG(Name(op));
  }
}

Node* Scalars::ApplyInteger(Op op, DType element, Values x) {
  const bool is_signed = IsSignedInteger(element);
  const bool is_bool = element == DType::kBool;
  const Code less = is_signed ? kLtS : kLtU;
  Node* zero = ints_.Like(x[0], 0);
  switch (op) {
    case Op::kNeg:
      return Narrow(element, ints_.Sub(zero, x[0]));
    case Op::kAbs:
      return is_signed ? ints_.Select(ints_.Compare(kLtS, x[0], zero),
                                      ApplyInteger(Op::kNeg, element, x), x[0])
                       : x[0];
    case Op::kNot:
      if (is_bool) return ints_.IsZero(x[0]);
      return Narrow(element, ints_.Binary(kXor, x[0], ints_.Like(x[0], -1)));
    case Op::kFloor:
    case Op::kCeil:
    case Op::kRound:
      return x[0];
    case Op::kAdd:
      return Narrow(element, ints_.Add(x[0], x[1]));
    case Op::kSub:
      return Narrow(element, ints_.Sub(x[0], x[1]));
    case Op::kMul:
      return Narrow(element, ints_.Mul(x[0], x[1]));
    case Op::kMulAdd:
      return Narrow(element, ints_.Add(ints_.Mul(x[0], x[1]), x[2]));
    case Op::kDiv:
    case Op::kRem:
      return Narrow(element, Divide(op, is_signed, x[0], x[1]));
    case Op::kMin:
      if (is_bool) return ints_.Binary(kAnd, x[0], x[1]);
      return ints_.Select(ints_.Compare(less, x[0], x[1]), x[0], x[1]);
    case Op::kMax:
      if (is_bool) return ints_.Binary(kOr, x[0], x[1]);
      return ints_.Select(ints_.Compare(less, x[0], x[1]), x[1], x[0]);
    case Op::kAnd:
      if (is_bool && Known(x[0]) == 1) return x[1];
      if (is_bool && Known(x[1]) == 1) return x[0];
      return ints_.Binary(kAnd, x[0], x[1]);
    case Op::kOr:
      return ints_.Binary(kOr, x[0], x[1]);
    case Op::kXor:
      return ints_.Binary(kXor, x[0], x[1]);
    case Op::kShl:
    case Op::kShr:
      return Shift(op, element, x[0], x[1]);
    case Op::kEq:
      return ints_.Compare(kEq, x[0], x[1]);
    case Op::kNe:
      return ints_.Compare(kNe, x[0], x[1]);
    case Op::kLt:
      return ints_.Compare(less, x[0], x[1]);
    case Op::kLe:
      return ints_.Compare(is_signed ? kLeS : kLeU, x[0], x[1]);
    default:
      KILN_BUG(Name(op));
  }
}

// The divisors that would trap, 0 and -1, become 1. For both, the quotient is
// then the product.
Node* Scalars::Divide(Op op, bool is_signed, Node* a, Node* b) {
  Node* one = ints_.Like(b, 1);
  Node* traps =
      is_signed ? ints_.Compare(kLeU, ints_.Add(b, one), one) : ints_.IsZero(b);
  Node* result =
      ints_.Binary(Plus(op == Op::kRem ? kRemS : kDivS, is_signed ? 0 : 1), a,
                   ints_.Select(traps, one, b));
  return op == Op::kRem ? result : ints_.Select(traps, ints_.Mul(a, b), result);
}

// The promise may not hold where the division is hoisted to.
Node* Scalars::DivPositive(Node* a, Node* b) {
  Node* is_zero = ints_.IsZero(b);
  if (IsWide(b->type)) is_zero = ints_.Extend(is_zero, false);
  return ints_.Binary(kDivU, a, ints_.Binary(kOr, b, is_zero));
}

Node* Scalars::Shift(Op op, DType element, Node* x, Node* amount) {
  const int bits = 8 * ByteSize(element);
  Node* fits = ints_.Compare(kLtU, amount, ints_.Like(x, bits));
  if (op == Op::kShr && IsSignedInteger(element)) {
    return ints_.Binary(kShrS, x,
                        ints_.Select(fits, amount, ints_.Like(x, bits - 1)));
  }
  return ints_.Select(fits,
                      op == Op::kShl
                          ? Narrow(element, ints_.Binary(kShl, x, amount))
                          : ints_.Binary(kShrU, x, amount),
                      ints_.Like(x, 0));
}

Node* Scalars::Cast(DType to, DType from, Node* x) {
  KILN_CHECK(to != DType::kF16 && from != DType::kF16);
  if (to == from) return x;
  if (to == DType::kBool) return Apply(Op::kNe, from, {x, Constant(from, 0)});
  const ValueType type = TypeOf(to);
  const int from_wide = IsWide(x->type) ? 2 : 0;
  if (IsFloat(from) && IsFloat(to)) {
    return nodes_.Pure(IsWide(type) ? kPromote : kDemote, type, {x});
  }
  if (IsFloat(from)) {
    const bool is_unsigned = ByteSize(to) >= 4 && !IsSignedInteger(to);
    return Narrow(to, nodes_.Pure(Plus(kTruncate, (IsWide(type) ? 4 : 0) +
                                                      from_wide + is_unsigned),
                                  type, {x}));
  }
  if (IsFloat(to)) {
    const bool is_unsigned = ByteSize(from) >= 4 && !IsSignedInteger(from);
    return nodes_.Pure(
        Plus(IsWide(type) ? kToF64 : kToF32, from_wide + is_unsigned), type,
        {x});
  }
  if (IsWide(type)) {
    return IsWide(x->type) ? x : ints_.Extend(x, IsSignedInteger(from));
  }
  if (from == DType::kBool) return x;
  return Narrow(to, IsWide(x->type) ? ints_.Wrap(x) : x);
}

Node* Scalars::Bitcast(DType to, DType from, Node* x) {
  if (to == DType::kBool) return Cast(to, from, x);
  const ValueType type = TypeOf(to);
  if (type == x->type) return Narrow(to, x);
  if (Known(x)) return ints_.Constant(type, x->immediates[0]);
  if (x->code == Plus(kReinterpret, Rank(x->type))) return x->operands[0];
  return nodes_.Pure(Plus(kReinterpret, Rank(type)), type, {x});
}

Node* Scalars::Load(DType element, Address address) {
  const ValueType type = TypeOf(element);
  const int bytes = ByteSize(element);
  const Code code = bytes >= 4 ? Plus(kLoad, Rank(type))
                               : Plus(bytes == 1 ? kLoad8 : kLoad16,
                                      IsSignedInteger(element) ? 0 : 1);
  Node* x = nodes_.Load(code, type, address);
  return element == DType::kBool ? Cast(element, DType::kU8, x) : x;
}

void Scalars::Store(DType element, Address address, Node* x) {
  const int bytes = ByteSize(element);
  nodes_.Effect(bytes >= 4   ? Plus(kStore, Rank(x->type))
                : bytes == 1 ? kStore8
                             : kStore16,
                ValueType::kNone, {address.base, x}, {address.offset});
}

}  // namespace kiln::wasm
