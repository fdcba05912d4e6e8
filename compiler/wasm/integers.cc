#include "compiler/wasm/integers.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "compiler/support/check.h"
#include "compiler/wasm/wasm.h"

namespace kiln::wasm {
namespace {

int Depth(const Node* x) { return x->scope->loop_depth; }

bool IsOffset(const Node* x) {
  return Known(x) > -kLowestAddress && Known(x) < kLowestAddress;
}

bool AddsConstant(const Node* x) {
  return x->code == kAdd && Known(x->operands[1]);
}

bool AddsOffset(const Node* x) {
  return x->code == kAdd && IsOffset(x->operands[1]);
}

// Whether its second term changes less often than its first.
bool IsUnevenSum(const Node* x) {
  return x->code == kAdd && Depth(x->operands[1]) < Depth(x->operands[0]);
}

// What changes most often comes first, and a constant last.
void Order(Node*& a, Node*& b) {
  const auto key = [](const Node* x) {
    return std::pair(x->code == kConst ? -1 : Depth(x), x->id);
  };
  if (key(a) < key(b)) std::swap(a, b);
}

bool IsComparison(Code code) { return code >= kEq && code <= kGeU; }

Code Inverse(Code code) {
  constexpr Code kInverses[] = {kNe,  kEq,  kGeS, kGeU, kLeS,
                                kLeU, kGtS, kGtU, kLtS, kLtU};
  return kInverses[code - kEq];
}

uint64_t Evaluate(Code code, const Node* left, const Node* right) {
  const int bits = IsWide(left->type) ? 64 : 32;
  const auto a = static_cast<int64_t>(left->immediates[0]);
  const auto b = static_cast<int64_t>(right->immediates[0]);
  const uint64_t x = left->immediates[0] & (~uint64_t{0} >> (64 - bits));
  const uint64_t y = right->immediates[0] & (~uint64_t{0} >> (64 - bits));
  switch (code) {
    case kEq:
      return x == y;
    case kNe:
      return x != y;
    case kLtS:
      return a < b;
    case kLtU:
      return x < y;
    case kLeS:
      return a <= b;
    case kLeU:
      return x <= y;
    case kAdd:
      return x + y;
    case kMul:
      return x * y;
    case kDivS:
      return a / b;
    case kDivU:
      return x / y;
    case kRemS:
      return a % b;
    case kRemU:
      return x % y;
    case kAnd:
      return x & y;
    case kOr:
      return x | y;
    case kXor:
      return x ^ y;
    case kShl:
      return x << (y % bits);
    case kShrS:
      return a >> (y % bits);
    case kShrU:
      return x >> (y % bits);
    default:
      KILN_BUG("not an operation on two integers");
  }
}

}  // namespace

std::optional<int64_t> Known(const Node* x) {
  if (x->code != kConst) return std::nullopt;
  return static_cast<int64_t>(x->immediates[0]);
}

Node* Integers::Constant(ValueType type, uint64_t bits) {
  if (!IsWide(type)) bits = static_cast<int32_t>(bits);
  return nodes_.Pure(kConst, type, {}, {bits});
}

Node* Integers::Plain(Code code, Node* a, Node* b) {
  const ValueType type = IsComparison(code) ? ValueType::kI32 : a->type;
  return Known(a) && Known(b) ? Constant(type, Evaluate(code, a, b))
                              : nodes_.Pure(code, type, {a, b});
}

Node* Integers::Add(Node* a, Node* b) {
  Order(a, b);
  if (Known(b) == 0) return a;
  const auto regroup = [&](const Node* sum, Node* other) {
    return Add(sum->operands[0], Add(sum->operands[1], other));
  };
  const auto constant_last = [&](const Node* sum, Node* other) {
    return Add(Add(sum->operands[0], other), sum->operands[1]);
  };
  if (Known(b)) {
    const bool joins = AddsConstant(a) || (!IsOffset(b) && IsUnevenSum(a));
    return joins ? regroup(a, b) : Plain(kAdd, a, b);
  }
  for (const auto& [x, y] : {std::pair(a, b), {b, a}}) {
    if (AddsOffset(x) || (AddsConstant(x) && Depth(x) == Depth(y))) {
      return constant_last(x, y);
    }
    if (x->code == kSub && x->operands[1] == y) return x->operands[0];
  }
  if (IsUnevenSum(a) && Depth(b) < Depth(a)) return regroup(a, b);
  return Plain(kAdd, a, b);
}

Node* Integers::Sub(Node* a, Node* b) {
  if (a == b) return Like(a, 0);
  if (Known(b)) return Add(a, Constant(b->type, -b->immediates[0]));
  if (AddsConstant(a)) return Add(Sub(a->operands[0], b), a->operands[1]);
  if (AddsConstant(b)) return Sub(Sub(a, b->operands[0]), b->operands[1]);
  if (a->code == kAdd && a->operands[0] == b) return a->operands[1];
  if (a->code == kAdd && a->operands[1] == b) return a->operands[0];
  return Plain(kSub, a, b);
}

Node* Integers::Mul(Node* a, Node* b) {
  Order(a, b);
  if (Known(b) == 0) return b;
  if (Known(b) == 1) return a;
  if (a->code == kMul &&
      (Known(b) ? Known(a->operands[1]).has_value()
                : std::max(Depth(a->operands[1]), Depth(b)) < Depth(a))) {
    return Mul(a->operands[0], Mul(a->operands[1], b));
  }
  if (Known(b) && (AddsConstant(a) || IsUnevenSum(a))) {
    return Add(Mul(a->operands[0], b), Mul(a->operands[1], b));
  }
  return Plain(kMul, a, b);
}

Node* Integers::Binary(Code code, Node* a, Node* b) {
  const bool is_logic = code == kAnd || code == kOr || code == kXor;
  if (is_logic) Order(a, b);
  if (a == b && (code == kAnd || code == kOr)) return a;
  if (code == kAnd) {
    // 0 <= x < n is one comparison of unsigned numbers.
    for (const auto& [low, high] : {std::pair(a, b), {b, a}}) {
      if (low->code == kLeS && Known(low->operands[0]) == 0 &&
          high->code == kLtS && high->operands[0] == low->operands[1] &&
          Known(high->operands[1]) >= 0) {
        return Plain(kLtU, high->operands[0], high->operands[1]);
      }
    }
    const bool is_bit = IsComparison(a->code) || a->code == kEqz;
    if (Known(b) == 0) return b;
    if (Known(b) == -1 || (Known(b) == 1 && is_bit)) return a;
  } else if (Known(b) == (code == kDivS || code == kDivU ? 1 : 0)) {
    return a;
  }
  return Plain(code, a, b);
}

Node* Integers::Compare(Code code, Node* a, Node* b) {
  if (code == kEq || code == kNe) Order(a, b);
  if (code == kEq && Known(b) == 0) return IsZero(a);
  return Plain(code, a, b);
}

Node* Integers::IsZero(Node* x) {
  if (Known(x)) return I32(Known(x) == 0);
  if (x->code == kEqz) {
    return Plain(kNe, x->operands[0], Like(x->operands[0], 0));
  }
  if (!IsComparison(x->code)) return nodes_.Pure(kEqz, ValueType::kI32, {x});
  return nodes_.Pure(Inverse(x->code), ValueType::kI32, x->operands);
}

Node* Integers::Select(Node* condition, Node* a, Node* b) {
  if (const auto holds = nodes_.Decided(condition)) return *holds ? a : b;
  if (a == b) return a;
  return nodes_.Pure(kSelect, a->type, {a, b, condition});
}

Node* Integers::Wrap(Node* x) {
  const auto is_extended = [](const Node* y) {
    return y->code == kExtend || y->code == Plus(kExtend, 1);
  };
  if (Known(x)) return Constant(ValueType::kI32, x->immediates[0]);
  if (is_extended(x)) return x->operands[0];
  // Following only one operand keeps this linear.
  const auto is_short = [&](const Node* y) {
    return Known(y) || is_extended(y);
  };
  if ((x->code == kAdd || x->code == kMul) &&
      std::ranges::any_of(x->operands, is_short)) {
    Node* a = Wrap(x->operands[0]);
    Node* b = Wrap(x->operands[1]);
    return x->code == kAdd ? Add(a, b) : Mul(a, b);
  }
  return nodes_.Pure(kWrap, ValueType::kI32, {x});
}

Node* Integers::Extend(Node* x, bool is_signed) {
  if (Known(x)) {
    const uint64_t bits = x->immediates[0];
    return Constant(ValueType::kI64, is_signed ? bits : bits & UINT32_MAX);
  }
  return nodes_.Pure(Plus(kExtend, is_signed ? 0 : 1), ValueType::kI64, {x});
}

Address Integers::Fold(Address address) {
  // An offset cannot be negative. Neighbours share a base that is lower still.
  constexpr int64_t kGrain = 8192;
  if (!AddsOffset(address.base)) return address;
  Node* base = address.base->operands[0];
  int64_t offset = Known(address.base->operands[1]).value_or(0);
  if (offset < 0) {
    Node* lower = I32(offset & -kGrain);
    base = IsUnevenSum(base) ? Plain(kAdd, base->operands[0],
                                     Plain(kAdd, base->operands[1], lower))
                             : Plain(kAdd, base, lower);
    offset &= kGrain - 1;
  }
  return {base, address.offset + static_cast<uint32_t>(offset)};
}

}  // namespace kiln::wasm
