#include "compiler/kernels/nest.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/analysis/access.h"

namespace kiln::kernels {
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

void SplitAxes(Frame& frame, std::vector<Dim>& axes,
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
    const Dim outer = frame.NewAxis(FloorDiv(Extent(axes[k]), *divisor));
    const Dim inner = frame.NewAxis(*divisor);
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

void MergeAxes(Frame& frame, std::vector<Dim>& axes,
               absl::Span<Expr* const> exprs) {
  std::vector<Dim> dims = DimsIn(exprs);
  for (size_t k = axes.size(); k-- > 1;) {
    const Dim outer = axes[k - 1];
    const Dim inner = axes[k];
    if (!StepAsOne(dims, outer, inner)) continue;
    const Dim merged = frame.NewAxis(Extent(outer) * Extent(inner));
    for (Expr* expr : exprs) {
      *expr = ReplaceAxes(*expr, {outer, inner}, {0, merged});
    }
    axes[k - 1] = merged;
    axes.erase(axes.begin() + static_cast<std::ptrdiff_t>(k));
    dims = DimsIn(exprs);
  }
}

}  // namespace

std::vector<Dim> SimplifyAxes(Frame& frame, absl::Span<const Dim> axes,
                              absl::Span<Expr* const> exprs) {
  std::vector<Dim> result = ProperAxes(axes);
  SplitAxes(frame, result, exprs);
  MergeAxes(frame, result, exprs);
  return result;
}

int CountGathers(const Expr& expr, Dim axis) {
  return static_cast<int>(
      std::ranges::count_if(Loads(expr), [&](const Expr& e) {
        const std::optional<Dim> stride = Stride(e, axis);
        return stride != Dim(0) && stride != Dim(1);
      }));
}

int ChooseLanes(const Target& target, const Expr& expr, Dim axis) {
  constexpr int kWorkThatPaysForAGather = 3;
  if (!IsAxis(axis) ||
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

void ForEachPoint(Emitter& e, absl::Span<const Dim> axes, const Expr& invariant,
                  PointBody body) {
  if (axes.empty()) {
    body(e);
    return;
  }
  loops::LoopBuilder& b = e.builder();
  if (invariant) e.Hoist(invariant);
  b.For(b.Index(0), e.Index(Extent(axes[0])), 1, [&](Reg i) {
    Emitter inner = e.With(axes[0], i);
    ForEachPoint(inner, axes.subspan(1), invariant, body);
  });
}

void ForEachTask(Emitter& e, absl::Span<const Dim> axes, TaskRange range,
                 PointBody body) {
  if (!range.begin || axes.empty()) {
    ForEachPoint(e, axes, Expr(), body);
    return;
  }
  e.builder().For(range.begin, range.end, 1, [&](Reg task) {
    Emitter inner = e.WithFlat(axes, task);
    body(inner);
  });
}

Dim ForEachPointInTasks(Emitter& e, absl::Span<const Dim> axes, TaskRange range,
                        const Expr& invariant, PointBody body) {
  // A symbol may well be 1, as a batch size is, so it does not count.
  constexpr int64_t kEnoughTasks = 12;
  size_t count = 0;
  int64_t tasks = 1;
  int symbolic = 0;
  while (count < axes.size() && tasks < kEnoughTasks && symbolic < 2) {
    const Dim extent = Extent(axes[count++]);
    tasks *= extent.AsConstant().value_or(1);
    symbolic += extent.is_constant() ? 0 : 1;
  }
  if (invariant) e.Hoist(invariant);
  ForEachTask(e, axes.first(count), range, [&](Emitter& task) {
    ForEachPoint(task, axes.subspan(count), invariant, body);
  });
  return Product(Extents(axes.first(count)));
}

Stretch Whole(Emitter& e, Dim axis) {
  constexpr int64_t kAnyStep = 64;
  const Dim extent = Extent(axis);
  Stretch stretch{e.builder().Index(0), e.Index(extent), std::nullopt};
  if (std::ranges::all_of(extent.terms(), [](const DimTerm& term) {
        return term.coefficient % kAnyStep == 0;
      })) {
    stretch.residue = (extent.offset() % kAnyStep + kAnyStep) % kAnyStep;
  }
  return stretch;
}

void ForEachVector(Emitter& e, Dim axis, const Stretch& stretch, int lanes,
                   int most_vectors,
                   absl::FunctionRef<void(Emitter&, int vectors)> body) {
  loops::LoopBuilder& b = e.builder();
  Reg position = stretch.begin;
  const auto emit = [&](Reg at, int width, int vectors) {
    Emitter inner = e.With(axis, at, width);
    body(inner, vectors);
  };
  // Covers as much of the rest as whole steps do.
  const auto loop = [&](int width, int vectors) {
    const int step = width * vectors;
    const Reg steps =
        b.DivPositive(b.Sub(stretch.end, position), b.Index(step));
    const Reg end = b.Add(position, b.Mul(steps, b.Index(step)));
    if (b.KnownInt(steps) == 1) {
      emit(position, width, vectors);
    } else if (b.KnownInt(steps) != 0) {
      b.For(position, end, step, [&](Reg i) { emit(i, width, vectors); });
    }
    position = end;
  };
  loop(lanes, most_vectors);
  const std::optional<int64_t> left = b.KnownInt(b.Sub(stretch.end, position));
  if (left && *left >= lanes) {
    loop(lanes, static_cast<int>(*left / lanes));
  } else if (!left && most_vectors > 1) {
    loop(lanes, 1);
  }
  if (!stretch.residue) {
    if (lanes > 1) loop(1, 1);
    return;
  }
  for (int width = lanes / 2; width >= 1; width /= 2) {
    if ((*stretch.residue & width) == 0) continue;
    emit(position, width, 1);
    position = b.Add(position, b.Index(width));
  }
}

Dim ForEachRow(Emitter& e, absl::Span<const Dim> axes, TaskRange range,
               const Expr& invariant,
               absl::FunctionRef<void(Emitter&, const Stretch&)> body) {
  constexpr int64_t kChunk = 256;
  loops::LoopBuilder& b = e.builder();
  const Dim last = axes.empty() ? Dim(0) : axes.back();
  const auto row = [&](Emitter& at, const Stretch& stretch) {
    if (invariant) at.Hoist(invariant);
    body(at, stretch);
  };
  if (axes.size() == 1 && range.begin && Extent(last).upper() > kChunk) {
    Stretch stretch = Whole(e, last);
    stretch.begin = b.Mul(range.begin, b.Index(kChunk));
    stretch.end = b.Min(stretch.end, b.Mul(range.end, b.Index(kChunk)));
    if (stretch.residue != 0) stretch.residue.reset();
    row(e, stretch);
    return CeilDiv(Extent(last), kChunk);
  }
  return ForEachPointInTasks(e, axes.first(axes.empty() ? 0 : axes.size() - 1),
                             range, invariant,
                             [&](Emitter& at) { row(at, Whole(at, last)); });
}

}  // namespace kiln::kernels
