// Running sums and products.

#include <cstdint>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/kernels/generators.h"

namespace kiln::kernels {
namespace {

// A longer running sum in f32 would drift.
constexpr int64_t kMostSingleTerms = 256;
// The totals of this many columns stay in cache, and the stretch of each row is
// long enough to be prefetched.
constexpr int64_t kMostColumns = 4096;
// Fewer are faster one at a time, with the total in a register.
constexpr int64_t kFewestColumns = 4;

class ScanGenerator {
 public:
  ScanGenerator(Frame& frame, const Node& node, DType type)
      : b_(frame.builder()) {
    const PrefixScan& scan = *node.As<PrefixScan>();
    const Index axes = Axes(node.output().shape());
    start_ = Identity(scan.combiner, type);
    total_ = Expr::Accumulator(type);
    next_ = frame.Lower(Expr::Apply(ToOp(scan.combiner),
                                    {total_, Cast(type, scan.input(axes))}));
    stored_ = frame.Lower(Cast(node.output().dtype(), total_));
    place_ = frame.Lower(node.output()(axes));
    along_ = axes[scan.axis];
    const auto all = absl::MakeConstSpan(axes);
    outer_ = SimplifyAxes(frame, all.first(scan.axis), {&next_, &place_});
    for (const Dim axis :
         SimplifyAxes(frame, all.subspan(scan.axis + 1), {&next_, &place_})) {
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
    Frame& frame = e.frame();
    const Dim block = frame.NewAxis(CeilDiv(width, kMostColumns));
    const Value totals(total_.dtype(), {Min(width.upper(), kMostColumns)});
    const Dim offset = frame.ReserveScratch(totals.byte_size());
    frame.Bind(totals, b_.Offset(frame.scratch(), e.Index(offset)));
    const Dim first = block * kMostColumns;
    const Expr kept = frame.Lower(totals(column_ - first));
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
              [&] { ScanColumns(task, columns, kept); });
        });
  }

 private:
  // Stores the total after one more element, and returns it.
  Reg Step(Emitter& at, Reg before) {
    Emitter after = at;
    at.Define(total_, before);
    const Reg total = at.Emit(next_);
    after.Define(total_, total);
    after.Store(place_, after.Emit(stored_));
    return total;
  }

  void ScanLine(Emitter& line) {
    const loops::Variable running = b_.NewVariable(line.Emit(start_));
    ForEachPoint(line, {along_}, Expr(), [&](Emitter& at) {
      b_.Set(running, Step(at, b_.Get(running)));
    });
  }

  // Row by row, in the order of memory, with each column's total at `kept`.
  void ScanColumns(Emitter e, const Stretch& columns, const Expr& kept) {
    const int lanes = e.target().Lanes(ByteSize(total_.dtype()));
    ForEachVector(e, column_, columns, lanes, 1,
                  [&](Emitter& at, int) { at.Store(kept, at.Emit(start_)); });
    ForEachPoint(e, {along_}, Expr(), [&](Emitter& row) {
      ForEachVector(row, column_, columns, lanes, 1, [&](Emitter& at, int) {
        at.Store(kept, Step(at, at.Emit(kept)));
      });
    });
  }

  loops::LoopBuilder& b_;
  Expr start_;
  Expr total_;
  Expr next_;
  Expr stored_;
  Expr place_;
  std::vector<Dim> outer_;
  Dim along_;
  Dim column_;  // the innermost axis, unless that is `along_`
};

}  // namespace

Dim EmitPrefixScan(Emitter& e, const Node& node, TaskRange range) {
  const PrefixScan& scan = *node.As<PrefixScan>();
  const DType usual = ComputeType(scan.input.dtype());
  const Dim terms = scan.input.dim(scan.axis);
  Dim tasks;
  const auto totals_in = [&](DType type) {
    return [&, type] {
      Emitter inner = e;
      tasks = ScanGenerator(e.frame(), node, type).Emit(inner, range);
    };
  };
  if (usual != DType::kF32 || scan.combiner != Combiner::kSum) {
    totals_in(usual)();
  } else if (e.target().optimize_size && terms.upper() > kMostSingleTerms) {
    totals_in(DType::kF64)();
  } else {
    e.builder().If(e.Emit(Le(terms, kMostSingleTerms)), totals_in(usual),
                   totals_in(DType::kF64));
  }
  return tasks;
}

}  // namespace kiln::kernels
