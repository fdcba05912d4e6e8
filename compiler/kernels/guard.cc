#include "compiler/kernels/guard.h"

#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/analysis/product.h"
#include "compiler/kernels/long_sums.h"

namespace kiln::kernels {
namespace {

constexpr int kRowLength = 4;  // outputs in a round of a loop

// In pairs, so that the additions overlap.
Reg Total(loops::LoopBuilder& b, absl::Span<const Reg> values) {
  if (values.size() == 1) return values[0];
  const Reg first = Total(b, values.first(values.size() / 2));
  return b.Add(first, Total(b, values.subspan(values.size() / 2)));
}

// Tap by tap, each over its channels.
Reg Sum(Emitter e, const DirectSums& direct, loops::Type type) {
  constexpr int kMostCopies = 4;
  loops::LoopBuilder& b = e.builder();
  const Padded padded = SplitPadding(direct.term.operand(0));
  const Dim channel = direct.taps.back();
  const int copies = Mod(Extent(channel), kMostCopies) == Dim(0) &&
                             !e.target().downloads_weights
                         ? kMostCopies
                         : 1;
  const Dim round = e.frame().NewAxis(FloorDiv(Extent(channel), copies));
  const auto taps =
      absl::MakeConstSpan(direct.taps).first(direct.taps.size() - 1);
  const bool by_tap = padded.condition && !Uses(padded.condition, channel);
  const Expr left = by_tap ? padded.inside : direct.term.operand(0);
  std::vector<loops::Variable> sums(copies);
  for (loops::Variable& sum : sums) sum = b.NewVariable(b.Int(type, 0));
  LongSums long_sums(e, sums, Product(Extents(taps)) * Extent(round),
                     kProductInterval);
  ForEachPoint(e, taps, Expr(), [&](Emitter& tap) {
    b.If(tap.Emit(by_tap ? direct.exists & padded.condition : direct.exists),
         [&] {
           Emitter inside = tap;
           long_sums.ForEachStep(inside, {round}, [&](Emitter& at) {
             for (int k = 0; k < copies; ++k) {
               const auto factor = [&](const Expr& x) {
                 return at.Emit(ReplaceAxis(x, channel, round * copies + k));
               };
               b.Set(sums[k],
                     b.Apply(Op::kMulAdd,
                             {factor(left), factor(direct.term.operand(1)),
                              b.Get(sums[k])}));
             }
           });
         });
  });
  long_sums.Finish();
  std::vector<Reg> totals;
  for (const loops::Variable sum : sums) totals.push_back(b.Get(sum));
  return Total(b, totals);
}

}  // namespace

Expr Magnification(Dim position) {
  return Select(Eq(position, 0) | Eq(position, 3), Expr::Float(DType::kF32, 2),
                Expr::Float(DType::kF32, 1));
}

void StoreGuarded(Emitter& e, absl::Span<const Reg> outputs,
                  absl::Span<const Reg> witnesses, const DirectSums& direct,
                  const Expr& epilogue, const Expr& place) {
  loops::LoopBuilder& b = e.builder();
  const loops::Type type = outputs.front().type;
  const int count = static_cast<int>(outputs.size());
  // They would not all stay in registers anyway, and loops take less code.
  const int64_t bytes = int64_t{type.lanes} * ByteSize(type.element);
  const Reg buffer = b.Stack(count * bytes, static_cast<int>(bytes));
  const auto slot = [&](Emitter& at, Dim k) {
    return b.Offset(buffer, at.Index(k * bytes));
  };
  const Dim row = e.frame().NewAxis(count / kRowLength);
  const auto for_each = [&](absl::FunctionRef<void(Emitter&, Dim)> body) {
    ForEachPoint(e, ProperAxes({row}), Expr(), [&](Emitter& at) {
      for (int k = 0; k < kRowLength; ++k) body(at, row * kRowLength + k);
    });
  };
  const auto of = [&](const Expr& expr, Dim k) {
    return ReplaceAxis(expr, direct.which, k);
  };
  for (int k = 0; k < count; ++k) b.Store(slot(e, k), outputs[k]);

  std::vector<Reg> sizes;
  for (const auto& values : {outputs, witnesses}) {
    for (const Reg value : values) sizes.push_back(b.Apply(Op::kAbs, {value}));
  }
  const Reg total = b.ReduceLanes(Combiner::kSum, Total(b, sizes));
  // One channel that is large enough shows that an output's inputs are. Chance
  // alone would often make all of one or two channels small.
  const double share = (type.lanes >= 4 ? 1 : 1.0 / 16) /
                       static_cast<double>(sizes.size() * type.lanes);
  // It is NaN, which nothing reaches, unless all is finite.
  const Reg bar = b.Apply(
      Op::kMulAdd, {total, b.Constant(Scalar::FromDouble(type.element, share)),
                    b.Sub(total, total)});
  const loops::Variable trusted = b.NewVariable(e.Emit(Expr::Bool(true)));
  for_each([&](Emitter& at, Dim k) {
    const Reg size = b.Apply(Op::kAbs, {b.Load(type, slot(at, k))});
    const Reg least = b.Mul(bar, at.Emit(of(direct.least_share, k)));
    const Reg fine =
        b.Apply(Op::kOr,
                {b.ReduceLanes(Combiner::kMax, b.Apply(Op::kLe, {least, size})),
                 at.Emit(Not(of(direct.exists, k)))});
    b.Set(trusted, b.Apply(Op::kAnd, {b.Get(trusted), fine}));
  });
  b.If(b.Apply(Op::kNot, {b.Get(trusted)}), [&] {
    ForEachPoint(e, {direct.which}, Expr(), [&](Emitter& at) {
      b.Store(slot(at, direct.which), Sum(at, direct, type));
    });
  });
  e.Hoist(epilogue);
  for_each([&](Emitter& at, Dim k) {
    b.If(at.Emit(of(direct.exists, k)), [&] {
      Emitter output = at;
      output.Define(Expr::Accumulator(type.element),
                    b.Load(type, slot(output, k)));
      output.Store(of(place, k), output.Emit(of(epilogue, k)));
    });
  });
}

Outliers::Outliers(loops::LoopBuilder& b, int lanes)
    : b_(b),
      sizes_(b.NewVariable(b.Int({DType::kF32, lanes}, 0))),
      squares_(b.NewVariable(b.Int({DType::kF32, lanes}, 0))),
      peaks_(b.NewVariable(b.Int({DType::kF32, lanes}, 0))) {}

void Outliers::AddTo(loops::Variable sum, Reg part) {
  const Reg all = b_.Get(sum);
  if (part.type != all.type) {
    part =
        b_.Insert(b_.Int(all.type, 0), 0, b_.ReduceLanes(Combiner::kSum, part));
  }
  b_.Set(sum, b_.Add(all, part));
}

void Outliers::Add(absl::Span<const Reg> inputs) {
  std::vector<Reg> sizes;
  Reg squares;
  for (const Reg x : inputs) {
    sizes.push_back(b_.Apply(Op::kAbs, {x}));
    squares = squares ? b_.Apply(Op::kMulAdd, {x, x, squares}) : b_.Mul(x, x);
  }
  AddTo(sizes_, Total(b_, sizes));
  AddTo(squares_, squares);
}

void Outliers::AddWindow(absl::Span<const Reg> pixels) {
  Add(pixels);
  Reg peak;
  for (const Reg x : pixels) {
    const Reg size = b_.Apply(Op::kAbs, {x});
    peak = peak ? b_.Select(b_.Less(peak, size), size, peak) : size;
  }
  AddTo(peaks_, peak);
  has_windows_ = true;
}

Reg Outliers::Size() { return b_.ReduceLanes(Combiner::kSum, b_.Get(sizes_)); }

Reg Outliers::Squares() {
  return b_.ReduceLanes(Combiner::kSum, b_.Get(squares_));
}

Reg Outliers::Found() {
  // For n equal inputs and no others, the two sides are as n is to this.
  constexpr double kFew = 4;
  constexpr double kPeakShare = 0.97;
  const Reg size = Size();
  const Reg squares = Squares();
  const auto share = [&](double part) {
    return b_.Mul(size, b_.Constant(Scalar::FromDouble(DType::kF32, part)));
  };
  // Squares that overflow must count too.
  Reg found = b_.Apply(Op::kLe, {b_.Mul(share(1 / kFew), size), squares});
  if (has_windows_) {
    const Reg peaks = b_.ReduceLanes(Combiner::kSum, b_.Get(peaks_));
    found = b_.Apply(Op::kOr, {found, b_.Less(share(kPeakShare), peaks)});
  }
  return b_.Apply(Op::kAnd, {found, b_.Less(b_.Int(size.type, 0), squares)});
}

}  // namespace kiln::kernels
