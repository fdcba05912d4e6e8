// The functions that build Exprs, with their simplifications.

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "compiler/graph/expr.h"
#include "compiler/graph/expr_internal.h"
#include "compiler/graph/lanes.h"
#include "compiler/support/check.h"

namespace kiln {
namespace {

using expr_internal::Make;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Whether `type` holds every integer in [lower, upper].
bool HoldsRange(DType type, int64_t lower, int64_t upper) {
  if (IsFloat(type)) {
    const int64_t reach = int64_t{2} << Info(type).mantissa_bits;
    return Info(type).mantissa_bits > 0 && lower >= -reach && upper <= reach;
  }
  return lower >= Scalar::Lowest(type).ToInt() &&
         (type == DType::kU64 || upper <= Scalar::Highest(type).ToInt());
}

// Whether casting `x` to `type` keeps its value.
bool Fits(const Expr& x, DType type) {
  const DType from = x.dtype();
  if (from == type) return true;
  if (std::optional<Dim> dim = x.AsDim()) {
    return HoldsRange(type, dim->lower(), dim->upper());
  }
  if (IsFloat(from)) {
    return type == DType::kF64 || (type == DType::kF32 && from != DType::kF64);
  }
  return from != DType::kU64 && HoldsRange(type, Scalar::Lowest(from).ToInt(),
                                           Scalar::Highest(from).ToInt());
}

// The Dim with the same value as an integer expression, if there is one.
std::optional<Dim> ExactDim(const Expr& x) {
  if (!IsSignedInteger(x.dtype())) return std::nullopt;
  if (x.op() == Op::kConstant) return x.AsConstant().value_or(Scalar()).ToInt();
  if (x.op() == Op::kCast && Fits(x.operand(0), x.dtype())) {
    return x.operand(0).AsDim();
  }
  return x.AsDim();
}

// A condition on sizes as 0 or 1.
std::optional<Dim> Truth(const Expr& condition, int depth = 4) {
  if (condition.has_axes() || condition.has_loads() || depth == 0) {
    return std::nullopt;
  }
  const Op op = condition.op();
  const bool logical = op == Op::kNot || op == Op::kAnd || op == Op::kOr;
  if (!logical && !IsComparison(op)) return std::nullopt;
  std::vector<Dim> x;
  for (const Expr& operand : condition.operands()) {
    const std::optional<Dim> dim =
        logical ? Truth(operand, depth - 1) : operand.AsDim();
    if (!dim) return std::nullopt;
    x.push_back(*dim);
  }
  switch (op) {
    case Op::kNot:
      return 1 - x[0];
    case Op::kAnd:
      return Min(x[0], x[1]);
    case Op::kOr:
      return Max(x[0], x[1]);
    case Op::kEq:
      return IsEqual(x[0], x[1]);
    case Op::kNe:
      return 1 - IsEqual(x[0], x[1]);
    case Op::kLt:
      return IsLess(x[0], x[1]);
    default:
      return 1 - IsLess(x[1], x[0]);
  }
}

Expr CompareDims(Op op, Dim a, Dim b) {
  if (op == Op::kEq || op == Op::kNe) {
    if (a == b) return Expr::Bool(op == Op::kEq);
    if (ProvablyLess(a, b) || ProvablyLess(b, a)) {
      return Expr::Bool(op == Op::kNe);
    }
  } else if (op == Op::kLt ? ProvablyLess(a, b) : ProvablyLessEqual(a, b)) {
    return Expr::Bool(true);
  } else if (op == Op::kLt ? ProvablyLessEqual(b, a) : ProvablyLess(b, a)) {
    return Expr::Bool(false);
  }
  return Make(op, DType::kBool, {a, b});
}

std::optional<Dim> TruncatedQuotient(Dim a, Dim b) {
  if (b == 0) return 0;
  if (!ProvablyLessEqual(0, b)) return std::nullopt;
  if (ProvablyLessEqual(0, a)) return FloorDiv(a, b);
  if (ProvablyLessEqual(a, 0)) return CeilDiv(a, b);
  if (a.has_axes() || b.lower() < 1) return std::nullopt;
  return FloorDiv(Max(a, 0), b) + CeilDiv(Min(a, 0), b);
}

std::optional<Dim> ApplyToDims(Op op, absl::Span<const Dim> x) {
  switch (op) {
    case Op::kNeg:
      return -x[0];
    case Op::kAbs:
      return Max(x[0], -x[0]);
    case Op::kAdd:
      return x[0] + x[1];
    case Op::kSub:
      return x[0] - x[1];
    case Op::kMul:
      return x[0] * x[1];
    case Op::kMulAdd:
      return (x[0] * x[1]) + x[2];
    case Op::kMin:
      return Min(x[0], x[1]);
    case Op::kMax:
      return Max(x[0], x[1]);
    case Op::kDiv:
      return TruncatedQuotient(x[0], x[1]);
    case Op::kRem: {
      if (x[1] == 0) return 0;
      const std::optional<Dim> quotient = TruncatedQuotient(x[0], x[1]);
      if (!quotient) return std::nullopt;
      return x[0] - (*quotient * x[1]);
    }
    default:
      return std::nullopt;
  }
}

// These three give null where they do not apply.
Expr FoldConstants(Op op, absl::Span<const Expr> operands, DType result_type) {
  std::array<Lane, 3> in{};
  for (size_t i = 0; i < operands.size(); ++i) {
    const std::optional<Scalar> constant = operands[i].AsConstant();
    if (!constant) return {};
    in[i] = constant->bits;
  }
  Scalar result{result_type, 0};
  ApplyToLanes(op, operands[0].dtype(),
               {1, &result.bits, in.data(), &in[1], &in[2]});
  return Expr(result);
}

Expr FoldDims(Op op, absl::Span<const Expr> operands) {
  std::vector<Dim> dims;
  for (const Expr& operand : operands) {
    const std::optional<Dim> dim = ExactDim(operand);
    if (!dim) return {};
    dims.push_back(*dim);
  }
  if (IsComparison(op)) return CompareDims(op, dims[0], dims[1]);
  const std::optional<Dim> result = ApplyToDims(op, dims);
  return result ? Cast(operands[0].dtype(), *result) : Expr();
}

// Whether `a op x` is `a` for every `a`.
bool IsRightIdentity(Op op, const Expr& x) {
  if (!x.AsConstant()) return false;
  const DType type = x.dtype();
  switch (op) {
    case Op::kAdd:
      return x == Expr::Float(type, -0.0);
    case Op::kSub:
    case Op::kOr:
    case Op::kXor:
    case Op::kShl:
    case Op::kShr:
      return x == Expr::Int(type, 0);
    case Op::kMul:
    case Op::kDiv:
    case Op::kPow:
      return x == Expr::Int(type, 1);
    case Op::kAnd:
      return x == Expr::Int(type, -1);
    case Op::kMin:
      return x == Identity(Combiner::kMin, type);
    case Op::kMax:
      return x == Identity(Combiner::kMax, type);
    default:
      return false;
  }
}

// Whether `a op x` is `x` for every `a`.
bool Absorbs(Op op, const Expr& x) {
  if (IsFloat(x.dtype()) || !x.AsConstant()) return false;
  if (op == Op::kOr) return x == Expr::Int(x.dtype(), -1);
  return (op == Op::kMul || op == Op::kAnd) && x == Expr::Int(x.dtype(), 0);
}

Expr SimplifyBinary(Op op, const Expr& a, const Expr& b) {
  const bool idempotent =
      op == Op::kMin || op == Op::kMax || op == Op::kAnd || op == Op::kOr;
  const bool commutes =
      idempotent || op == Op::kAdd || op == Op::kMul || op == Op::kXor;
  if (IsRightIdentity(op, b) || Absorbs(op, a)) return a;
  if ((commutes && IsRightIdentity(op, a)) || Absorbs(op, b)) return b;
  if (a != b) return {};
  if (idempotent) return a;
  if (IsFloat(a.dtype())) return {};
  if (IsComparison(op)) return Expr::Bool(op == Op::kEq || op == Op::kLe);
  return op == Op::kSub || op == Op::kXor ? Expr::Int(a.dtype(), 0) : Expr();
}

Op OnBooleans(Op op) {
  if (op == Op::kMax || op == Op::kAdd) return Op::kOr;
  return op == Op::kMin || op == Op::kMul ? Op::kAnd : op;
}

[[noreturn]] void WrongTypes(Op op, absl::Span<const Expr> operands) {
  std::string message = absl::StrCat("cannot apply ", Name(op), " to");
  for (const Expr& operand : operands) {
    absl::StrAppend(&message, " ", Info(operand.dtype()).name);
  }
  KILN_BUG(message);
}

Expr ChooseBetweenDims(const Expr& condition, Dim a, Dim b) {
  if (condition.op() == Op::kLt || condition.op() == Op::kLe) {
    const std::optional<Dim> left = condition.operand(0).AsDim();
    const std::optional<Dim> right = condition.operand(1).AsDim();
    if (left == a && right == b) return Min(a, b);
    if (left == b && right == a) return Max(a, b);
  }
  if (a.has_axes() || b.has_axes()) return {};
  const std::optional<Dim> truth = Truth(condition);
  return truth ? Choose(*truth, a, b) : Expr();
}

Expr Conditional(Op op, const Expr& condition, Expr if_true, Expr if_false) {
  if (if_true.dtype() != if_false.dtype()) {
    if_true = Widen(if_true);
    if_false = Widen(if_false);
  }
  if (condition.dtype() != DType::kBool ||
      if_true.dtype() != if_false.dtype()) {
    WrongTypes(op, {condition, if_true, if_false});
  }
  if (std::optional<Scalar> known = condition.AsConstant()) {
    return known->bits != 0 ? if_true : if_false;
  }
  if (if_true == if_false) return if_true;
  if (if_true.dtype() == DType::kBool && if_true.AsConstant() &&
      if_false.AsConstant()) {
    return if_true == Expr::Bool(true) ? condition : Not(condition);
  }
  const std::optional<Dim> a = if_true.AsDim();
  const std::optional<Dim> b = if_false.AsDim();
  if (a && b) {
    if (Expr dim = ChooseBetweenDims(condition, *a, *b)) return dim;
  }
  if (!if_true.has_loads() && !if_false.has_loads()) op = Op::kSelect;
  return Make(op, if_true.dtype(), {condition, if_true, if_false});
}

bool IsUniform(const Tensor& tensor) {
  const int64_t size = tensor.size();
  const int bytes = ByteSize(tensor.dtype());
  return size > 0 && tensor.Get(0) == tensor.Get(size / 2) &&
         tensor.Get(0) == tensor.Get(size - 1) &&
         std::memcmp(tensor.data(), tensor.data() + bytes,
                     (size - 1) * bytes) == 0;
}

// The element that a load reads, or null if only the run can tell.
Expr KnownElement(const Value& source, absl::Span<const Expr> index) {
  const Tensor* constant = source.constant();
  const std::vector<Expr>* elements = source.elements();
  if ((constant == nullptr && elements == nullptr) || source.size() == 0) {
    return {};
  }
  int64_t offset = 0;
  bool fixed = true;
  for (int axis = 0; axis < source.rank(); ++axis) {
    const std::optional<Scalar> known = index[axis].AsConstant();
    const int64_t position = known ? known->ToInt() : 0;
    const int64_t extent = source.dim(axis).constant();
    if (position < 0 || position >= extent) return {};
    fixed &= known.has_value();
    offset = (offset * extent) + position;
  }
  if (constant != nullptr) {
    return fixed || IsUniform(*constant) ? Expr(constant->Get(offset)) : Expr();
  }
  const Expr& element = (*elements)[offset];
  return fixed || absl::c_count(*elements, element) == std::ssize(*elements)
             ? element
             : Expr();
}

}  // namespace

Expr Expr::Apply(Op op, absl::Span<const Expr> operands) {
  KILN_CHECK(static_cast<int>(operands.size()) == Arity(op));
  if (op == Op::kSelect || op == Op::kGuard) {
    return Conditional(op, operands[0], operands[1], operands[2]);
  }
  KILN_CHECK(op >= Op::kNeg);
  const DType type = ComputeType(operands[0].dtype());
  std::vector<Expr> x;
  for (const Expr& operand : operands) {
    x.push_back(Widen(operand));
    if (x.back().dtype() != type || !IsDefinedOn(op, type)) {
      WrongTypes(op, operands);
    }
  }
  if (type == DType::kBool) op = OnBooleans(op);
  if (!IsFloat(type) && op >= Op::kFloor && op <= Op::kRound) return x[0];
  if (op == Op::kAbs && !IsFloat(type) && !IsSignedInteger(type)) return x[0];
  if ((op == Op::kNeg || op == Op::kNot) && x[0].op() == op) {
    return x[0].operand(0);
  }
  const DType result_type = IsComparison(op) ? DType::kBool : type;
  if (Expr folded = FoldConstants(op, x, result_type)) return folded;
  if (Expr folded = FoldDims(op, x)) return folded;
  if (x.size() == 2) {
    if (Expr simpler = SimplifyBinary(op, x[0], x[1])) return simpler;
  }
  return Make(op, result_type, x);
}

Expr Cast(DType type, const Expr& x) {
  if (x.dtype() == type) return x;
  KILN_CHECK(type != DType::kString && x.dtype() != DType::kString);
  if (std::optional<Scalar> constant = x.AsConstant()) {
    Scalar result{type, 0};
    CastLanes(x.dtype(), type, {1, &result.bits, &constant->bits});
    return Expr(result);
  }
  if (x.op() == Op::kCast && Fits(x.operand(0), x.dtype())) {
    // Out of range, a float saturates where an integer would wrap.
    const Expr& inner = x.operand(0);
    if (!IsFloat(x.dtype()) || IsFloat(inner.dtype()) || !IsInteger(type) ||
        Fits(inner, type)) {
      return Cast(type, inner);
    }
  }
  if (type == DType::kBool && x.AsDim()) return Ne(x, 0);
  if (type == DType::kI64 && x.dtype() == DType::kBool) {
    if (std::optional<Dim> truth = Truth(x)) return *truth;
  }
  return Make(Op::kCast, type, {x});
}

Expr Bitcast(DType type, const Expr& x) {
  if (x.dtype() == type) return x;
  KILN_CHECK(ByteSize(type) == ByteSize(x.dtype()));
  if (std::optional<Scalar> constant = x.AsConstant()) {
    return Expr(Scalar{type, constant->bits});
  }
  if (x.op() == Op::kBitcast) return Bitcast(type, x.operand(0));
  return Make(Op::kBitcast, type, {x});
}

Expr Select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  return Conditional(Op::kSelect, condition, if_true, if_false);
}

Expr Guard(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  return Conditional(Op::kGuard, condition, if_true, if_false);
}

Expr InRange(const Expr& index, Dim extent) {
  const Expr position = Cast(DType::kI64, index);
  return Le(Expr(Dim(0)), position) & Lt(position, Expr(extent));
}

Expr Identity(Combiner combiner, DType type) {
  if (combiner == Combiner::kSum) return Expr::Int(type, 0);
  if (combiner == Combiner::kProduct) return Expr::Int(type, 1);
  const bool lowest = combiner == Combiner::kMax;
  if (Info(type).specials == DTypeInfo::Specials::kIeee) {
    return Expr::Float(type, lowest ? -kInfinity : kInfinity);
  }
  return Expr(lowest ? Scalar::Lowest(type) : Scalar::Highest(type));
}

Expr Load(const Value& source, absl::Span<const Expr> index) {
  KILN_CHECK(static_cast<int>(index.size()) == source.rank());
  std::vector<Expr> operands;
  for (int axis = 0; axis < source.rank(); ++axis) {
    KILN_CHECK(!IsFloat(index[axis].dtype()));
    operands.push_back(source.dim(axis) == 1 ? Dim(0)
                                             : Cast(DType::kI64, index[axis]));
  }
  if (Expr element = KnownElement(source, operands)) return element;
  return Make(Op::kLoad, source.dtype(), operands, source);
}

Expr Load(const Value& source, absl::Span<const Dim> index) {
  return Load(source, std::vector<Expr>(index.begin(), index.end()));
}

Expr LoadBroadcast(const Value& source, absl::Span<const Dim> index,
                   absl::Span<const Dim> shape) {
  KILN_CHECK(index.size() == shape.size() &&
             source.shape().size() <= index.size());
  const size_t skipped = index.size() - source.rank();
  Index aligned;
  for (int axis = 0; axis < source.rank(); ++axis) {
    const Dim size = source.dim(axis);
    const Dim position = index[skipped + axis];
    aligned.push_back(ProvablyLessEqual(shape[skipped + axis], size)
                          ? position
                          : position * IsLess(1, size));
  }
  return Load(source, aligned);
}

}  // namespace kiln
