// Traversal of Exprs, and substitution into them.

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "compiler/graph/dim_internal.h"
#include "compiler/graph/expr.h"

namespace kiln {
namespace {

// Rebuilds from the leaves up: `step` makes the replacement of an expression
// from those of its operands.
Expr Rebuild(
    const Expr& root,
    absl::FunctionRef<Expr(const Expr&, absl::Span<const Expr>)> step) {
  absl::flat_hash_map<Expr, Expr> done;
  std::vector<Expr> operands;
  Expr result;
  Visit(root, [&](const Expr& expr) {
    operands.clear();
    for (const Expr& operand : expr.operands()) {
      operands.push_back(done.at(operand));
    }
    result = step(expr, operands);
    done.emplace(expr, result);
  });
  return result;
}

// Only the original Dims are rewritten, not those that simplification makes.
Expr RewriteDims(const Expr& root, absl::FunctionRef<Expr(Dim)> rewrite) {
  return Rebuild(root, [&](const Expr& expr, absl::Span<const Expr> operands) {
    const std::optional<Dim> dim = expr.AsDim();
    return dim ? rewrite(*dim) : expr.WithOperands(operands);
  });
}

Expr FloorDivide(const Expr& a, const Expr& b) {
  const Expr remainder = a % b;
  return (a / b) - Cast(DType::kI64, Ne(remainder, 0) & Lt(remainder ^ b, 0));
}

// Spells a Dim out as operations where an axis becomes something that is not a
// Dim.
class DataSubstitution {
 public:
  explicit DataSubstitution(absl::Span<const Expr> indices)
      : indices_(indices) {
    for (const Expr& index : indices) {
      dims_.push_back(index.AsDim().value_or(0));
    }
  }

  Expr operator()(Dim dim) {
    if (!UsesData(dim)) return SubstituteAxes(dim, dims_);
    if (auto it = done_.find(dim); it != done_.end()) return it->second;
    const DimAtom* atom = dim.AsAtom();
    const Expr result = atom != nullptr ? OfAtom(*atom) : OfPolynomial(dim);
    return done_[dim] = result;
  }

 private:
  bool UsesData(Dim dim) const {
    for (size_t i = 0; i < indices_.size(); ++i) {
      if (!indices_[i].AsDim() && UsesAxis(dim, static_cast<int>(i))) {
        return true;
      }
    }
    return false;
  }

  Expr OfPolynomial(Dim dim) {
    Expr data = Dim(0);
    Expr rest = Dim(dim.offset());
    for (const DimTerm& term : dim.terms()) {
      Expr product = Dim(term.coefficient);
      for (Dim factor : term.factors) product = (*this)(factor)*product;
      Expr& sum = product.AsDim() ? rest : data;
      sum = sum + product;
    }
    return data + rest;
  }

  Expr OfAtom(const DimAtom& atom) {
    if (atom.kind == DimAtom::Kind::kAxis) return indices_[atom.position];
    const Expr a = (*this)(atom.a);
    const Expr b = (*this)(atom.b);
    if (atom.kind == DimAtom::Kind::kMin) return Min(a, b);
    if (atom.kind == DimAtom::Kind::kMax) return Max(a, b);
    if (atom.kind == DimAtom::Kind::kBroadcast) return Select(Eq(a, 1), b, a);
    return atom.a.lower() >= 0 && atom.b.lower() >= 0 ? a / b
                                                      : FloorDivide(a, b);
  }

  absl::Span<const Expr> indices_;
  Index dims_;
  absl::flat_hash_map<Dim, Expr> done_;
};

}  // namespace

void Visit(const Expr& root, absl::FunctionRef<void(const Expr&)> visit) {
  // The copy keeps everything alive even if `visit` overwrites the handle.
  const Expr held =
      root;  // NOLINT(performance-unnecessary-copy-initialization)
  absl::flat_hash_set<Expr> seen;
  std::vector<std::pair<const Expr*, size_t>> stack = {{&held, 0}};
  while (!stack.empty()) {
    auto& [expr, next] = stack.back();
    if (next == expr->operands().size()) {
      visit(*expr);
      stack.pop_back();
    } else if (const Expr& operand = expr->operands()[next++];
               seen.insert(operand).second) {
      stack.emplace_back(&operand, 0);
    }
  }
}

Expr Rewrite(const Expr& root, absl::FunctionRef<Expr(const Expr&)> rewrite) {
  return Rebuild(root, [&](const Expr& expr, absl::Span<const Expr> operands) {
    const Expr rebuilt = expr.WithOperands(operands);
    // Simplification may leave just an operand, or part of one, which must not
    // be rewritten twice.
    const auto covers = [&](const Expr& operand) {
      return operand == rebuilt ||
             absl::c_linear_search(operand.operands(), rebuilt);
    };
    return absl::c_any_of(operands, covers) ? rebuilt : rewrite(rebuilt);
  });
}

Expr Substitute(const Expr& root,
                absl::FunctionRef<std::optional<Dim>(Dim leaf)> replacement) {
  dim_internal::Substitution substitution(replacement, /*only_axes=*/false);
  return RewriteDims(root, [&](Dim dim) { return substitution(dim); });
}

Expr SubstituteAxes(const Expr& root, absl::Span<const Expr> indices) {
  if (!root.has_axes()) return root;
  DataSubstitution substitution(indices);
  return RewriteDims(root, [&](Dim dim) { return substitution(dim); });
}

Expr SubstituteAxes(const Expr& root, absl::Span<const Dim> indices) {
  if (!root.has_axes()) return root;
  return RewriteDims(root,
                     [&](Dim dim) { return SubstituteAxes(dim, indices); });
}

bool UsesAxis(const Expr& root, int position) {
  if (!root.has_axes()) return false;
  bool found = false;
  Visit(root, [&](const Expr& expr) {
    const std::optional<Dim> dim = expr.AsDim();
    found |= dim && UsesAxis(*dim, position);
  });
  return found;
}

std::optional<Index> LoadIndex(const Expr& load) {
  Index index;
  for (const Expr& operand : load.operands()) {
    const std::optional<Dim> dim = operand.AsDim();
    if (!dim) return std::nullopt;
    index.push_back(*dim);
  }
  return index;
}

}  // namespace kiln
