#include "compiler/importer/broadcast.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

#include "compiler/importer/node_view.h"
#include "compiler/importer/sizes.h"

namespace kiln::importer {
namespace {

// A table sliced to [0:S] has Min(S, limit) rows. That broadcasts against S
// only if S is within the limit, since neither is 1 without the other.
struct Cap {
  Dim size;
  int64_t limit;
};

// The operand and the constant of a Min of the two.
std::optional<Cap> AsCap(Dim dim) {
  const DimAtom* atom = dim.AsAtom();
  if (atom == nullptr || atom->kind != DimAtom::Kind::kMin) return std::nullopt;
  if (atom->a.is_constant()) return Cap{atom->b, atom->a.constant()};
  if (atom->b.is_constant()) return Cap{atom->a, atom->b.constant()};
  return std::nullopt;
}

std::optional<Cap> CapBetween(Dim a, Dim b) {
  for (const auto& [sliced, whole] : {std::pair(a, b), std::pair(b, a)}) {
    const std::optional<Cap> cap = AsCap(sliced);
    if (cap && cap->limit > 1 && cap->size == whole) return cap;
  }
  return std::nullopt;
}

// `dim` without the Mins that have no effect when the cap holds.
Dim Uncap(Dim dim, const Cap& known) {
  Dim result = dim.offset();
  for (const DimTerm& term : dim.terms()) {
    Dim product = term.coefficient;
    for (Dim factor : term.factors) {
      const DimAtom& atom = *factor.AsAtom();
      const std::optional<Cap> cap = AsCap(factor);
      if (cap && known.limit <= cap->limit &&
          ProvablyLessEqual(cap->size, known.size)) {
        factor = cap->size;
      } else if (atom.kind == DimAtom::Kind::kMax) {
        factor = Max(Uncap(atom.a, known), Uncap(atom.b, known));
      }
      product = product * factor;
    }
    result = result + product;
  }
  return result;
}

// Whether `part` is Min(whole, 1), as x[-1:] is, which always gives `whole`.
bool IsOneOf(Dim part, Dim whole) { return part == Min(whole, 1); }

}  // namespace

absl::StatusOr<Shape> BroadcastChecked(
    OpContext& op, Shape left, Shape right,
    absl::FunctionRef<std::string()> describe_mismatch) {
  const size_t rank = std::max(left.size(), right.size());
  left.insert(left.begin(), rank - left.size(), 1);
  right.insert(right.begin(), rank - right.size(), 1);

  Expr fits = Expr::Bool(true);
  for (size_t k = 0; k < rank; ++k) {
    const std::optional<Cap> cap = CapBetween(left[k], right[k]);
    if (!cap) continue;
    fits = fits & Le(cap->size, cap->limit);
    for (Shape* shape : {&left, &right}) {
      for (Dim& dim : *shape) {
        const Dim simpler = Uncap(dim, *cap);
        if (simpler != dim) op.node().NoteEqual(dim, simpler);
        dim = simpler;
      }
    }
  }

  Shape shape;
  for (size_t k = 0; k < rank; ++k) {
    const Dim a = left[k];
    const Dim b = right[k];
    if (IsOneOf(a, b) || IsOneOf(b, a)) {
      shape.push_back(IsOneOf(a, b) ? b : a);
      continue;
    }
    fits = fits & (Eq(Expr(a), Expr(b)) | Eq(a, 1) | Eq(b, 1));
    if (CanBeOne(a) == CanBeOne(b)) {
      shape.push_back(CanBeOne(a) ? Broadcast(a, b) : Simpler(a, b));
    } else {
      shape.push_back(CanBeOne(a) ? b : a);
    }
  }
  if (fits != Expr::Bool(true)) {
    KILN_RETURN_IF_ERROR(op.b.Require(fits, describe_mismatch()));
  }
  return shape;
}

}  // namespace kiln::importer
