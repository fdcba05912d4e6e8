// Running sums and products.

#include <cstdint>
#include <limits>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/kernels/generators.h"

namespace kiln::kernels {
namespace {

// A longer running sum in f32 would drift.
constexpr int64_t kMostSingleTerms = 256;
// The rows after which a column's sum is then set aside.
constexpr int64_t kInterval = 64;
// The totals of this many columns stay in cache, and the stretch of each row is
// long enough to be prefetched.
constexpr int64_t kMostColumns = 4096;
// Fewer are faster one at a time, with the total in a register.
constexpr int64_t kFewestColumns = 4;

class ScanGenerator {
 public:
  ScanGenerator(Frame& frame, const Node& node)
      : b_(frame.builder()), frame_(frame) {
    const PrefixScan& scan = *node.As<PrefixScan>();
    const Index axes = Axes(node.output().shape());
    combiner_ = scan.combiner;
    term_ =
        frame.Lower(Cast(ComputeType(scan.input.dtype()), scan.input(axes)));
    place_ = frame.Lower(node.output()(axes));
    output_type_ = node.output().dtype();
    along_ = axes[scan.axis];
    drifts_ = term_.dtype() == DType::kF32 && combiner_ == Combiner::kSum &&
              Extent(along_).upper() > kMostSingleTerms;
    const auto all = absl::MakeConstSpan(axes);
    outer_ = SimplifyAxes(frame, all.first(scan.axis), {&term_, &place_});
    for (const Dim axis :
         SimplifyAxes(frame, all.subspan(scan.axis + 1), {&term_, &place_})) {
      if (IsAxis(column_)) outer_.push_back(column_);
      column_ = axis;
    }
  }

  Dim Emit(Emitter& e, TaskRange range) {
    const Dim width = Extent(column_);
    if (width.upper() < kFewestColumns || e.target().optimize_size) {
      outer_.push_back(column_);
      return ForEachPointInTasks(e, ProperAxes(outer_), range, Expr(),
                                 [&](Emitter& line) { ScanLine(line); });
    }
    const Dim block = frame_.NewAxis(CeilDiv(width, kMostColumns));
    const Value totals(term_.dtype(), {2, Min(width.upper(), kMostColumns)});
    const Dim offset = frame_.ReserveScratch(totals.byte_size());
    frame_.Bind(totals, b_.Offset(frame_.scratch(), e.Index(offset)));
    const Dim first = block * kMostColumns;
    const Expr recent = frame_.Lower(totals(0, column_ - first));
    const Expr aside = frame_.Lower(totals(1, column_ - first));
    outer_.push_back(block);
    return ForEachPointInTasks(
        e, ProperAxes(outer_), range, Expr(), [&](Emitter& task) {
          Stretch columns = Whole(task, column_);
          columns.begin = task.Index(first);
          columns.end = b_.Min(columns.end, task.Index(first + kMostColumns));
          if (IsAxis(block) && columns.residue != 0) columns.residue.reset();
          const Reg count = b_.Sub(columns.end, columns.begin);
          b_.If(
              b_.Less(count, b_.Index(kFewestColumns)),
              [&] {
                b_.For(columns.begin, columns.end, 1, [&](Reg i) {
                  Emitter line = task.With(column_, i);
                  ScanLine(line);
                });
              },
              [&] { ScanColumns(task, columns, recent, aside); });
        });
  }

 private:
  // Returns the total after one more element. Stores that, plus `aside` if
  // there is one.
  Reg Step(Emitter& at, Reg before, const Expr& aside = {}) {
    const Expr total = Expr::Accumulator(before.type.element);
    Emitter after = at;
    at.Define(total, before);
    const Reg next = at.Emit(
        Expr::Apply(ToOp(combiner_), {total, Cast(total.dtype(), term_)}));
    after.Define(total, next);
    const Expr stored = frame_.Lower(Cast(output_type_, total));
    after.Store(place_, after.Emit(aside ? Replace(stored, total, aside + total)
                                         : stored));
    return next;
  }

  void ScanLine(Emitter& line) {
    const loops::Variable running = b_.NewVariable(
        line.Emit(Identity(combiner_, drifts_ ? DType::kF64 : term_.dtype())));
    ForEachPoint(line, {along_}, Expr(), [&](Emitter& at) {
      b_.Set(running, Step(at, b_.Get(running)));
    });
  }

  // Row by row, in the order of memory. A column's total is at `recent`, but
  // for the part that is set `aside` if it could drift.
  void ScanColumns(Emitter e, const Stretch& columns, const Expr& recent,
                   const Expr& aside) {
    const int lanes = e.target().Lanes(ByteSize(term_.dtype()));
    const auto for_columns = [&](Emitter row, const auto& body) {
      ForEachVector(row, column_, columns, lanes, 1,
                    [&](Emitter& at, int) { body(at); });
    };
    const auto scan_row = [&](Emitter row) {
      for_columns(row, [&](Emitter& at) {
        at.Store(recent, Step(at, at.Emit(recent), drifts_ ? aside : Expr()));
      });
    };
    for_columns(e, [&](Emitter& at) {
      const Reg start = at.Emit(Identity(combiner_, term_.dtype()));
      at.Store(recent, start);
      if (drifts_) at.Store(aside, start);
    });
    if (!drifts_) return ForEachPoint(e, {along_}, Expr(), scan_row);

    // What the addition rounds away stays behind.
    const Expr sum = aside + recent;
    const Expr rest =
        Select(Lt(Abs(sum), std::numeric_limits<double>::infinity()),
               (aside - sum) + recent, Like(sum, 0));
    const Reg rows = e.Index(Extent(along_));
    b_.For(b_.Index(0), rows, kInterval, [&](Reg first) {
      b_.For(first, b_.Min(rows, b_.Add(first, b_.Index(kInterval))), 1,
             [&](Reg row) { scan_row(e.With(along_, row)); });
      for_columns(e, [&](Emitter& at) {
        const Reg whole = at.Emit(sum);
        at.Store(recent, at.Emit(rest));
        at.Store(aside, whole);
      });
    });
  }

  loops::LoopBuilder& b_;
  Frame& frame_;
  Combiner combiner_;
  Expr term_;
  Expr place_;
  DType output_type_;
  bool drifts_;
  std::vector<Dim> outer_;
  Dim along_;
  Dim column_;  // the innermost axis, unless that is `along_`
};

}  // namespace

Dim EmitPrefixScan(Emitter& e, const Node& node, TaskRange range) {
  return ScanGenerator(e.frame(), node).Emit(e, range);
}

}  // namespace kiln::kernels
