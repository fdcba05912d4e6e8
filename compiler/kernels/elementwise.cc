// Kernels that compute each element on its own: Map and Concat.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/kernels/generators.h"

namespace kiln::kernels {
namespace {

// Leaves a guard that holds for a whole row outside the row's loop.
void StoreGuardedRow(Emitter& e, Dim axis, const Stretch& stretch,
                     const Expr& value, const Expr& destination) {
  if (value.op() != Op::kGuard || Uses(value.operand(0), axis)) {
    StoreRow(e, axis, stretch, value, destination);
    return;
  }
  const auto side = [&](int operand) {
    return [&, operand] {
      Emitter inner = e;
      inner.Hoist(value.operand(operand));
      StoreGuardedRow(inner, axis, stretch, value.operand(operand),
                      destination);
    };
  };
  e.builder().If(e.Emit(value.operand(0)), side(1), side(2));
}

// The stride of a load along an axis, if only a run tells it.
std::optional<Dim> OpenStride(const Expr& e, Dim axis) {
  if (e.op() != Op::kLoad) return std::nullopt;
  const std::optional<Dim> stride = Stride(e, axis);
  if (!stride || stride->is_constant() || stride->has_axes()) {
    return std::nullopt;
  }
  return stride;
}

Expr WithStride(const Expr& load, Dim axis, Dim from, Dim to) {
  return load.WithOperands(
      {DataOffset(load), FixedOffset(load) + (to - from) * axis});
}

// Tests the strides that only a run tells, so that vectors are loaded whole: an
// operand that may be broadcast has a stride of 0 or 1, and a slice's step is
// nearly always 1.
Expr ResolveStrides(const Expr& value, Dim axis) {
  const Expr general = Rewrite(value, [&](const Expr& e) {
    const std::optional<Dim> stride = OpenStride(e, axis);
    if (!stride || stride->lower() < 0 || stride->upper() > 1) return e;
    return Guard(Eq(*stride, 1), WithStride(e, axis, *stride, 1),
                 WithStride(e, axis, *stride, 0));
  });
  Expr all_one = Expr::Bool(true);
  const Expr usual = Rewrite(general, [&](const Expr& e) {
    const std::optional<Dim> stride = OpenStride(e, axis);
    // One that cannot be negative is the length of a row, not a step.
    if (!stride || stride->lower() >= 0 || !CanBeOne(*stride)) return e;
    all_one = all_one & Eq(*stride, 1);
    return WithStride(e, axis, *stride, 1);
  });
  return Guard(all_one, usual, general);
}

// In each row of a concatenation, `size` elements from `start` on.
struct Part {
  Reg address;
  Dim start;
  Dim size;
};

void CopyPart(Emitter& at, const Part& part, const Value& output, Dim row) {
  Frame& frame = at.frame();
  loops::LoopBuilder& b = at.builder();
  const Value rows(output.dtype(), {Extent(row), part.size});
  frame.Bind(rows, part.address);
  const Dim column = frame.NewAxis(part.size);
  const Expr from = frame.Lower(rows(row, column));
  const Expr to = frame.Lower(output(row, part.start + column));
  // The plan may have had the producer write its part in place.
  const Reg misplaced =
      b.Apply(Op::kNe, {at.SpeculativeAddress(ReplaceAxis(from, column, 0)),
                        at.SpeculativeAddress(ReplaceAxis(to, column, 0))});
  b.If(misplaced, [&] {
    Emitter inner = at;
    StoreRow(inner, column, Whole(inner, column), from, to);
  });
}

// One loop over a table of the parts: LLVM is slow on many loops whose
// addresses are long sums of symbols.
void CopyListedParts(Emitter& e, absl::Span<const Part> parts,
                     const Value& output, Dim row, TaskRange range) {
  constexpr int64_t kField = 8;
  constexpr int64_t kEntry = 3 * kField;
  loops::LoopBuilder& b = e.builder();
  const Reg table = b.Stack(std::ssize(parts) * kEntry, kField);
  int64_t bytes = 0;
  for (const Part& part : parts) {
    for (const Reg field :
         {part.address, e.Emit(part.start), e.Emit(part.size)}) {
      b.Store(b.Offset(table, bytes), field);
      bytes += kField;
    }
  }
  ForEachTask(e, ProperAxes({row}), range, [&](Emitter& task) {
    b.For(b.Index(0), b.Index(bytes), kEntry, [&](Reg offset) {
      const Reg entry = b.Offset(table, offset);
      const auto number = [&](int field) {
        const Dim symbol = Dim::RuntimeSymbol("part");
        e.frame().Bind(symbol,
                       b.Load({DType::kI64}, b.Offset(entry, field * kField)));
        return symbol;
      };
      Emitter at = task;
      CopyPart(at,
               {b.Load(loops::Type::Pointer(), entry), number(1), number(2)},
               output, row);
    });
  });
}

}  // namespace

void StoreRow(Emitter& e, Dim axis, const Stretch& stretch, const Expr& value,
              const Expr& destination) {
  // Short bodies are unrolled to hide the loop, longer ones to hide latency.
  constexpr int kLongBody = 80;
  const int lanes = ChooseLanes(e.target(), value, axis);
  const bool plain = e.target().optimize_size || Cost(value) > kLongBody ||
                     (lanes > 1 && CountGathers(value, axis) > 0);
  const int unroll = plain ? 1 : (e.target().has_engine ? 2 : 4);
  constexpr int kCostlyBody = 8;
  const bool masks = Cost(value) >= kCostlyBody &&
                     SuitsMask(e.target(), axis, {value, destination});
  ForEachVector(
      e, axis, stretch, lanes, unroll,
      [&](Emitter& at, int vectors) {
        std::vector<Expr> values;
        values.reserve(vectors);
        for (int v = 0; v < vectors; ++v) {
          values.push_back(Shift(value, axis, int64_t{v} * at.lanes()));
        }
        const std::vector<Reg> results = at.EmitTogether(values);
        for (int v = 0; v < vectors; ++v) {
          at.Store(Shift(destination, axis, int64_t{v} * at.lanes()),
                   results[v]);
        }
      },
      masks);
}

Dim EmitMap(Emitter& e, absl::Span<const Dim> axes, const Expr& body,
            const Expr& destination, TaskRange range) {
  Expr value = e.frame().Lower(body);
  Expr place = e.frame().Lower(destination);
  std::vector<Dim> loops = SimplifyAxes(e.frame(), axes, {&value, &place});
  const Dim last = loops.empty() ? Dim(0) : loops.back();
  if (loops.size() > 1 &&
      Interleaves(e.target(), loops.end()[-2], last, value, place)) {
    loops.pop_back();
    return ForEachRow(
        e, loops, range, value, [&](Emitter& row, const Stretch& stretch) {
          StoreInterleaved(row, loops.back(), stretch, last, value, place);
        });
  }
  if (const std::optional<Dim> tasks =
          EmitTransposingMap(e, loops, value, place, range)) {
    return *tasks;
  }
  if (const std::optional<Dim> tasks =
          EmitPaddingMap(e, loops, value, place, range)) {
    return *tasks;
  }
  if (!e.target().optimize_size) value = ResolveStrides(value, last);
  return ForEachRow(e, loops, range, value,
                    [&](Emitter& row, const Stretch& stretch) {
                      StoreGuardedRow(row, last, stretch, value, place);
                    });
}

Reg Zeros(const Emitter& e, Dim bytes) {
  Frame& frame = e.frame();
  Emitter inner = e;
  const Value zeros(DType::kU8, {bytes});
  const Reg address = e.builder().Offset(
      frame.scratch(), inner.Index(frame.ReserveScratch(bytes)));
  frame.Bind(zeros, address);
  const Index axes = {frame.NewAxis(bytes)};
  EmitMap(inner, axes, Expr::Int(DType::kU8, 0), zeros(axes), {});
  return address;
}

Dim EmitConcat(Emitter& e, const Node& node, TaskRange range) {
  const Concat& concat = *node.As<Concat>();
  const Inlays& inlays = e.frame().inlays();
  const Shape shape = StoredShape(node.output(), inlays);
  const auto before = absl::MakeConstSpan(shape).first(concat.axis);
  const auto after = absl::MakeConstSpan(shape).subspan(concat.axis + 1);
  const Dim row_size = shape[concat.axis] * Product(after);
  const Value output(node.output().dtype(), {Product(before), row_size});
  e.frame().Bind(output, e.frame().Address(node.output()));
  const Dim row = e.frame().NewAxis(Product(before));
  std::vector<Part> parts;
  Dim start = 0;
  for (const Value& input : concat.inputs) {
    const Dim size = input.dim(concat.axis) * Product(after);
    if (size != Dim(0) && !inlays.contains(input)) {
      parts.push_back({e.frame().Address(input), start, size});
    }
    start = start + size;
  }
  constexpr size_t kLongSum = 4;  // terms
  if (row_size.terms().size() > kLongSum && !parts.empty()) {
    CopyListedParts(e, parts, output, row, range);
  } else {
    ForEachTask(e, ProperAxes({row}), range, [&](Emitter& at) {
      for (const Part& part : parts) CopyPart(at, part, output, row);
    });
  }
  return Extent(row);
}

}  // namespace kiln::kernels
