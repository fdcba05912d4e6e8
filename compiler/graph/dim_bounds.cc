// Constant bounds of polynomials, and proofs of inequalities between them.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_map.h"
#include "compiler/graph/dim.h"
#include "compiler/graph/dim_internal.h"

namespace kiln {
namespace dim_internal {
namespace {

// The ends of i64 stand for infinities.
struct Interval {
  int64_t lower;
  int64_t upper;
};

Interval BoundsOf(Dim dim) { return {dim.lower(), dim.upper()}; }

int64_t SaturatingAdd(int64_t a, int64_t b, int64_t infinity) {
  if (a == infinity || b == infinity) return infinity;
  int64_t sum = 0;
  if (!__builtin_add_overflow(a, b, &sum)) return sum;
  return a < 0 ? kNoLowerBound : kNoUpperBound;
}

int64_t SaturatingMultiply(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  int64_t product = 0;
  if (std::min(a, b) != kNoLowerBound && std::max(a, b) != kNoUpperBound &&
      !__builtin_mul_overflow(a, b, &product)) {
    return product;
  }
  return (a < 0) != (b < 0) ? kNoLowerBound : kNoUpperBound;
}

Interval operator+(Interval a, Interval b) {
  return {SaturatingAdd(a.lower, b.lower, kNoLowerBound),
          SaturatingAdd(a.upper, b.upper, kNoUpperBound)};
}

Interval operator*(Interval a, Interval b) {
  const auto [lower, upper] =
      std::minmax({SaturatingMultiply(a.lower, b.lower),
                   SaturatingMultiply(a.lower, b.upper),
                   SaturatingMultiply(a.upper, b.lower),
                   SaturatingMultiply(a.upper, b.upper)});
  return {lower, upper};
}

Interval MonomialBounds(const DimTerm& term) {
  Interval bounds{1, 1};
  for (Dim factor : term.factors) bounds = bounds * BoundsOf(factor);
  return bounds;
}

Interval TermwiseBounds(Dim dim) {
  Interval bounds{dim.offset(), dim.offset()};
  for (const DimTerm& term : dim.terms()) {
    bounds = bounds + MonomialBounds(term) *
                          Interval{term.coefficient, term.coefficient};
  }
  return bounds;
}

// No bounds at all, unless the value is sure not to wrap.
Interval ExtremeBounds(Dim dim) {
  using Wide = __int128;
  constexpr int64_t kLargestSize = int64_t{1} << 60;
  constexpr Wide kHopeless = Wide{1} << 65;
  constexpr Interval kAnything{kNoLowerBound, kNoUpperBound};
  Wide lower = dim.offset();
  Wide upper = dim.offset();
  for (const DimTerm& term : dim.terms()) {
    Interval monomial = MonomialBounds(term);
    if (absl::c_none_of(term.factors, [](Dim factor) {
          return factor.has_runtime_symbols() || factor.rep().near_lowest ||
                 factor.rep().near_highest;
        })) {
      if (monomial.lower == kNoLowerBound) monomial.lower = -kLargestSize;
      if (monomial.upper == kNoUpperBound) monomial.upper = kLargestSize;
    } else if (term.factors.size() > 1 && (monomial.lower == kNoLowerBound ||
                                           monomial.upper == kNoUpperBound)) {
      return kAnything;
    }
    const Wide first = Wide{monomial.lower} * term.coefficient;
    const Wide second = Wide{monomial.upper} * term.coefficient;
    lower += std::min(first, second);
    upper += std::max(first, second);
    if (std::max(upper, -lower) > kHopeless) return kAnything;
  }
  if (lower < kNoLowerBound || upper > kNoUpperBound) return kAnything;
  return {static_cast<int64_t>(lower), static_cast<int64_t>(upper)};
}

// A polynomial as slope * atom + rest.
struct Line {
  Dim slope;
  Dim rest;

  Line(Dim dim, Dim atom) {
    const Division division = DividePolynomial(dim, atom);
    slope = division.quotient;
    rest = division.remainder;
  }
  std::optional<Dim> At(Dim value) const {
    const std::optional<Dim> product = ExactProduct(slope, value);
    if (!product) return std::nullopt;
    return *product + rest;
  }
};

// Each atom comes before those that it is made from, and a quotient before
// those by a factor of its divisor.
std::vector<Dim> AtomsOutermostFirst(Dim dim) {
  std::vector<Dim> atoms;
  for (const DimTerm& term : dim.terms()) {
    for (Dim factor : term.factors) {
      if (!absl::c_linear_search(atoms, factor)) atoms.push_back(factor);
    }
  }
  const auto key = [](Dim atom) {
    const Dim divisor = atom.AsAtom()->b;
    const size_t degree =
        divisor.is_constant() ? 0 : divisor.terms()[0].factors.size();
    return std::pair(atom.rep().depth,
                     std::pair(degree, divisor.rep().magnitude));
  };
  absl::c_stable_sort(atoms, [&](Dim a, Dim b) { return key(a) > key(b); });
  return atoms;
}

struct Fraction {
  Dim numerator;
  Dim divisor;
};

// The ways to read a FloorDiv, best first: x / (a * b) is also (x / a) / b,
// which relates it to an x / a among `atoms`.
std::vector<Fraction> Readings(const DimAtom& quotient,
                               const std::vector<Dim>& atoms) {
  std::vector<Fraction> readings;
  for (Dim other : atoms) {
    const DimAtom& inner = *other.AsAtom();
    if (inner.kind != Kind::kFloorDiv || inner.b == quotient.b ||
        inner.b == 1 || inner.b.lower() < 0) {
      continue;
    }
    const std::optional<Dim> rest = ExactQuotient(quotient.b, inner.b);
    if (!rest || rest->lower() < 0) continue;
    const Dim numerator = FloorDiv(quotient.a, inner.b);
    if (Line(numerator, other).slope != 0) {
      readings.push_back({numerator, *rest});
    }
  }
  readings.push_back({quotient.a, quotient.b});
  return readings;
}

// Finds a multiple of x - b * (x / b), whose terms bound each other.
std::optional<Interval> RemainderBounds(Dim dim,
                                        const std::vector<Dim>& atoms) {
  for (Dim atom : atoms) {
    const DimAtom& quotient = *atom.AsAtom();
    if (quotient.kind != Kind::kFloorDiv || quotient.b.lower() < 0) continue;
    const Line line(dim, atom);
    for (const auto& [numerator, divisor] : Readings(quotient, atoms)) {
      const std::optional<Dim> scale = ExactQuotient(line.slope, divisor);
      if (!scale) continue;
      const std::optional<Dim> whole = ExactProduct(*scale, numerator);
      if (!whole) continue;
      const Dim rest = line.rest + *whole;
      if (rest.terms().size() >= dim.terms().size() || IsExtreme(rest))
        continue;
      const Interval remainder{0, std::max<int64_t>((divisor - 1).upper(), 0)};
      return BoundsOf(rest) + BoundsOf(-*scale) * remainder;
    }
  }
  return std::nullopt;
}

// Bounds each side of a Choose apart.
std::optional<Interval> ChoiceBounds(Dim dim, const std::vector<Dim>& atoms) {
  constexpr size_t kMaxTruths = 4;
  std::vector<Dim> truths;
  for (Dim atom : atoms) {
    if (atom.lower() == 0 && atom.upper() == 1) truths.push_back(atom);
  }
  if (truths.size() > kMaxTruths) return std::nullopt;
  for (Dim truth : truths) {
    const Line line(dim, truth);
    if (line.slope.is_constant()) continue;
    const Dim chosen = line.slope + line.rest;
    if (IsExtreme(chosen)) continue;
    return Interval{std::min(line.rest.lower(), chosen.lower()),
                    std::max(line.rest.upper(), chosen.upper())};
  }
  return std::nullopt;
}

// Shows that a polynomial is not negative by replacing its atoms, from the
// outside in, with whichever of their symbolic bounds makes it smallest.
class Prover {
 public:
  void AssumePositive(Dim dim) {
    if (dim.lower() < 1 && !IsExtreme(dim) &&
        !absl::c_linear_search(positive_, dim)) {
      positive_.push_back(dim);
    }
  }

  void AssumeAxesExist(Dim dim) {
    if (!dim.has_axes()) return;
    ForEachLeaf(dim, [&](Dim leaf) {
      if (leaf.has_axes()) AssumePositive(leaf.AsAtom()->a);
    });
  }

  bool NonNegative(std::optional<Dim> dim) {
    if (!dim || IsExtreme(*dim)) return false;
    if (dim->lower() >= 0) return true;
    budget_ -= std::ssize(dim->terms());
    if (dim->upper() < 0 || budget_ < 0) return false;
    if (FollowsFromAssumptions(*dim)) return true;
    const std::vector<Dim> atoms = AtomsOutermostFirst(*dim);
    if (Eliminate(*dim, atoms[0], atoms)) return true;
    // min(a, b) - min(c, d) needs a different bound of the second in each case
    // of the first.
    const auto is_extremum = [](Dim atom) {
      const Kind kind = atom.AsAtom()->kind;
      return kind == Kind::kMin || kind == Kind::kMax;
    };
    return atoms.size() > 1 && is_extremum(atoms[0]) && is_extremum(atoms[1]) &&
           Eliminate(*dim, atoms[1], atoms);
  }

 private:
  static bool IsMonomial(Dim dim) {
    return dim.offset() == 0 && dim.terms().size() == 1 &&
           absl::c_all_of(dim.terms()[0].factors,
                          [](Dim factor) { return factor.lower() >= 0; });
  }

  int64_t LowerBound(Dim atom) const {
    for (Dim fact : positive_) {
      if (IsMonomial(fact) &&
          absl::c_linear_search(fact.terms()[0].factors, atom)) {
        return std::max<int64_t>(atom.lower(), 1);
      }
    }
    return atom.lower();
  }

  bool FollowsFromAssumptions(Dim dim) {
    for (Dim fact : std::vector<Dim>(positive_)) {
      if (fact.is_constant()) continue;
      if (const Dim slack = dim - fact + 1;
          !IsExtreme(slack) && slack.lower() >= 0) {
        return true;
      }
      if (IsMonomial(fact)) continue;
      // dim = fact * q + r is at least q + r when q is not negative.
      const auto [quotient, remainder] = DividePolynomial(dim, fact);
      if (quotient != 0 && remainder.is_constant() && NonNegative(quotient) &&
          NonNegative(quotient + remainder)) {
        return true;
      }
    }
    return false;
  }

  bool Eliminate(Dim dim, Dim variable, const std::vector<Dim>& atoms) {
    const DimAtom& atom = *variable.AsAtom();
    const Line line(dim, variable);
    const bool rises = NonNegative(line.slope);
    const bool falls = !rises && NonNegative(-line.slope);
    const auto holds_at = [&](Dim value) {
      return NonNegative(line.At(value));
    };
    switch (atom.kind) {
      case Kind::kAxis:
        return (falls || holds_at(0)) &&
               (rises || (!IsExtreme(atom.a) && holds_at(atom.a - 1)));
      case Kind::kFloorDiv:
        if ((rises || falls) && NonNegative(atom.b)) {
          AssumePositive(atom.b);
          for (const Fraction& fraction : Readings(atom, atoms)) {
            if (HoldsForQuotient(line, fraction, rises)) return true;
          }
        }
        break;
      case Kind::kMin:
      case Kind::kMax:
      case Kind::kBroadcast: {
        const bool either_will_do = (atom.kind == Kind::kMin && falls) ||
                                    (atom.kind == Kind::kMax && rises);
        if (either_will_do ? holds_at(atom.a) || holds_at(atom.b)
                           : holds_at(atom.a) && holds_at(atom.b)) {
          return true;
        }
        break;
      }
      default:
        break;
    }
    return (falls || holds_at(LowerBound(variable))) &&
           (rises || holds_at(atom.upper));
  }

  // divisor * quotient lies in (numerator - divisor, numerator].
  bool HoldsForQuotient(const Line& line, const Fraction& fraction,
                        bool rises) {
    const auto [numerator, divisor] = fraction;
    if (IsExtreme(numerator) || IsExtreme(divisor)) return false;
    const Dim worst = rises ? numerator - divisor + 1 : numerator;
    Line scaled = line;
    if (const std::optional<Dim> scale = ExactQuotient(line.slope, divisor)) {
      scaled.slope = *scale;
    } else {
      // For integers, x >= 0 exactly when divisor * (x + 1) - 1 >= 0.
      const std::optional<Dim> rest = ExactProduct(line.rest + 1, divisor);
      if (!rest) return false;
      scaled.rest = *rest - 1;
    }
    return NonNegative(scaled.At(worst));
  }

  std::vector<Dim> positive_;
  int64_t budget_ = 300;  // in terms looked at
};

bool ProvablyApart(Dim a, Dim b, int gap) {
  if (gap == 0 ? a.upper() <= b.lower() : a.upper() < b.lower()) return true;
  if (a == b) return gap == 0;
  if (a.lower() > b.upper() || IsExtreme(a) || IsExtreme(b)) return false;
  static auto* known = new absl::flat_hash_map<std::pair<Dim, Dim>, bool>;
  const std::pair key(a + gap, b);
  if (auto it = known->find(key); it != known->end()) return it->second;
  Prover prover;
  prover.AssumeAxesExist(a);
  prover.AssumeAxesExist(b);
  const bool holds = prover.NonNegative(b - key.first);
  known->emplace(key, holds);
  return holds;
}

}  // namespace

void ComputeBounds(Dim dim) {
  constexpr size_t kMaxRefinedTerms = 32;
  const Dim::Rep& rep = dim.rep();
  const Interval bounds =
      IsExtreme(dim) ? ExtremeBounds(dim) : TermwiseBounds(dim);
  rep.lower = bounds.lower;
  rep.upper = bounds.upper;
  rep.has_bounds = true;
  if (IsExtreme(dim) || rep.terms.size() < 2 ||
      rep.terms.size() > kMaxRefinedTerms) {
    return;
  }
  const std::vector<Dim> atoms = AtomsOutermostFirst(dim);
  std::optional<Interval> refined = RemainderBounds(dim, atoms);
  if (!refined) refined = ChoiceBounds(dim, atoms);
  if (!refined) return;
  rep.lower = std::max(rep.lower, refined->lower);
  rep.upper = std::min(rep.upper, refined->upper);
}

bool ProvablyRemainder(Dim value, Dim divisor, Dim context) {
  Prover prover;
  prover.AssumeAxesExist(context);
  if (divisor.lower() >= 0) prover.AssumePositive(divisor);
  return prover.NonNegative(value) && prover.NonNegative(divisor - 1 - value);
}

}  // namespace dim_internal

bool ProvablyLessEqual(Dim a, Dim b) {
  return dim_internal::ProvablyApart(a, b, 0);
}

bool ProvablyLess(Dim a, Dim b) { return dim_internal::ProvablyApart(a, b, 1); }

}  // namespace kiln
