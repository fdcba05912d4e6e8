#include "compiler/wasm/vectors.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/support/check.h"

namespace kiln::wasm {
namespace {

Code OnFloats(Code code, int width) { return Plus(code, width == 8 ? 12 : 0); }

Code FloatComparison(Code scalar_code, int width) {
  return Plus(kFloatLanesEq, scalar_code - kFloatEq + (width == 8 ? 6 : 0));
}

bool IsNumber(const Node* part, int width) {
  const std::optional<uint64_t> bits = KnownLane(part, width);
  const DType type = width == 8 ? DType::kF64 : DType::kF32;
  return bits && !std::isnan(Scalar{type, *bits}.ToDouble());
}

// Of u32 lanes.
bool IsBelowSignBit(const Node* part) {
  if (part->code == Plus(OnLanes(kLanesShr, 4), 1)) {
    return Known(part->operands[1]) > 0;
  }
  return part->code == kVectorAnd &&
         KnownLane(part->operands[1], 4).value_or(UINT32_MAX) <= INT32_MAX;
}

}  // namespace

Value Vectors::ByLane(DType element, Values x,
                      absl::FunctionRef<Node*(Parts)> make) {
  Value result;
  for (int lane = 0; lane < x[0].lanes; ++lane) {
    Operands operands;
    for (const Value& value : x) {
      operands.push_back(lanes_.Extract(value, lane));
    }
    Node* scalar = make(operands);
    result = lane == 0 ? lanes_.Splat(element, scalar, x[0].lanes)
                       : lanes_.Insert(std::move(result), lane, scalar);
  }
  return result;
}

std::optional<Value> Vectors::ByPart(DType element, Values x,
                                     absl::FunctionRef<Node*(Parts)> make) {
  Value result = {element, x[0].lanes, x[0].width};
  for (size_t k = 0; k < x[0].parts.size(); ++k) {
    Operands operands;
    for (const Value& value : x) operands.push_back(value.parts[k]);
    if (result.parts.emplace_back(make(operands)) == nullptr) {
      return std::nullopt;
    }
  }
  return result;
}

Value Vectors::Apply(Op op, Values x) {
  const DType element = x.back().element;
  const DType result = IsComparison(op) ? DType::kBool : element;
  const int width = x.back().width;
  std::optional<Value> whole;
  if (x[0].lanes == 1) {
    // A scalar is its one lane.
  } else if (element == DType::kBool) {
    whole = ApplyBool(op, x);
  } else if (op == Op::kSelect) {
    whole = ByPart(result, {lanes_.Resize(x[0], width, true), x[1], x[2]},
                   [&](Parts p) { return Select(width, p[0], p[1], p[2]); });
  } else if (op == Op::kMul && width == 1) {
    whole = Cast(element,
                 Apply(op, {Cast(DType::kU16, x[0]), Cast(DType::kU16, x[1])}));
  } else if (op == Op::kMulAdd && !(relaxed_ && IsFloat(element))) {
    whole = Apply(Op::kAdd, {Apply(Op::kMul, x.first(2)), x[2]});
  } else {
    whole = ByPart(result, x, [&](Parts p) {
      return IsFloat(element) ? ApplyFloat(op, width, p)
                              : ApplyInteger(op, element, p);
    });
  }
  if (whole) return *whole;
  return ByLane(result, x,
                [&](Parts p) { return scalars_.Apply(op, element, p); });
}

Value Vectors::ApplyBool(Op op, Values x) {
  std::vector<Value> masks(x.begin(), x.end());
  if (std::ranges::count(x, x[0].width, &Value::width) < std::ssize(x)) {
    for (Value& mask : masks) {
      mask = lanes_.Resize(mask, UsualWidth(DType::kBool, mask.lanes), true);
    }
  }
  const auto by_lane = [&](Parts p) {
    return scalars_.Apply(op, DType::kBool, p);
  };
  const auto by_part = [&](Parts p) -> Node* {
    const auto negated = [&](Node* y) { return lanes_.Part(kVectorNot, {y}); };
    switch (op) {
      case Op::kSelect:
        return Select(1, p[0], p[1], p[2]);
      case Op::kNot:
        return negated(p[0]);
      case Op::kAnd:
      case Op::kMin:
      case Op::kMul:
        return lanes_.Part(kVectorAnd, {p[0], p[1]});
      case Op::kOr:
      case Op::kMax:
        return lanes_.Part(kVectorOr, {p[0], p[1]});
      case Op::kXor:
      case Op::kNe:
        return lanes_.Part(kVectorXor, {p[0], p[1]});
      case Op::kEq:
        return negated(lanes_.Part(kVectorXor, {p[0], p[1]}));
      default:
        return nullptr;
    }
  };
  const std::optional<Value> whole = ByPart(DType::kBool, masks, by_part);
  return whole ? *whole : ByLane(DType::kBool, x, by_lane);
}

Node* Vectors::Select(int width, Node* mask, Node* a, Node* b) {
  if (const auto known = KnownLane(mask, width)) return *known != 0 ? a : b;
  if (width >= 4 && mask->code == FloatComparison(kFloatLt, width)) {
    if (mask->operands == Operands{a, b}) {
      return lanes_.Part(OnFloats(kPseudoMin, width), {b, a});
    }
    if (mask->operands == Operands{b, a}) {
      return lanes_.Part(OnFloats(kPseudoMax, width), {b, a});
    }
  }
  if (KnownLane(b, 1) == 0U) return lanes_.Part(kVectorAnd, {mask, a});
  return lanes_.Part(relaxed_ ? Plus(kRelaxedSelect, Log2(width)) : kBitSelect,
                     {a, b, mask});
}

// The instructions that give NaN for either operand are slow on x86. The others
// keep the holder unless the challenger is more extreme.
Node* Vectors::Extreme(Op op, int width, Node* holder, Node* challenger) {
  if (IsNumber(holder, width)) std::swap(holder, challenger);
  Node* result =
      lanes_.Part(OnFloats(op == Op::kMin ? kPseudoMin : kPseudoMax, width),
                  {holder, challenger});
  if (IsNumber(challenger, width)) return result;
  // A lane of all ones is a NaN.
  return lanes_.Part(kVectorOr, {result, ApplyFloat(Op::kNe, width,
                                                    {challenger, challenger})});
}

Node* Vectors::ApplyFloat(Op op, int width, Parts x) {
  const auto plain = [&](Code code) {
    return lanes_.Part(code, {x.begin(), x.end()});
  };
  switch (op) {
    case Op::kNeg:
      return plain(OnFloats(kFloatLanesNeg, width));
    case Op::kAbs:
      return plain(OnFloats(kFloatLanesAbs, width));
    case Op::kSqrt:
      return plain(OnFloats(kFloatLanesSqrt, width));
    case Op::kFloor:
      return plain(width == 8 ? kF64Floor : kF32Floor);
    case Op::kCeil:
      return plain(width == 8 ? kF64Ceil : kF32Ceil);
    case Op::kRound:
      return plain(width == 8 ? kF64Nearest : kF32Nearest);
    case Op::kAdd:
      return plain(OnFloats(kFloatLanesAdd, width));
    case Op::kSub:
      return plain(OnFloats(kFloatLanesSub, width));
    case Op::kMul:
      return plain(OnFloats(kFloatLanesMul, width));
    case Op::kDiv:
      return plain(OnFloats(kFloatLanesDiv, width));
    case Op::kMulAdd:
      return plain(Plus(kRelaxedMultiplyAdd, width == 8 ? 2 : 0));
    case Op::kMin:
    case Op::kMax:
      return Extreme(op, width, x[0], x[1]);
    case Op::kEq:
      return plain(FloatComparison(kFloatEq, width));
    case Op::kNe:
      return plain(FloatComparison(kFloatNe, width));
    case Op::kLt:
      return plain(FloatComparison(kFloatLt, width));
    case Op::kLe:
      return plain(FloatComparison(kFloatLe, width));
    default:
      return nullptr;
  }
}

Node* Vectors::CompareIntegers(Op op, DType element, Node* a, Node* b) {
  const int width = ByteSize(element);
  const bool is_order = op == Op::kLt || op == Op::kLe;
  const bool is_unsigned = is_order && !IsSignedInteger(element);
  const int second = op == Op::kNe || op == Op::kLe ? 1 : 0;
  if (width < 8) {
    const int form = is_order ? kLtS - kEq + 4 * second + is_unsigned : second;
    return lanes_.Part(Plus(kLanesEq, 10 * Log2(width) + form), {a, b});
  }
  if (is_unsigned) {
    Node* sign = lanes_.Repeat(uint64_t{1} << 63, width);
    a = lanes_.Part(kVectorXor, {a, sign});
    b = lanes_.Part(kVectorXor, {b, sign});
  }
  return lanes_.Part(Plus(kI64Eq, is_order ? 2 + 2 * second : second), {a, b});
}

// An instruction shifts all lanes by one amount.
Node* Vectors::Shift(Op op, DType element, Node* x, Node* amount) {
  const int width = ByteSize(element);
  Node* count = nullptr;
  if (const auto known = KnownLane(amount, width)) {
    count = ints_.I32(static_cast<int64_t>(std::min<uint64_t>(*known, 64)));
  } else if (width <= 4 && amount->code == Plus(kSplat, Log2(width))) {
    count = amount->operands[0];
  } else if (width <= 4 && amount->code == Plus(kLoadSplat, Log2(width))) {
    count = lanes_.Extract({element, 2, width, {amount}}, 0);
  } else {
    return nullptr;
  }
  Node* fits = ints_.Compare(kLtU, count, ints_.I32(int64_t{8} * width));
  if (op == Op::kShr && IsSignedInteger(element)) {
    return lanes_.Part(
        OnLanes(kLanesShr, width),
        {x, ints_.Select(fits, count, ints_.I32(int64_t{8} * width - 1))});
  }
  const Code code = op == Op::kShl ? kLanesShl : Plus(kLanesShr, 1);
  return Select(width, lanes_.Splat(DType::kBool, fits, 2).parts[0],
                lanes_.Part(OnLanes(code, width), {x, count}),
                lanes_.Repeat(0, 1));
}

Node* Vectors::ApplyInteger(Op op, DType element, Parts x) {
  const int width = ByteSize(element);
  const bool is_signed = IsSignedInteger(element);
  const auto plain = [&](Code code) {
    return lanes_.Part(code, {x.begin(), x.end()});
  };
  if (IsComparison(op)) return CompareIntegers(op, element, x[0], x[1]);
  const bool is_second_zero = KnownLane(x.back(), 1) == 0U;
  switch (op) {
    case Op::kNeg:
      return plain(OnLanes(kLanesNeg, width));
    case Op::kAbs:
      return is_signed ? plain(OnLanes(kLanesAbs, width)) : x[0];
    case Op::kNot:
      return plain(kVectorNot);
    case Op::kAdd:
      if (KnownLane(x[0], 1) == 0U) return x[1];
      return is_second_zero ? x[0] : plain(OnLanes(kLanesAdd, width));
    case Op::kSub:
      return is_second_zero ? x[0] : plain(OnLanes(kLanesSub, width));
    case Op::kMul:
      for (const int k : {0, 1}) {
        const uint64_t factor = KnownLane(x[k], width).value_or(0);
        if (!std::has_single_bit(factor)) continue;
        return Shift(Op::kShl, element, x[1 - k],
                     lanes_.Repeat(std::countr_zero(factor), width));
      }
      return plain(OnLanes(kLanesMul, width));
    case Op::kMin:
    case Op::kMax:
      if (width == 8) {
        const int first = op == Op::kMin ? 0 : 1;
        return Select(width, CompareIntegers(Op::kLt, element, x[0], x[1]),
                      x[first], x[1 - first]);
      }
      return plain(Plus(OnLanes(op == Op::kMin ? kLanesMin : kLanesMax, width),
                        is_signed ? 0 : 1));
    case Op::kAnd:
      return plain(kVectorAnd);
    case Op::kOr:
      return plain(kVectorOr);
    case Op::kXor:
      return plain(kVectorXor);
    case Op::kShl:
    case Op::kShr:
      return Shift(op, element, x[0], x[1]);
    default:
      return nullptr;
  }
}

Value Vectors::DivPositive(const Value& a, const Value& b) {
  const auto shift = [&](Parts p) -> Node* {
    const uint64_t divisor = KnownLane(p[1], a.width).value_or(0);
    if (!std::has_single_bit(divisor)) return nullptr;
    return Shift(Op::kShr, IntegerType(8 * a.width, false), p[0],
                 lanes_.Repeat(std::countr_zero(divisor), a.width));
  };
  if (a.lanes > 1) {
    if (const auto shifted = ByPart(a.element, {a, b}, shift)) return *shifted;
  }
  return ByLane(a.element, {a, b},
                [&](Parts p) { return scalars_.DivPositive(p[0], p[1]); });
}

Value Vectors::ConvertPairs(Code code, DType to, const Value& x) {
  Value result = {to, x.lanes, ByteSize(to)};
  const auto pair = [&](int first) {
    const Value words = {DType::kI64, (x.bytes() + 7) / 8 + 1, 8, x.parts};
    Node* source =
        x.width == 8
            ? x.parts[first / 2]
            : lanes_.Shuffle(words, words, {first / 2, first / 2 | 1}).parts[0];
    return lanes_.Part(code, {source});
  };
  for (int first = 0; first < x.lanes; first += kPartBytes / result.width) {
    Node* part = pair(first);
    if (result.width == 4 && first + 2 < x.lanes) {
      part = lanes_
                 .Shuffle({DType::kI64, 2, 8, {part}},
                          {DType::kI64, 2, 8, {pair(first + 2)}}, {0, 2})
                 .parts[0];
    }
    result.parts.push_back(part);
  }
  return result;
}

Value Vectors::Cast(DType to, const Value& x) {
  const DType from = x.element;
  if (to == from) return x;
  const auto constant = [&](DType type, int64_t value) {
    return lanes_.Constant(
        type, x.lanes, [&](int) { return Scalar::FromInt(type, value).bits; });
  };
  const auto by_part = [&](Code code) {
    Value result = x;
    result.element = to;
    for (Node*& part : result.parts) part = lanes_.Part(code, {part});
    return result;
  };
  const DType integer = IsFloat(from) ? to : from;
  const bool mixes = IsFloat(from) != IsFloat(to);
  if (x.lanes == 1 || (mixes && ByteSize(integer) == 8)) {
    return ByLane(to, {x},
                  [&](Parts p) { return scalars_.Cast(to, from, p[0]); });
  }
  KILN_CHECK(to != DType::kF16 && from != DType::kF16);
  if (to == DType::kBool) return Apply(Op::kNe, {x, constant(from, 0)});
  if (from == DType::kBool) {
    return Apply(Op::kSelect, {x, constant(to, 1), constant(to, 0)});
  }
  if (!mixes && IsFloat(to)) {
    return ConvertPairs(x.width == 8 ? kDemoteLanes : kPromoteLanes, to, x);
  }
  if (!mixes) {
    Value result = lanes_.Resize(x, ByteSize(to), IsSignedInteger(from));
    result.element = to;
    return result;
  }
  if (ByteSize(integer) < 4) return Cast(to, Cast(DType::kI32, x));
  // x86 has no conversion from unsigned lanes.
  const bool is_unsigned =
      integer == DType::kU32 &&
      (IsFloat(from) || !std::ranges::all_of(x.parts, IsBelowSignBit));
  if (x.width == ByteSize(to)) {
    return by_part(
        Plus(IsFloat(from) ? kF32LanesToI32 : kI32LanesToF32, is_unsigned));
  }
  return ConvertPairs(
      Plus(IsFloat(from) ? kF64LanesToI32 : kI32LanesToF64, is_unsigned), to,
      x);
}

// In the same order as native code.
Value Vectors::ReduceLanes(Op op, Value x) {
  const int lanes = x.lanes;
  int live = static_cast<int>(std::bit_floor<unsigned>(lanes));
  if (live < lanes) {
    return Apply(op, {ReduceLanes(op, lanes_.Slice(x, 0, live)),
                      ReduceLanes(op, lanes_.Slice(x, live, lanes - live))});
  }
  while (live > 1) {
    if (x.element == DType::kBool && x.bytes() == kPartBytes &&
        (op == Op::kMax || op == Op::kMin)) {
      return ScalarValue(x.element,
                         nodes_.Pure(op == Op::kMax ? kAnyTrue : kAllTrue,
                                     ValueType::kI32, x.parts));
    }
    live /= 2;
    if (x.bytes() > kPartBytes) {
      x = Apply(op, {lanes_.Slice(x, 0, live), lanes_.Slice(x, live, live)});
    } else {
      std::vector<int64_t> partners(x.lanes);
      for (int i = 0; i < x.lanes; ++i) partners[i] = i ^ live;
      x = Apply(op, {x, lanes_.Shuffle(x, x, partners)});
    }
  }
  return lanes_.Slice(x, 0, 1);
}

}  // namespace kiln::wasm
