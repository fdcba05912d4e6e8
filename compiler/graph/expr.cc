// Interning and inspection of Exprs.

#include "compiler/graph/expr.h"

#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/types/span.h"
#include "compiler/graph/expr_internal.h"
#include "compiler/graph/hash.h"
#include "compiler/support/check.h"

namespace kiln {

struct Expr::Rep {
  Op op;
  DType dtype;
  bool has_loads = false;
  bool has_axes = false;
  uint64_t bits = 0;
  Dim dim;
  Value source;
  std::vector<Expr> operands;
  size_t hash = 0;
  std::weak_ptr<const Rep> self;
};

namespace {

struct RepHash {
  size_t operator()(const Expr::Rep* rep) const { return rep->hash; }
};
struct RepEqual {
  bool operator()(const Expr::Rep* a, const Expr::Rep* b) const {
    return a->op == b->op && a->dtype == b->dtype && a->bits == b->bits &&
           a->dim == b->dim && a->source == b->source &&
           a->operands == b->operands;
  }
};

// It does not own the expressions, so constants go with their last use.
struct Table {
  absl::flat_hash_set<const Expr::Rep*, RepHash, RepEqual> live;
  std::vector<const Expr::Rep*> dying;
  bool releasing = false;
};

Table& GetTable() {
  static auto* table = new Table;
  return *table;
}

// Operands wait in a list, so a deep expression does not recurse.
void Release(const Expr::Rep* rep) {
  Table& table = GetTable();
  table.live.erase(rep);
  table.dying.push_back(rep);
  if (std::exchange(table.releasing, true)) return;
  while (!table.dying.empty()) {
    const Expr::Rep* next = table.dying.back();
    table.dying.pop_back();
    delete next;
  }
  table.releasing = false;
}

Expr Intern(Expr::Rep rep) {
  rep.has_loads = rep.op == Op::kLoad;
  rep.has_axes = rep.dim.has_axes();
  rep.hash =
      MixHash(static_cast<uint64_t>(rep.op), static_cast<uint64_t>(rep.dtype));
  rep.hash = MixHash(rep.hash, rep.source ? rep.source.id() : rep.bits);
  rep.hash = MixHash(rep.hash, rep.dim.hash());
  for (const Expr& operand : rep.operands) {
    rep.has_loads |= operand.has_loads();
    rep.has_axes |= operand.has_axes();
    rep.hash = MixHash(rep.hash, operand.hash());
  }
  Table& table = GetTable();
  if (auto it = table.live.find(&rep); it != table.live.end()) {
    return Expr((*it)->self.lock());
  }
  std::shared_ptr<Expr::Rep> kept(new Expr::Rep(std::move(rep)), Release);
  kept->self = kept;
  table.live.insert(kept.get());
  return Expr(std::shared_ptr<const Expr::Rep>(std::move(kept)));
}

// Shared operands are written out each time, so `budget` limits their number.
std::string Describe(const Expr& expr, int& budget) {
  if (std::optional<Dim> dim = expr.AsDim()) return dim->ToString();
  if (std::optional<Scalar> constant = expr.AsConstant()) {
    return expr_internal::FormatScalar(*constant);
  }
  if (--budget < 0) return "...";
  const std::string operands = absl::StrJoin(
      expr.operands(), ", ", [&](std::string* text, const Expr& operand) {
        *text += Describe(operand, budget);
      });
  if (expr.op() == Op::kLoad) {
    return absl::StrCat("%", expr.source().id(), "[", operands, "]");
  }
  return absl::StrCat(
      expr.op() == Op::kCast ? Info(expr.dtype()).name : Name(expr.op()), "(",
      operands, ")");
}

}  // namespace

namespace expr_internal {

Expr Make(Op op, DType type, absl::Span<const Expr> operands,
          const Value& source) {
  return Intern({.op = op,
                 .dtype = type,
                 .source = source,
                 .operands = {operands.begin(), operands.end()}});
}

std::string FormatScalar(Scalar value) {
  if (value.dtype == DType::kBool) return value.bits != 0 ? "true" : "false";
  if (IsSignedInteger(value.dtype)) return absl::StrCat(value.ToInt());
  if (!IsFloat(value.dtype)) return absl::StrCat(value.bits);
  std::array<char, 32> buffer{};
  char* const begin = buffer.data();
  char* const end = begin + buffer.size();
  const double number = value.ToDouble();
  std::string text(
      begin, value.dtype == DType::kF64
                 ? std::to_chars(begin, end, number).ptr
                 : std::to_chars(begin, end, static_cast<float>(number)).ptr);
  if (text.find_first_of(".en") == std::string::npos) text += ".0";
  return text;
}

}  // namespace expr_internal

Expr::Expr(Dim dim)
    : Expr(Intern({.op = Op::kDim, .dtype = DType::kI64, .dim = dim})) {}

Expr::Expr(Scalar constant)
    : Expr(constant.dtype == DType::kI64 ? Expr(Dim(constant.ToInt()))
                                         : Intern({.op = Op::kConstant,
                                                   .dtype = constant.dtype,
                                                   .bits = constant.bits})) {}

Expr Expr::Float(DType type, double value) {
  return Expr(Scalar::FromDouble(type, value));
}

Expr Expr::Int(DType type, int64_t value) {
  return Expr(Scalar::FromInt(type, value));
}

Expr Expr::Bool(bool value) { return Int(DType::kBool, value ? 1 : 0); }

Expr Expr::Accumulator(DType type) {
  return expr_internal::Make(Op::kAccumulator, type, {});
}

Op Expr::op() const { return rep_->op; }
DType Expr::dtype() const { return rep_->dtype; }
absl::Span<const Expr> Expr::operands() const { return rep_->operands; }
bool Expr::has_loads() const { return rep_->has_loads; }
bool Expr::has_axes() const { return rep_->has_axes; }
size_t Expr::hash() const { return rep_ == nullptr ? 0 : rep_->hash; }

const Value& Expr::source() const {
  KILN_CHECK(op() == Op::kLoad);
  return rep_->source;
}

std::optional<Dim> Expr::AsDim() const {
  if (op() != Op::kDim) return std::nullopt;
  return rep_->dim;
}

std::optional<Scalar> Expr::AsConstant() const {
  if (op() == Op::kConstant) return Scalar{dtype(), rep_->bits};
  if (op() != Op::kDim || !rep_->dim.is_constant()) return std::nullopt;
  return Scalar::FromInt(DType::kI64, rep_->dim.constant());
}

Expr Expr::WithOperands(absl::Span<const Expr> operands) const {
  if (operands == this->operands()) return *this;
  switch (op()) {
    case Op::kLoad:
      return Load(source(), operands);
    case Op::kCast:
      return Cast(dtype(), operands[0]);
    case Op::kBitcast:
      return Bitcast(dtype(), operands[0]);
    default:
      return Apply(op(), operands);
  }
}

std::string Expr::ToString() const {
  int budget = 500;
  return rep_ == nullptr ? "null" : Describe(*this, budget);
}

}  // namespace kiln
