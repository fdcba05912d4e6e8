#include "compiler/graph/dim_growth.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/graph/dim.h"
#include "compiler/graph/dim_internal.h"

namespace kiln {
namespace {

using Kind = DimAtom::Kind;

// Counts only the atoms that depend on an axis.
bool NestsDeeperThan(Dim index, int depth) {
  if (!index.has_axes() || NestingDepth(index) <= depth) return false;
  for (const DimTerm& term : index.terms()) {
    for (const Dim factor : term.factors) {
      const DimAtom& atom = *factor.AsAtom();
      if (!factor.has_axes() || dim_internal::IsLeaf(atom)) continue;
      if (depth == 0 || NestsDeeperThan(atom.a, depth - 1) ||
          NestsDeeperThan(atom.b, depth - 1)) {
        return true;
      }
    }
  }
  return false;
}

// Evaluates without wrapping, at the end of each axis, where one symbol is as
// large as it gets and the others are small.
class FarCorner {
 public:
  explicit FarCorner(Dim large_symbol) : large_symbol_(large_symbol) {}

  double ValueOf(Dim dim) {
    auto sum = static_cast<double>(dim.offset());
    for (const DimTerm& term : dim.terms()) {
      auto product = static_cast<double>(term.coefficient);
      for (const Dim factor : term.factors) {
        if (!atoms_.contains(factor)) {
          const double value = ValueOfAtom(factor);
          atoms_[factor] = value;
        }
        product *= atoms_[factor];
      }
      sum += product;
    }
    return sum;
  }

  double largest_dividend() const { return largest_dividend_; }

 private:
  double ValueOfAtom(Dim dim) {
    constexpr int64_t kLarge = int64_t{1} << 32;
    constexpr int64_t kSmall = 2;
    const DimAtom& atom = *dim.AsAtom();
    if (atom.kind == Kind::kInputSymbol || atom.kind == Kind::kRuntimeSymbol) {
      return static_cast<double>(std::max(
          atom.lower,
          std::min(dim == large_symbol_ ? kLarge : kSmall, atom.upper)));
    }
    const double a = ValueOf(atom.a);
    if (atom.kind == Kind::kAxis) return a - 1;
    const double b = ValueOf(atom.b);
    if (atom.kind == Kind::kMin) return std::min(a, b);
    if (atom.kind != Kind::kFloorDiv) return std::max(a, b);
    if (dim.has_axes())
      largest_dividend_ = std::max(largest_dividend_, std::abs(a));
    return b == 0 ? 0 : std::floor(a / b);
  }

  Dim large_symbol_;
  absl::flat_hash_map<Dim, double> atoms_;
  double largest_dividend_ = 0;
};

bool MayOverflow(Dim index, const Shape& shape, Dim large_symbol) {
  FarCorner corner(large_symbol);
  double size = 1;
  for (const Dim dim : shape) size *= std::max(corner.ValueOf(dim), 1.0);
  corner.ValueOf(index);
  // A tensor that large cannot exist, so what is near its size is safe.
  return corner.largest_dividend() > std::max(0x1p60, 0x1p12 * size);
}

}  // namespace

int NestingDepth(Dim dim) { return dim.rep().depth; }

bool IsTangled(Dim index, const Shape& shape) {
  constexpr size_t kMostTerms = 48;
  constexpr int kDeepest = 6;
  // Trying each of more would take time in the square of their number.
  constexpr size_t kMostSymbols = 24;
  if (index.terms().size() > kMostTerms) return true;
  if (!NestsDeeperThan(index, 0)) return false;
  if (NestsDeeperThan(index, kDeepest)) return true;
  absl::flat_hash_set<Dim> symbols = {0};  // 0 for none that is large
  const auto add = [&](Dim leaf) {
    if (!leaf.has_axes()) symbols.insert(leaf);
  };
  ForEachLeaf(index, add);
  for (const Dim dim : shape) ForEachLeaf(dim, add);
  return symbols.size() > kMostSymbols ||
         std::ranges::any_of(symbols, [&](Dim symbol) {
           return MayOverflow(index, shape, symbol);
         });
}

}  // namespace kiln
