// The half of Emitter that evaluates Dims.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/analysis/access.h"
#include "compiler/kernels/emitter.h"
#include "compiler/support/check.h"

namespace kiln::kernels {
namespace {

bool FitsI32(Dim dim) {
  return dim.lower() >= std::numeric_limits<int32_t>::min() &&
         dim.upper() <= std::numeric_limits<int32_t>::max();
}

// Whether the value is about as large as an index into some tensor.
bool IsIndexSized(Dim dim) {
  constexpr int64_t kSmall = 1 << 16;
  const auto small = [](int64_t x) { return x > -kSmall && x < kSmall; };
  return !dim.has_runtime_symbols() && small(dim.offset()) &&
         std::ranges::all_of(dim.terms(), [&](const DimTerm& term) {
           return term.coefficient >= -4 && term.coefficient <= 4 &&
                  term.factors.size() == 1 &&
                  (IsAxis(term.factors[0]) || term.factors[0].AsAtom()->kind ==
                                                  DimAtom::Kind::kInputSymbol);
         });
}

}  // namespace

bool Emitter::IsVector(Dim dim) const {
  return lanes_ > 1 && UsesAxis(dim, Position(vector_axis_));
}

int Emitter::Depth(Dim dim) const {
  int depth = 0;
  if (!dim.has_axes()) return depth;
  ForEachLeaf(dim, [&](Dim leaf) {
    if (!IsAxis(leaf)) return;
    const auto binding =
        std::ranges::find(bindings_, Position(leaf), &Binding::position);
    depth = std::max(depth, static_cast<int>(binding - bindings_.begin()) + 1);
  });
  return depth;
}

DType Emitter::NarrowestType(absl::Span<const Dim> dims, bool vector) const {
  const DType index = builder().index_type().element;
  if (std::ranges::all_of(dims, FitsI32)) return vector ? DType::kI32 : index;
  return std::ranges::all_of(dims, IsIndexSized) ? index : DType::kI64;
}

Reg Emitter::Index(Dim dim) {
  return EmitDim(dim, builder().index_type().element, false);
}

void Emitter::HoistSymbolic(Dim dim) {
  for (const DimTerm& term : dim.terms()) {
    for (Dim factor : term.factors) {
      if (!factor.has_axes()) {
        EmitDim(factor, DType::kI64, false);
      } else {
        HoistSymbolic(factor.AsAtom()->a);
        HoistSymbolic(factor.AsAtom()->b);
      }
    }
  }
}

Reg Emitter::EmitDim(Dim dim, DType type, bool vector) {
  if (dim.is_constant()) {
    return builder().Constant(Scalar::FromInt(type, dim.constant()));
  }
  vector = vector && IsVector(dim);
  const std::pair key(dim, static_cast<int>(type) * 2 + (vector ? 1 : 0));
  if (auto found = dims_.find(key); found != dims_.end()) return found->second;
  const Reg value = dim.AsAtom() != nullptr ? EmitAtom(dim, type, vector)
                                            : EmitPolynomial(dim, type, vector);
  dims_[key] = value;
  return value;
}

// Sums from the outermost loop inwards, so that partial sums can be hoisted.
// Wrapping makes the low bits right in any type.
Reg Emitter::EmitPolynomial(Dim dim, DType type, bool vector) {
  loops::LoopBuilder& b = builder();
  using Ranked = std::pair<int, Dim>;
  std::vector<std::pair<int, Reg>> terms;
  for (const DimTerm& term : dim.terms()) {
    std::vector<Ranked> factors;
    for (Dim factor : term.factors) factors.emplace_back(Depth(factor), factor);
    std::ranges::stable_sort(factors, {}, &Ranked::first);
    Reg product = EmitDim(term.coefficient, type, false);
    for (const auto& [depth, factor] : factors) {
      product = b.Mul(product, EmitDim(factor, type, vector));
    }
    terms.emplace_back(factors.back().first, product);
  }
  std::ranges::stable_sort(terms, {}, &std::pair<int, Reg>::first);
  Reg sum = EmitDim(0, type, false);
  for (const auto& [depth, term] : terms) sum = b.Add(sum, term);
  return b.Add(sum, EmitDim(dim.offset(), type, false));
}

Reg Emitter::EmitAtom(Dim dim, DType type, bool vector) {
  loops::LoopBuilder& b = builder();
  const DimAtom& atom = *dim.AsAtom();
  if (atom.kind == DimAtom::Kind::kAxis) {
    const auto binding =
        std::ranges::find(bindings_, atom.position, &Binding::position);
    if (binding == bindings_.end()) KILN_BUG(absl::StrCat("unbound ", dim));
    const Reg first = b.Cast(type, binding->value);
    return vector ? b.Add(first, b.Iota({type, lanes_})) : first;
  }
  const DType exact =
      dim.has_axes() ? NarrowestType({atom.a, atom.b}, vector) : DType::kI64;
  if (exact != type) return b.Cast(type, EmitDim(dim, exact, vector));
  if (atom.kind == DimAtom::Kind::kInputSymbol ||
      atom.kind == DimAtom::Kind::kRuntimeSymbol) {
    return b.Cast(type, frame_->Symbol(dim));
  }
  const Reg x = EmitDim(atom.a, type, vector);
  const Reg y = EmitDim(atom.b, type, vector);
  const Reg zero = EmitDim(0, type, false);
  switch (atom.kind) {
    case DimAtom::Kind::kMin:
      return b.Min(x, y);
    case DimAtom::Kind::kMax:
      return b.Max(x, y);
    case DimAtom::Kind::kBroadcast:
      return b.Select(b.Apply(Op::kEq, {x, EmitDim(1, type, false)}), y, x);
    default:
      break;
  }
  if (!vector && atom.a.lower() >= 0 && atom.b.lower() > 0) {
    return b.DivPositive(x, y);
  }
  const Reg remainder = b.Apply(Op::kRem, {x, y});
  const Reg rounded_up =
      b.Apply(Op::kAnd, {b.Apply(Op::kNe, {remainder, zero}),
                         b.Less(b.Apply(Op::kXor, {remainder, y}), zero)});
  return b.Sub(b.Apply(Op::kDiv, {x, y}), b.Cast(type, rounded_up));
}

}  // namespace kiln::kernels
