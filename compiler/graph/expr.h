#ifndef KILN_COMPILER_GRAPH_EXPR_H_
#define KILN_COMPILER_GRAPH_EXPR_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "compiler/graph/dim.h"
#include "compiler/graph/dtype.h"
#include "compiler/graph/scalar_op.h"
#include "compiler/graph/value.h"

namespace kiln {

// An immutable scalar expression, interned so that `==` means "the same
// expression". Building one simplifies it, in ways that keep IEEE results:
// constants fold, i64 arithmetic on Dims stays a Dim, and comparisons that the
// bounds decide become constants. An i64 constant is always a kDim. The default
// handle is null.
//
// Arithmetic widens its operands to their ComputeType first, and then they must
// have one type. A C++ number takes the type of the other operand.
class Expr {
 public:
  Expr() = default;
  Expr(Dim dim);  // NOLINT(google-explicit-constructor)
  explicit Expr(Scalar constant);

  static Expr Float(DType type, double value);
  static Expr Int(DType type, int64_t value);
  static Expr Bool(bool value);
  static Expr Accumulator(DType type);
  // Any operation but the leaves, kLoad, kCast and kBitcast.
  static Expr Apply(Op op, absl::Span<const Expr> operands);

  explicit operator bool() const { return rep_ != nullptr; }
  Op op() const;
  DType dtype() const;
  absl::Span<const Expr> operands() const;
  const Expr& operand(int i) const { return operands()[i]; }
  const Value& source() const;  // of a kLoad
  std::optional<Dim> AsDim() const;
  std::optional<Scalar> AsConstant() const;  // also of a constant Dim
  bool has_loads() const;
  bool has_axes() const;

  // The same operation on other operands of the same types, simplified.
  Expr WithOperands(absl::Span<const Expr> operands) const;

  std::string ToString() const;
  size_t hash() const;
  bool operator==(const Expr&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const Expr& expr) {
    return H::combine(std::move(state), expr.hash());
  }

  struct Rep;
  explicit Expr(std::shared_ptr<const Rep> rep) : rep_(std::move(rep)) {}

 private:
  std::shared_ptr<const Rep> rep_;
};

// Indices of other integer types are cast to i64, and the index of an axis of
// size 1 becomes 0. An element that is known at compile time is not loaded.
Expr Load(const Value& source, absl::Span<const Expr> index);
Expr Load(const Value& source, absl::Span<const Dim> index);
// Aligns `index` with the last axes of `source`, as NumPy broadcasts. `shape`
// is the space that `index` ranges over.
Expr LoadBroadcast(const Value& source, absl::Span<const Dim> index,
                   absl::Span<const Dim> shape);

template <typename... Indices>
Expr Value::operator()(const Indices&... indices) const {
  if constexpr (requires { Load(*this, indices...); }) {
    return Load(*this, indices...);
  } else {
    return Load(*this, std::vector<Expr>{Expr(indices)...});
  }
}

Expr Cast(DType type, const Expr& x);
Expr Bitcast(DType type, const Expr& x);
// `x` in the type that arithmetic on it happens in.
inline Expr Widen(const Expr& x) { return Cast(ComputeType(x.dtype()), x); }
inline Expr F64(const Expr& x) { return Cast(DType::kF64, x); }
inline Expr F64(double x) { return Expr::Float(DType::kF64, x); }
Expr Select(const Expr& condition, const Expr& if_true, const Expr& if_false);
// As Select, where a side's loads are in range only when it is chosen.
Expr Guard(const Expr& condition, const Expr& if_true, const Expr& if_false);
Expr InRange(const Expr& index, Dim extent);  // 0 <= index < extent
// The value of reducing nothing: 0, 1, or an infinity or extreme integer.
Expr Identity(Combiner combiner, DType type);

template <typename T>
concept Number = std::is_arithmetic_v<T>;

// `value` in the type that arithmetic on `like` happens in.
template <Number T>
Expr Like(const Expr& like, T value) {
  if constexpr (std::floating_point<T>) {
    return Expr::Float(ComputeType(like.dtype()), value);
  } else {
    return Expr::Int(ComputeType(like.dtype()), static_cast<int64_t>(value));
  }
}

#define KILN_UNARY(name, op) \
  inline Expr name(const Expr& a) { return Expr::Apply(op, {a}); }
#define KILN_BINARY(name, op, first, second, Operand) \
  inline Expr name(const Expr& a, const Expr& b) {    \
    return Expr::Apply(op, {first, second});          \
  }                                                   \
  template <Operand<Expr> E, Number T>                \
  Expr name(const E& a, T b) {                        \
    return name(Expr(a), Like(a, b));                 \
  }                                                   \
  template <Number T, Operand<Expr> E>                \
  Expr name(T a, const E& b) {                        \
    return name(Like(b, a), Expr(b));                 \
  }

KILN_UNARY(operator-, Op::kNeg)
KILN_UNARY(Not, Op::kNot)
KILN_UNARY(Abs, Op::kAbs)
KILN_UNARY(Sqrt, Op::kSqrt)
KILN_UNARY(Floor, Op::kFloor)
KILN_UNARY(Ceil, Op::kCeil)
KILN_UNARY(Round, Op::kRound)
KILN_UNARY(Exp, Op::kExp)
KILN_UNARY(Expm1, Op::kExpm1)
KILN_UNARY(Log, Op::kLog)
KILN_UNARY(Log1p, Op::kLog1p)
KILN_UNARY(Tanh, Op::kTanh)
KILN_UNARY(Erf, Op::kErf)
KILN_UNARY(Sigmoid, Op::kSigmoid)
KILN_UNARY(Sin, Op::kSin)
KILN_UNARY(Cos, Op::kCos)
KILN_UNARY(Atan, Op::kAtan)
KILN_BINARY(operator+, Op::kAdd, a, b, std::same_as)
KILN_BINARY(operator-, Op::kSub, a, b, std::same_as)
KILN_BINARY(operator*, Op::kMul, a, b, std::same_as)
KILN_BINARY(operator/, Op::kDiv, a, b, std::same_as)
KILN_BINARY(operator%, Op::kRem, a, b, std::same_as)
KILN_BINARY(operator&, Op::kAnd, a, b, std::same_as)
KILN_BINARY(operator|, Op::kOr, a, b, std::same_as)
KILN_BINARY(operator^, Op::kXor, a, b, std::same_as)
KILN_BINARY(operator<<, Op::kShl, a, b, std::same_as)
KILN_BINARY(operator>>, Op::kShr, a, b, std::same_as)
KILN_BINARY(Min, Op::kMin, a, b, std::same_as)
KILN_BINARY(Max, Op::kMax, a, b, std::same_as)
KILN_BINARY(Pow, Op::kPow, a, b, std::same_as)
KILN_BINARY(Eq, Op::kEq, a, b, std::convertible_to)
KILN_BINARY(Ne, Op::kNe, a, b, std::convertible_to)
KILN_BINARY(Lt, Op::kLt, a, b, std::convertible_to)
KILN_BINARY(Le, Op::kLe, a, b, std::convertible_to)
KILN_BINARY(Gt, Op::kLt, b, a, std::convertible_to)
KILN_BINARY(Ge, Op::kLe, b, a, std::convertible_to)

#undef KILN_UNARY
#undef KILN_BINARY

inline Expr MulAdd(const Expr& a, const Expr& b, const Expr& c) {
  return Expr::Apply(Op::kMulAdd, {a, b, c});
}

// Visits each distinct subexpression once, operands first.
void Visit(const Expr& root, absl::FunctionRef<void(const Expr&)> visit);
// Rebuilds from the leaves up. `rewrite` sees each distinct subexpression once,
// with its operands already rewritten, and its result is not entered again.
Expr Rewrite(const Expr& root, absl::FunctionRef<Expr(const Expr&)> rewrite);

Expr Substitute(const Expr& root,
                absl::FunctionRef<std::optional<Dim>(Dim leaf)> replacement);
// Replaces the axis at each position k by `indices[k]`, which is i64.
Expr SubstituteAxes(const Expr& root, absl::Span<const Expr> indices);
Expr SubstituteAxes(const Expr& root, absl::Span<const Dim> indices);
bool UsesAxis(const Expr& root, int position);
// A load's index, if none of it depends on data.
std::optional<Index> LoadIndex(const Expr& load);

}  // namespace kiln

#endif  // KILN_COMPILER_GRAPH_EXPR_H_
