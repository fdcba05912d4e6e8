// FloorDiv and its canonical form.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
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

std::optional<DimTerm> DivideTerm(const DimTerm& term, const DimTerm& divisor) {
  if (term.coefficient % divisor.coefficient != 0) return std::nullopt;
  DimTerm quotient{term.coefficient / divisor.coefficient, {}};
  size_t matched = 0;
  for (Dim factor : term.factors) {
    if (matched < divisor.factors.size() &&
        factor == divisor.factors[matched]) {
      ++matched;
    } else {
      quotient.factors.push_back(factor);
    }
  }
  if (matched < divisor.factors.size()) return std::nullopt;
  return quotient;
}

Division DivideByTerm(Dim dim, const DimTerm& divisor) {
  std::vector<DimTerm> multiples;
  std::vector<DimTerm> others;
  for (const DimTerm& term : dim.terms()) {
    if (std::optional<DimTerm> quotient = DivideTerm(term, divisor)) {
      multiples.push_back(*std::move(quotient));
    } else {
      others.push_back(term);
    }
  }
  const int64_t whole = divisor.factors.empty()
                            ? FloorDivide(dim.offset(), divisor.coefficient)
                            : 0;
  return {MakePolynomial(whole, std::move(multiples)),
          MakePolynomial(dim.offset() - (whole * divisor.coefficient),
                         std::move(others))};
}

DimTerm CommonFactor(const DimTerm& a, const DimTerm& b) {
  DimTerm common{std::gcd(a.coefficient, b.coefficient), {}};
  std::vector<Dim> unmatched = b.factors;
  for (Dim factor : a.factors) {
    if (auto it = absl::c_find(unmatched, factor); it != unmatched.end()) {
      common.factors.push_back(factor);
      unmatched.erase(it);
    }
  }
  return common;
}

// Proper factors of `divisor` by which part of `numerator` may be a multiple.
std::vector<Dim> CandidateFactors(Dim numerator, Dim divisor) {
  constexpr size_t kMaxCandidates = 12;
  DimTerm content = divisor.offset() != 0 ? DimTerm{divisor.offset(), {}}
                                          : divisor.terms()[0];
  for (const DimTerm& term : divisor.terms()) {
    content = CommonFactor(content, term);
  }
  std::vector<DimTerm> monomials = {content};
  std::vector<Dim> candidates;
  const auto add = [&](Dim factor) {
    const bool is_new = factor != 1 && factor != divisor &&
                        candidates.size() < kMaxCandidates &&
                        !absl::c_linear_search(candidates, factor);
    if (is_new) candidates.push_back(factor);
    return is_new;
  };
  for (const DimTerm& term : numerator.terms()) {
    for (size_t i = 0, count = monomials.size(); i < count; ++i) {
      DimTerm common = CommonFactor(monomials[i], term);
      if (add(MakePolynomial(0, {common}))) monomials.push_back(common);
    }
  }
  if (!divisor.is_constant() && numerator.has_axes()) {
    ForEachLeaf(numerator, [&](Dim leaf) {
      const Dim extent = leaf.AsAtom()->a;
      if (!extent.is_constant() && ExactQuotient(divisor, extent)) add(extent);
    });
  }
  return candidates;
}

// The quotient of a remainder, if it is the same number everywhere.
std::optional<Dim> ConstantQuotient(Dim remainder, Dim divisor, Dim context) {
  if (remainder == 0) return 0;
  if (divisor.is_constant() && remainder.lower() != kNoLowerBound &&
      remainder.upper() != kNoUpperBound) {
    const int64_t lowest = FloorDivide(remainder.lower(), divisor.constant());
    if (lowest == FloorDivide(remainder.upper(), divisor.constant())) {
      return lowest;
    }
  }
  for (const int quotient : {0, -1}) {
    if (ProvablyRemainder(remainder - (divisor * quotient), divisor, context)) {
      return quotient;
    }
  }
  return std::nullopt;
}

Dim MakeQuotient(Dim a, Dim b) {
  const int64_t lower = a.lower();
  const int64_t upper = a.upper();
  if (b.lower() < 0) {
    const int64_t reach =
        lower == kNoLowerBound ? kNoUpperBound : std::max(upper, -lower);
    return MakeAtom(Kind::kFloorDiv, a, b,
                    reach == kNoUpperBound ? kNoLowerBound : -reach, reach);
  }
  const int64_t least = std::max<int64_t>(b.lower(), 1);
  const int64_t most = std::max<int64_t>(b.upper(), 1);
  int64_t low = lower == kNoLowerBound
                    ? lower
                    : FloorDivide(lower, lower < 0 ? least : most);
  int64_t high = upper == kNoUpperBound
                     ? upper
                     : FloorDivide(upper, upper < 0 ? most : least);
  if (b.lower() == 0) {
    low = std::min<int64_t>(low, 0);
    high = std::max<int64_t>(high, 0);
  }
  return MakeAtom(Kind::kFloorDiv, a, b, low, high);
}

// (g * x + y) / (g * h) is x / h when 0 <= y < g.
std::optional<Dim> CancelFactor(Dim a, Dim b, Dim context) {
  for (Dim factor : CandidateFactors(a, b)) {
    const std::optional<Dim> rest = ExactQuotient(b, factor);
    if (!rest) continue;
    const auto [quotient, remainder] = DividePolynomial(a, factor);
    if (remainder == 0) return FloorDiv(quotient, *rest);
    if (rest->lower() < 0) continue;
    if (std::optional<Dim> carry =
            ConstantQuotient(remainder, factor, context)) {
      return FloorDiv(quotient + *carry, *rest);
    }
  }
  return std::nullopt;
}

// (x / c + y) / b is (x + c * y) / (c * b).
std::optional<Dim> MergeQuotients(Dim a, Dim b) {
  if (b.lower() < 0) return std::nullopt;
  std::optional<Dim> found;
  for (const DimTerm& term : a.terms()) {
    const DimAtom& atom = *term.factors[0].AsAtom();
    if (term.coefficient == 1 && term.factors.size() == 1 &&
        atom.kind == Kind::kFloorDiv && atom.b.lower() >= 0 && atom.b != 1 &&
        !MayOverflow(atom.a)) {
      if (found) return std::nullopt;
      found = term.factors[0];
    }
  }
  if (!found) return std::nullopt;
  const DimAtom& inner = *found->AsAtom();
  const std::optional<Dim> others = ExactProduct(a - *found, inner.b);
  const std::optional<Dim> divisor = ExactProduct(b, inner.b);
  // A quotient left in the numerator would merge again, and multiply without
  // end.
  if (!others || !divisor || others->rep().depth > found->rep().depth) {
    return std::nullopt;
  }
  return FloorDiv(inner.a + *others, *divisor);
}

Dim SimplifyQuotient(Dim a, Dim b) {
  if (MayOverflow(a) || IsExtreme(b)) return MakeQuotient(a, b);
  if (b.upper() < 0 && !MayOverflow(b)) return FloorDiv(-a, -b);
  const auto [quotient, remainder] = DividePolynomial(a, b);
  std::optional<Dim> rest = ConstantQuotient(remainder, b, a);
  if (!rest) rest = CancelFactor(remainder, b, a);
  if (!rest) rest = MergeQuotients(remainder, b);
  return quotient + (rest ? *rest : MakeQuotient(remainder, b));
}

}  // namespace

int64_t FloorDivide(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return static_cast<int64_t>(-static_cast<uint64_t>(a));
  return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Division DividePolynomial(Dim a, Dim b) {
  constexpr int kMaxSteps = 16;
  if (IsExtreme(a) || IsExtreme(b)) return {0, a};
  if (b.is_constant()) return DivideByTerm(a, {b.offset(), {}});
  if (b.terms().size() == 1 && b.offset() == 0) {
    return DivideByTerm(a, b.terms()[0]);
  }
  Division division{0, a};
  for (int step = 0; step < kMaxSteps && !IsExtreme(division.remainder);
       ++step) {
    const Dim part = DivideByTerm(division.remainder, b.terms()[0]).quotient;
    const std::optional<Dim> multiple = ExactProduct(part, b);
    if (part == 0 || !multiple) break;
    division = {division.quotient + part, division.remainder - *multiple};
  }
  return division;
}

std::optional<Dim> ExactQuotient(Dim a, Dim b) {
  if (b == 0) return std::nullopt;
  const Division division = DividePolynomial(a, b);
  if (division.remainder != 0) return std::nullopt;
  return division.quotient;
}

}  // namespace dim_internal

Dim FloorDiv(Dim a, Dim b) {
  if (a.is_constant() && b.is_constant()) {
    return dim_internal::FloorDivide(a.constant(), b.constant());
  }
  if (a == 0 || b == 0) return 0;
  if (b == 1) return a;
  static auto* known = new absl::flat_hash_map<std::pair<Dim, Dim>, Dim>;
  if (auto it = known->find(std::pair(a, b)); it != known->end()) {
    return it->second;
  }
  const Dim quotient = dim_internal::SimplifyQuotient(a, b);
  known->emplace(std::pair(a, b), quotient);
  return quotient;
}

Dim CeilDiv(Dim a, Dim b) {
  if (b.lower() > 0 && !dim_internal::MayOverflow(a)) {
    return FloorDiv(a - 1, b) + 1;
  }
  if (!dim_internal::MayOverflow(a)) return -FloorDiv(-a, b);
  return FloorDiv(a, b) + 1 - IsEqual(Mod(a, b), 0);
}

Dim Mod(Dim a, Dim b) { return a - (b * FloorDiv(a, b)); }

}  // namespace kiln
