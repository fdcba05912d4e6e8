// Interning, order and ring arithmetic of Dims.

#include "compiler/graph/dim.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/types/span.h"
#include "compiler/graph/dim_internal.h"
#include "compiler/graph/hash.h"
#include "compiler/support/check.h"

namespace kiln {
namespace dim_internal {
namespace {

// A longer product is not multiplied out, which stops exponential growth.
constexpr size_t kMaxProductTerms = 96;
constexpr size_t kMaxDegree = 16;

int64_t WrappingAdd(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + b);
}
int64_t WrappingMultiply(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * b);
}
uint64_t Magnitude(int64_t value) {
  return value < 0 ? -static_cast<uint64_t>(value) : value;
}

struct RepHash {
  size_t operator()(const Dim::Rep* rep) const { return rep->hash; }
};
struct RepEqual {
  bool operator()(const Dim::Rep* a, const Dim::Rep* b) const {
    return a->offset == b->offset &&
           std::ranges::equal(a->terms, b->terms,
                              [](const DimTerm& x, const DimTerm& y) {
                                return x.coefficient == y.coefficient &&
                                       x.factors == y.factors;
                              });
  }
};

struct Tables {
  std::deque<Dim::Rep> reps;
  std::deque<DimAtom> atoms;
  absl::flat_hash_map<int64_t, const Dim::Rep*> constants;
  absl::flat_hash_set<const Dim::Rep*, RepHash, RepEqual> polynomials;
  absl::flat_hash_map<std::tuple<Kind, Dim, Dim>, Dim> compound_atoms;
};

Tables& GetTables() {
  static auto* tables = new Tables;
  return *tables;
}

const Dim::Rep* InternConstant(int64_t value) {
  Tables& tables = GetTables();
  const Dim::Rep*& slot = tables.constants[value];
  if (slot == nullptr) {
    const bool extreme = Magnitude(value) >= kExtreme;
    slot = &tables.reps.emplace_back(Dim::Rep{
        .offset = value,
        .hash = MixHash(0, value),
        .magnitude = Magnitude(value),
        .near_lowest = extreme && value < 0,
        .near_highest = extreme && value > 0,
        .has_bounds = true,
        .lower = value,
        .upper = value,
    });
  }
  return slot;
}

void InheritFromOperands(const DimAtom& atom, Dim::Rep& rep) {
  const Dim::Rep& a = atom.a.rep();
  const Dim::Rep& b = atom.b.rep();
  rep.axes = a.axes | b.axes;
  rep.has_runtime_symbols = a.has_runtime_symbols || b.has_runtime_symbols;
  rep.near_lowest = atom.kind == Kind::kMax ? a.near_lowest && b.near_lowest
                                            : a.near_lowest || b.near_lowest;
  rep.near_highest = atom.kind == Kind::kMin ? a.near_highest && b.near_highest
                                             : a.near_highest || b.near_highest;
}

Dim NewAtom(DimAtom description) {
  Tables& tables = GetTables();
  description.serial = static_cast<int64_t>(tables.atoms.size());
  const DimAtom& atom = tables.atoms.emplace_back(std::move(description));
  Dim::Rep& rep = tables.reps.emplace_back(Dim::Rep{
      .atom = &atom,
      .hash = MixHash(1, atom.serial),
      .magnitude = 1,
      .depth = 1 + std::max(atom.a.rep().depth, atom.b.rep().depth),
      .has_bounds = true,
      .lower = atom.lower,
      .upper = atom.upper,
  });
  rep.terms = {{1, {Dim(rep)}}};
  if (atom.kind == Kind::kAxis) {
    rep.axes = AxisBit(atom.position);
  } else if (atom.kind == Kind::kRuntimeSymbol) {
    rep.has_runtime_symbols = true;
    rep.near_lowest = atom.lower == kNoLowerBound;
    rep.near_highest = rep.near_lowest && atom.upper == kNoUpperBound;
  } else {
    InheritFromOperands(atom, rep);
  }
  return Dim(rep);
}

Dim InternAtom(Dim key, DimAtom description) {
  auto [slot, is_new] = GetTables().compound_atoms.try_emplace(
      std::tuple(description.kind, description.a, key));
  if (is_new) slot->second = NewAtom(std::move(description));
  return slot->second;
}

template <typename T>
int CompareNumbers(T a, T b) {
  return static_cast<int>(a > b) - static_cast<int>(a < b);
}

// Axes come first, then symbols, then functions.
int CompareAtoms(Dim first, Dim second) {
  if (first == second) return 0;
  const DimAtom& a = *first.AsAtom();
  const DimAtom& b = *second.AsAtom();
  if (a.kind != b.kind) {
    if (a.kind == Kind::kAxis) return -1;
    return b.kind == Kind::kAxis ? 1 : CompareNumbers(a.kind, b.kind);
  }
  if (a.kind < Kind::kAxis) return CompareNumbers(a.serial, b.serial);
  if (a.position != b.position) return CompareNumbers(a.position, b.position);
  if (int order = CompareNumbers(first.rep().depth, second.rep().depth)) {
    return order;
  }
  return a.a != b.a ? Compare(a.a, b.a) : Compare(a.b, b.b);
}

// Lexicographic, with a monomial ahead of its divisors, so that the first term
// of a product is the product of the first terms.
int CompareMonomials(const DimTerm& a, const DimTerm& b) {
  for (size_t i = 0; i < std::min(a.factors.size(), b.factors.size()); ++i) {
    if (int order = CompareAtoms(a.factors[i], b.factors[i])) return order;
  }
  return CompareNumbers(b.factors.size(), a.factors.size());
}

// The terms are sorted and distinct.
Dim Intern(int64_t offset, std::vector<DimTerm> terms) {
  std::erase_if(terms,
                [](const DimTerm& term) { return term.coefficient == 0; });
  if (terms.empty()) return offset;
  if (offset == 0 && terms.size() == 1 && terms[0].coefficient == 1 &&
      terms[0].factors.size() == 1) {
    return terms[0].factors[0];
  }
  Dim::Rep rep{.offset = offset,
               .terms = std::move(terms),
               .hash = MixHash(2, offset),
               .magnitude = Magnitude(offset)};
  for (const DimTerm& term : rep.terms) {
    rep.hash = MixHash(rep.hash, term.coefficient);
    rep.magnitude = std::max(rep.magnitude, Magnitude(term.coefficient));
    for (Dim factor : term.factors) {
      const Dim::Rep& atom = factor.rep();
      rep.hash = MixHash(rep.hash, atom.hash);
      rep.axes |= atom.axes;
      rep.depth = std::max(rep.depth, atom.depth);
      rep.has_runtime_symbols |= atom.has_runtime_symbols;
      rep.near_lowest |= atom.near_lowest || atom.near_highest;
    }
  }
  rep.near_lowest |= rep.magnitude >= kExtreme;
  rep.near_highest = rep.near_lowest;
  Tables& tables = GetTables();
  if (auto it = tables.polynomials.find(&rep); it != tables.polynomials.end()) {
    return Dim(**it);
  }
  const Dim::Rep& kept = tables.reps.emplace_back(std::move(rep));
  tables.polynomials.insert(&kept);
  return Dim(kept);
}

// a + scale * b
Dim AddScaled(Dim a, int64_t scale, Dim b) {
  const absl::Span<const DimTerm> left = a.terms();
  std::vector<DimTerm> terms;
  terms.reserve(left.size() + b.terms().size());
  size_t i = 0;
  for (const DimTerm& term : b.terms()) {
    while (i < left.size() && CompareMonomials(left[i], term) < 0) {
      terms.push_back(left[i++]);
    }
    int64_t coefficient = WrappingMultiply(scale, term.coefficient);
    if (i < left.size() && left[i].factors == term.factors) {
      coefficient = WrappingAdd(coefficient, left[i++].coefficient);
    }
    terms.push_back({coefficient, term.factors});
  }
  terms.insert(terms.end(), left.begin() + i, left.end());
  return Intern(WrappingAdd(a.offset(), WrappingMultiply(scale, b.offset())),
                std::move(terms));
}

size_t Length(Dim dim) {
  return dim.terms().size() + (dim.offset() != 0 ? 1 : 0);
}

size_t Degree(Dim dim) {
  size_t degree = 0;
  for (const DimTerm& term : dim.terms()) {
    degree = std::max(degree, term.factors.size());
  }
  return degree;
}

bool IsTooLong(Dim a, Dim b) {
  return !a.is_constant() && !b.is_constant() &&
         (Length(a) * Length(b) > kMaxProductTerms ||
          Degree(a) + Degree(b) > kMaxDegree);
}

Dim MultiplyOut(Dim a, Dim b) {
  if (a.is_constant()) std::swap(a, b);
  if (b.is_constant()) {
    return b.offset() == 1 ? a : AddScaled(0, b.offset(), a);
  }
  std::vector<DimTerm> terms;
  for (const DimTerm& x : a.terms()) {
    for (const DimTerm& y : b.terms()) {
      DimTerm& product = terms.emplace_back(
          DimTerm{WrappingMultiply(x.coefficient, y.coefficient), {}});
      std::ranges::merge(x.factors, y.factors,
                         std::back_inserter(product.factors),
                         [](Dim p, Dim q) { return CompareAtoms(p, q) < 0; });
    }
  }
  for (auto [dim, scale] : {std::pair(a, b.offset()), {b, a.offset()}}) {
    if (scale == 0) continue;
    for (const DimTerm& term : dim.terms()) {
      terms.push_back(
          {WrappingMultiply(term.coefficient, scale), term.factors});
    }
  }
  return MakePolynomial(WrappingMultiply(a.offset(), b.offset()),
                        std::move(terms));
}

// The same value as a single atom.
Dim Parenthesize(Dim dim) {
  return MakeAtom(Kind::kFloorDiv, dim, 1, dim.lower(), dim.upper());
}

}  // namespace

Dim MakePolynomial(int64_t offset, std::vector<DimTerm> terms) {
  std::ranges::sort(terms, [](const DimTerm& a, const DimTerm& b) {
    return CompareMonomials(a, b) < 0;
  });
  std::vector<DimTerm> distinct;
  for (DimTerm& term : terms) {
    if (term.factors.empty()) {
      offset = WrappingAdd(offset, term.coefficient);
    } else if (!distinct.empty() && distinct.back().factors == term.factors) {
      distinct.back().coefficient =
          WrappingAdd(distinct.back().coefficient, term.coefficient);
    } else {
      distinct.push_back(std::move(term));
    }
  }
  return Intern(offset, std::move(distinct));
}

Dim MakeAtom(Kind kind, Dim a, Dim b, int64_t lower, int64_t upper) {
  if (lower == upper) return lower;
  return InternAtom(
      b, {.kind = kind, .a = a, .b = b, .lower = lower, .upper = upper});
}

int Compare(Dim a, Dim b) {
  if (a == b) return 0;
  const absl::Span<const DimTerm> x = a.terms();
  const absl::Span<const DimTerm> y = b.terms();
  for (size_t i = 0; i < std::min(x.size(), y.size()); ++i) {
    if (int order = CompareMonomials(x[i], y[i])) return order;
    if (int order = CompareNumbers(x[i].coefficient, y[i].coefficient)) {
      return order;
    }
  }
  return x.size() != y.size() ? CompareNumbers(y.size(), x.size())
                              : CompareNumbers(a.offset(), b.offset());
}

std::optional<Dim> ExactProduct(Dim a, Dim b) {
  uint64_t magnitude = 0;
  if (IsExtreme(a) || IsExtreme(b) ||
      __builtin_mul_overflow(a.rep().magnitude, b.rep().magnitude,
                             &magnitude) ||
      magnitude >= kExtreme || IsTooLong(a, b)) {
    return std::nullopt;
  }
  return MultiplyOut(a, b);
}

}  // namespace dim_internal

using dim_internal::Kind;

Dim::Dim(int64_t value) {
  static const Rep* const zero = dim_internal::InternConstant(0);
  rep_ = value == 0 ? zero : dim_internal::InternConstant(value);
}

Dim Dim::InputSymbol(std::string_view name, int64_t lower, int64_t upper) {
  return dim_internal::NewAtom({.kind = Kind::kInputSymbol,
                                .name = std::string(name),
                                .lower = lower,
                                .upper = upper});
}

Dim Dim::RuntimeSymbol(std::string_view name, int64_t lower, int64_t upper) {
  return dim_internal::NewAtom({.kind = Kind::kRuntimeSymbol,
                                .name = std::string(name),
                                .lower = lower,
                                .upper = upper});
}

Dim Dim::Axis(int position, Dim extent) {
  if (extent == 1) return 0;
  const int64_t upper = extent.upper() == kNoUpperBound
                            ? kNoUpperBound
                            : std::max<int64_t>(extent.upper(), 1) - 1;
  return dim_internal::InternAtom(position, {.kind = Kind::kAxis,
                                             .position = position,
                                             .a = extent,
                                             .lower = 0,
                                             .upper = upper});
}

bool Dim::is_constant() const { return rep_->terms.empty(); }

int64_t Dim::constant() const {
  KILN_CHECK(is_constant());
  return rep_->offset;
}

std::optional<int64_t> Dim::AsConstant() const {
  if (!is_constant()) return std::nullopt;
  return rep_->offset;
}

const DimAtom* Dim::AsAtom() const { return rep_->atom; }
int64_t Dim::offset() const { return rep_->offset; }
absl::Span<const DimTerm> Dim::terms() const { return rep_->terms; }
bool Dim::has_axes() const { return rep_->axes != 0; }
bool Dim::has_runtime_symbols() const { return rep_->has_runtime_symbols; }
size_t Dim::hash() const { return rep_->hash; }

int64_t Dim::lower() const {
  if (!rep_->has_bounds) dim_internal::ComputeBounds(*this);
  return rep_->lower;
}

int64_t Dim::upper() const {
  if (!rep_->has_bounds) dim_internal::ComputeBounds(*this);
  return rep_->upper;
}

Dim operator+(Dim a, Dim b) {
  if (a == 0) return b;
  return b == 0 ? a : dim_internal::AddScaled(a, 1, b);
}

Dim operator-(Dim a, Dim b) { return dim_internal::AddScaled(a, -1, b); }
Dim operator-(Dim a) { return Dim() - a; }

Dim operator*(Dim a, Dim b) {
  using dim_internal::Degree;
  using dim_internal::Length;
  while (dim_internal::IsTooLong(a, b)) {
    Dim& larger = Length(a) * Degree(a) >= Length(b) * Degree(b) ? a : b;
    larger = dim_internal::Parenthesize(larger);
  }
  return dim_internal::MultiplyOut(a, b);
}

}  // namespace kiln
