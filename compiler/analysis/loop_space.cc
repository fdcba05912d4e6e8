#include "compiler/analysis/loop_space.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/math/expand.h"
#include "compiler/support/check.h"

namespace kiln {
namespace {

std::vector<Dim> DimsIn(absl::Span<Expr* const> exprs) {
  std::vector<Dim> dims;
  for (const Expr* expr : exprs) {
    Visit(*expr, [&](const Expr& e) {
      const std::optional<Dim> dim = e.AsDim();
      if (dim && dim->has_axes()) dims.push_back(*dim);
    });
  }
  return dims;
}

// A divisor of the axis's extent by which `dim` divides the axis.
std::optional<Dim> FindDivisor(Dim dim, Dim axis) {
  for (const DimTerm& term : dim.terms()) {
    for (Dim factor : term.factors) {
      if (IsAxis(factor) || !UsesAxis(factor, Position(axis))) continue;
      const DimAtom& atom = *factor.AsAtom();
      if (std::optional<Dim> inner = FindDivisor(atom.a, axis)) return inner;
      if (atom.kind != DimAtom::Kind::kFloorDiv || atom.b.has_axes() ||
          atom.b.lower() < 0 || AxisStride(atom.a, Position(axis)) != Dim(1)) {
        continue;
      }
      const Dim quotient = FloorDiv(Extent(axis), atom.b);
      if (quotient != Dim(1) && quotient * atom.b == Extent(axis)) {
        return atom.b;
      }
    }
  }
  return std::nullopt;
}

void SplitAxes(LoopSpace& space, std::vector<Dim>& axes,
               absl::Span<Expr* const> exprs) {
  constexpr int kMostSplits = 8;
  int splits = 0;
  std::vector<Dim> dims = DimsIn(exprs);
  for (size_t k = 0; k < axes.size() && splits < kMostSplits;) {
    std::optional<Dim> divisor;
    for (size_t d = 0; d < dims.size() && !divisor; ++d) {
      divisor = FindDivisor(dims[d], axes[k]);
    }
    if (!divisor) {
      ++k;
      continue;
    }
    const Dim outer = space.NewAxis(FloorDiv(Extent(axes[k]), *divisor));
    const Dim inner = space.NewAxis(*divisor);
    for (Expr* expr : exprs) {
      *expr = ReplaceAxis(*expr, axes[k], outer * *divisor + inner);
    }
    axes[k] = inner;
    axes.insert(axes.begin() + static_cast<std::ptrdiff_t>(k), outer);
    dims = DimsIn(exprs);
    ++splits;
  }
}

bool StepAsOne(absl::Span<const Dim> dims, Dim outer, Dim inner) {
  return std::ranges::all_of(dims, [&](Dim dim) {
    const std::optional<Dim> big = AxisStride(dim, Position(outer));
    const std::optional<Dim> small = AxisStride(dim, Position(inner));
    return big && small && !small->has_axes() && *big == *small * Extent(inner);
  });
}

void MergeAxes(LoopSpace& space, std::vector<Dim>& axes,
               absl::Span<Expr* const> exprs) {
  std::vector<Dim> dims = DimsIn(exprs);
  for (size_t k = axes.size(); k-- > 1;) {
    const Dim outer = axes[k - 1];
    const Dim inner = axes[k];
    if (!StepAsOne(dims, outer, inner)) continue;
    const Dim merged = space.NewAxis(Extent(outer) * Extent(inner));
    for (Expr* expr : exprs) {
      *expr = ReplaceAxes(*expr, {outer, inner}, {0, merged});
    }
    axes[k - 1] = merged;
    axes.erase(axes.begin() + static_cast<std::ptrdiff_t>(k));
    dims = DimsIn(exprs);
  }
}

}  // namespace

Value LoopSpace::Flat(const Value& value) {
  static const Dim kUnbounded = Dim::RuntimeSymbol("flat");
  auto [entry, added] = flat_.try_emplace(value);
  if (added) {
    entry->second = Value(value.dtype(), {kUnbounded, kUnbounded});
    original_[entry->second] = value;
  }
  return entry->second;
}

Expr LoopSpace::Lower(const Expr& expr) {
  return Rewrite(ExpandMath(expr, target_), [&](const Expr& e) {
    if (e.op() != Op::kLoad) return e;
    const Value& source = e.source();
    const auto inlay = inlays_.find(source);
    Expr data = Dim(0);
    Dim fixed = 0;
    Dim stride = 1;
    for (int k = source.rank() - 1; k >= 0; --k) {
      if (const std::optional<Dim> index = e.operand(k).AsDim()) {
        fixed = fixed + *index * stride;
      } else {
        data = data + e.operand(k) * Expr(stride);
      }
      const bool has_gaps = inlay != inlays_.end() && inlay->second.axis == k;
      stride = stride * (has_gaps ? inlay->second.extent : source.dim(k));
    }
    return Load(Flat(source), std::vector<Expr>{data, fixed});
  });
}

Dim LoopSpace::NewAxis(Dim extent) {
  return Dim::Axis(next_position_++, extent);
}

const Expr& DataOffset(const Expr& lowered_load) {
  return lowered_load.operand(0);
}

Dim FixedOffset(const Expr& lowered_load) {
  const std::optional<Dim> offset = lowered_load.operand(1).AsDim();
  KILN_CHECK(offset.has_value());
  return offset.value_or(0);
}

Expr LookedUpByte(const Expr& lowered_load) {
  const Expr& data = DataOffset(lowered_load);
  return data.op() == Op::kCast && data.operand(0).dtype() == DType::kU8 &&
                 FixedOffset(lowered_load) == Dim(0)
             ? data.operand(0)
             : Expr();
}

bool LooksUpWholeVectors(const Target& target, const Expr& lowered) {
  return target.has_byte_lookup && lowered.op() == Op::kLoad &&
         (lowered.dtype() == DType::kU8 || lowered.dtype() == DType::kI8) &&
         LookedUpByte(lowered);
}

std::optional<Dim> Stride(const Expr& lowered_load, Dim axis) {
  if (!IsAxis(axis)) return Dim(0);
  if (Uses(DataOffset(lowered_load), axis)) return std::nullopt;
  return AxisStride(FixedOffset(lowered_load), Position(axis));
}

std::vector<Dim> SimplifyAxes(LoopSpace& space, absl::Span<const Dim> axes,
                              absl::Span<Expr* const> exprs) {
  std::vector<Dim> result = ProperAxes(axes);
  SplitAxes(space, result, exprs);
  MergeAxes(space, result, exprs);
  return result;
}

int CountGathers(const Expr& expr, Dim axis) {
  return static_cast<int>(
      std::ranges::count_if(Loads(expr), [&](const Expr& e) {
        const std::optional<Dim> stride = Stride(e, axis);
        return stride != Dim(0) && stride != Dim(1) && !LookedUpByte(e);
      }));
}

int ChooseLanes(const Target& target, const Expr& expr, Dim axis) {
  constexpr int kWorkThatPaysForAGather = 3;
  if (LooksUpWholeVectors(target, expr))
    return ChooseLanes(target, LookedUpByte(expr), axis);
  // An index that depends on data is worked out lane by lane too.
  if (!IsAxis(axis) ||
      (expr.op() == Op::kLoad && CountGathers(expr, axis) > 0) ||
      CountGathers(expr, axis) * kWorkThatPaysForAGather > Cost(expr)) {
    return 1;
  }
  int bytes = ByteSize(expr.dtype());
  Visit(expr, [&](const Expr& e) {
    // Integers are often only indices, so four bytes is as far as they count.
    const int size = ByteSize(e.dtype());
    if (e.op() == Op::kDim || size <= bytes || !Uses(e, axis)) return;
    bytes = IsFloat(e.dtype()) ? size : std::max(bytes, std::min(size, 4));
  });
  return target.Lanes(bytes);
}

}  // namespace kiln
