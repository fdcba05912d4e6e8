// Reductions that are not matrix products: pooling, depthwise convolution, and
// the sums and maxima of rows.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/analysis/product.h"
#include "compiler/kernels/generators.h"

namespace kiln::kernels {
namespace {

using loops::Variable;

constexpr int kAccumulators = 4;  // enough to hide an addition's latency
constexpr int64_t kMostUnrolledTaps = 9;

// A window's term where it lies inside the input and where it does not.
struct GuardedTerm {
  Expr condition;  // null if there is no such guard
  Expr inside;
  Expr outside;  // null if it changes nothing
};

class ReduceGenerator {
 public:
  ReduceGenerator(Emitter& e, const Node& node, const Expr& destination)
      : b_(e.builder()), frame_(e.frame()) {
    const Reduce& reduce = *node.As<Reduce>();
    combiner_ = reduce.combiner;
    type_ = ComputeType(reduce.body.dtype());
    const bool empty = Product(reduce.extents) == Dim(0);
    body_ = frame_.Lower(empty ? Identity(combiner_, type_)
                               : Cast(type_, reduce.body));
    epilogue_ = frame_.Lower(reduce.epilogue);
    place_ = frame_.Lower(destination);
    axes_ = SimplifyAxes(frame_, Axes(node.output().shape()),
                         {&body_, &epilogue_, &place_});
    if (!empty) {
      taps_ = SimplifyAxes(frame_, Axes(reduce.extents, node.output().rank()),
                           {&body_});
    }
    last_ = axes_.empty() ? Dim(0) : axes_.back();
    never_empty_ = Product(Extents(taps_)).lower() > 0;
  }

  Dim Emit(Emitter& e, TaskRange range) {
    if (PrefersVectorsAlongTaps()) {
      return ForEachPointInTasks(e, axes_, range, Expr(),
                                 [&](Emitter& at) { ReduceRow(at); });
    }
    lanes_ = ChooseLanes(frame_.target(), body_, last_);
    term_ = SplitGuard();
    if (IsSmallWindow()) return EmitWindows(e, range);
    return ForEachRow(e, axes_, range, Expr(),
                      [&](Emitter& row, const Stretch& stretch) {
                        ReduceColumns(row, stretch);
                      });
  }

 private:
  bool PrefersVectorsAlongTaps() const {
    if (taps_.empty()) return false;
    const int lanes = frame_.target().Lanes(ByteSize(type_));
    const auto score = [&](Dim axis) {
      return static_cast<double>(
                 std::min<int64_t>(Typical(Extent(axis)), lanes)) /
             (1 + lanes * CountGathers(body_, axis));
    };
    return !IsAxis(last_) || score(taps_.back()) > score(last_);
  }

  GuardedTerm SplitGuard() const {
    if (combiner_ == Combiner::kSum && body_.op() == Op::kMul) {
      for (int side = 0; side < 2; ++side) {
        const Padded padded = SplitPadding(body_.operand(side));
        if (padded.condition && !Uses(padded.condition, last_)) {
          return {padded.condition, padded.inside * body_.operand(1 - side)};
        }
      }
    }
    if (body_.op() != Op::kGuard || body_.operand(0).has_loads() ||
        Uses(body_.operand(0), last_)) {
      return {.inside = body_};
    }
    const Expr& outside = body_.operand(2);
    return {body_.operand(0), body_.operand(1),
            outside == Identity(combiner_, type_) ? Expr() : outside};
  }

  Reg Combine(Reg total, Reg term) {
    const Target::Family family = frame_.target().family;
    const bool extremum =
        combiner_ == Combiner::kMax || combiner_ == Combiner::kMin;
    if (!extremum || !IsFloat(type_) || total.type.lanes == 1 ||
        (family != Target::Family::kX86 && family != Target::Family::kWasm)) {
      return b_.Apply(ToOp(combiner_), {total, term});
    }
    // These machines' own minimum and maximum keep a NaN in `total` but drop
    // one in `term`, so that is put back as all ones.
    term = b_.Splat(term, total.type.lanes);
    const Reg better = combiner_ == Combiner::kMax ? b_.Less(total, term)
                                                   : b_.Less(term, total);
    const loops::Type bits{IntegerType(Info(type_).bits, true),
                           total.type.lanes};
    const Reg nan = b_.Select(b_.Apply(Op::kNe, {term, term}), b_.Int(bits, -1),
                              b_.Int(bits, 0));
    const Reg best = b_.Bitcast(bits, b_.Select(better, term, total));
    return b_.Bitcast(total.type, b_.Apply(Op::kOr, {best, nan}));
  }

  void Accumulate(Emitter& e, Variable total, const Expr& term) {
    if (combiner_ == Combiner::kSum && IsFloat(type_) &&
        term.op() == Op::kMul) {
      const Reg x = e.Emit(term.operand(0));
      const Reg y = e.Emit(term.operand(1));
      b_.Set(total, b_.Apply(Op::kMulAdd, {x, y, b_.Get(total)}));
    } else {
      const Reg value = e.Emit(term);
      b_.Set(total, Combine(b_.Get(total), value));
    }
  }

  std::vector<Variable> NewTotals(Emitter& e, int count, int lanes) {
    const Reg start = b_.Splat(e.Emit(Identity(combiner_, type_)), lanes);
    std::vector<Variable> totals;
    totals.reserve(count);
    for (int i = 0; i < count; ++i) totals.push_back(b_.NewVariable(start));
    return totals;
  }

  void Finish(Emitter e, Reg total, const Expr& epilogue, const Expr& place) {
    e.Define(Expr::Accumulator(type_), total);
    e.Store(place, e.Emit(epilogue));
  }

  // One output, with vectors along the innermost reduced axis.
  void ReduceRow(Emitter& e) {
    const Dim along = taps_.back();
    int lanes = ChooseLanes(frame_.target(), body_, along);
    while (lanes > 1 && lanes > Extent(along).upper()) lanes /= 2;
    const int count = static_cast<int>(
        std::clamp<int64_t>(Typical(Extent(along)) / lanes / 2, 1,
                            frame_.target().optimize_size ? 1 : kAccumulators));
    const std::vector<Variable> totals = NewTotals(e, count, lanes);
    const Variable rest = NewTotals(e, 1, 1)[0];
    const auto step = [&](Emitter& at, int vectors) {
      for (int v = 0; v < vectors; ++v) {
        Accumulate(at, at.lanes() == lanes ? totals[v] : rest,
                   Shift(body_, along, int64_t{v} * lanes));
      }
    };
    const auto outer = absl::MakeConstSpan(taps_).first(taps_.size() - 1);
    ForEachPoint(e, outer, never_empty_ ? body_ : Expr(), [&](Emitter& row) {
      Stretch stretch = Whole(row, along);
      if (stretch.residue.value_or(0) % lanes != 0) stretch.residue.reset();
      b_.If(b_.Less(stretch.begin, stretch.end), [&] {
        Emitter inner = row;
        inner.Hoist(body_);
        ForEachVector(inner, along, stretch, lanes, count, step);
      });
    });
    Reg total = b_.Get(totals[0]);
    for (int v = 1; v < count; ++v) total = Combine(total, b_.Get(totals[v]));
    Finish(e, Combine(b_.Get(rest), CombineLanes(total)), epilogue_, place_);
  }

  Reg CombineLanes(Reg vector) {
    const int lanes = vector.type.lanes;
    if (lanes == 1) return vector;
    for (int distance = lanes / 2; distance >= 1; distance /= 2) {
      std::vector<int64_t> order(lanes);
      for (int lane = 0; lane < lanes; ++lane) order[lane] = lane ^ distance;
      vector = Combine(vector, b_.Shuffle(vector, vector, order));
    }
    return b_.Extract(vector, 0);
  }

  // Outputs side by side in vectors, with loops over the reduced axes.
  void ReduceColumns(Emitter& row, const Stretch& stretch) {
    const int most = frame_.target().optimize_size ? 1 : kAccumulators;
    ForEachVector(
        row, last_, stretch, lanes_, most, [&](Emitter& e, int count) {
          const std::vector<Variable> totals = NewTotals(e, count, e.lanes());
          const auto at = [&](const Expr& expr, int v) {
            return Shift(expr, last_, int64_t{v} * e.lanes());
          };
          ForEachPoint(e, taps_, Expr(), [&](Emitter& tap) {
            const auto side = [&](const Expr& term) {
              return [&] {
                Emitter inner = tap;
                for (int v = 0; term && v < count; ++v) {
                  Accumulate(inner, totals[v], at(term, v));
                }
              };
            };
            b_.If(
                tap.Emit(term_.condition ? term_.condition : Expr::Bool(true)),
                side(term_.inside), side(term_.outside));
          });
          for (int v = 0; v < count; ++v) {
            Finish(e, b_.Get(totals[v]), at(epilogue_, v), at(place_, v));
          }
        });
  }

  bool IsSmallWindow() const {
    return !frame_.target().optimize_size && lanes_ > 1 && axes_.size() >= 2 &&
           !taps_.empty() && Extent(taps_.back()).is_constant() &&
           Extent(taps_.back()).constant() <= kMostUnrolledTaps &&
           AsConstants(Extents(taps_)).has_value() &&
           Extent(axes_[axes_.size() - 2]).upper() > 2 &&
           Cost(term_.inside) <= 8 && CountGathers(term_.inside, last_) == 0 &&
           (!term_.condition || (!term_.outside && SplitsByTap()));
  }

  // Of the guard's conjuncts: those about the position along a row of windows,
  // or the others.
  Expr GuardPart(bool along_row) const {
    Expr result = Expr::Bool(true);
    if (!term_.condition) return result;
    for (const Expr& part : Conjuncts(term_.condition)) {
      if (UsesAny(part, {axes_[axes_.size() - 2], taps_.back()}) == along_row) {
        result = result & part;
      }
    }
    return result;
  }

  bool SplitsByTap() const {
    return !UsesAny(GuardPart(true),
                    absl::MakeConstSpan(taps_).first(taps_.size() - 1));
  }

  // Neighbouring windows share their weights and most of their input, so
  // several are computed at once, each row of taps unrolled.
  Dim EmitWindows(Emitter& e, TaskRange range) {
    const Dim x = axes_[axes_.size() - 2];
    const auto outer = absl::MakeConstSpan(axes_).first(axes_.size() - 2);
    const int most = std::max(2, frame_.target().vector_registers / 2 - 1);
    return ForEachPointInTasks(e, outer, range, Expr(), [&](Emitter& line) {
      const std::optional<int64_t> width = Extent(x).AsConstant();
      if (width && DependsOnlyOn(GuardPart(true), x, taps_.back())) {
        EmitKnownLine(line, x, *width, most);
      } else {
        EmitAnyLine(line, x, std::min(most, kAccumulators));
      }
    });
  }

  static bool DependsOnlyOn(const Expr& expr, Dim x, Dim tap) {
    bool only = true;
    Visit(expr, [&](const Expr& e) {
      ForEachLeaf(e.AsDim().value_or(0),
                  [&](Dim leaf) { only &= leaf == x || leaf == tap; });
    });
    return only;
  }

  // Whether every tap of `count` windows from `first` lies inside the row.
  Expr AllInside(Dim x, Dim first, int count) const {
    const Expr guard = GuardPart(true);
    Expr all = Expr::Bool(true);
    for (int i = 0; i < count; ++i) {
      for (int64_t t = 0; t < Extent(taps_.back()).constant(); ++t) {
        all = all & ReplaceAxes(guard, {x, taps_.back()}, {first + i, t});
      }
    }
    return all;
  }

  // With a known width, the groups at the ends simply lack some taps.
  void EmitKnownLine(Emitter& line, Dim x, int64_t width, int most) {
    const int64_t groups = (width + most - 1) / most;
    const int count = static_cast<int>((width + groups - 1) / groups);
    const auto interior = [&](int64_t at) {
      return at + count <= width && AllInside(x, at, count) == Expr::Bool(true);
    };
    for (int64_t at = 0; at < width;) {
      int64_t end = at;
      while (interior(end)) end += count;
      if (end > at) {
        b_.For(b_.Index(at), b_.Index(end), count, [&](Reg i) {
          Emitter group = line.With(x, i);
          ReduceWindows(group, x, x, count, false);
        });
        at = end;
      } else {
        const int size = static_cast<int>(std::min<int64_t>(count, width - at));
        Emitter group = line;
        ReduceWindows(group, x, at, size, true);
        at += size;
      }
    }
  }

  // Groups of `count` windows while they fit, then of half as many, and so on.
  void EmitAnyLine(Emitter& line, Dim x, int count) {
    const Reg width = line.Index(Extent(x));
    Reg position = b_.Index(0);
    for (int size = count; size >= 1; size /= 2) {
      const Reg step = b_.Index(size);
      const Reg end =
          b_.Add(position,
                 b_.Mul(b_.DivPositive(b_.Sub(width, position), step), step));
      b_.For(position, end, size, [&](Reg i) {
        Emitter at = line.With(x, i);
        const auto group = [&](bool edge) {
          return [&, edge] {
            Emitter inner = at;
            ReduceWindows(inner, x, x, size, edge);
          };
        };
        b_.If(
            at.Emit(size == count ? AllInside(x, x, size) : Expr::Bool(false)),
            group(false), group(true));
      });
      position = end;
    }
  }

  // `count` windows from `first` on. At an edge, taps that read one column of
  // the input share the test of whether it exists.
  void ReduceWindows(Emitter& group, Dim x, Dim first, int count, bool edge) {
    const Dim tap = taps_.back();
    const auto rows = absl::MakeConstSpan(taps_).first(taps_.size() - 1);
    const Expr row_inside = GuardPart(false);
    const Expr tap_inside = edge ? GuardPart(true) : Expr::Bool(true);
    struct Column {
      Expr exists;
      std::vector<std::pair<int, Expr>> terms;  // by window
    };
    std::vector<Column> columns;
    for (int64_t t = 0; t < Extent(tap).constant(); ++t) {
      for (int i = 0; i < count; ++i) {
        const Expr exists = ReplaceAxes(tap_inside, {x, tap}, {first + i, t});
        auto column = std::ranges::find(columns, exists, &Column::exists);
        if (column == columns.end()) column = columns.insert(column, {exists});
        column->terms.emplace_back(
            i, ReplaceAxes(term_.inside, {x, tap}, {first + i, t}));
      }
    }

    const auto row_of_taps = [&](Emitter e, absl::Span<const Variable> totals) {
      for (const Column& column : columns) {
        b_.If(e.Emit(column.exists), [&] {
          Emitter inner = e;
          for (const auto& [i, term] : column.terms)
            Accumulate(inner, totals[i], term);
        });
      }
    };
    ForEachVector(
        group, last_, Whole(group, last_), lanes_, 1, [&](Emitter& e, int) {
          const std::vector<Variable> totals = NewTotals(e, count, e.lanes());
          ForEachPoint(e, rows, Expr(), [&](Emitter& row) {
            b_.If(row.Emit(row_inside), [&] { row_of_taps(row, totals); });
          });
          e.Hoist(epilogue_);
          for (int i = 0; i < count; ++i) {
            Finish(e, b_.Get(totals[i]), ReplaceAxis(epilogue_, x, first + i),
                   ReplaceAxis(place_, x, first + i));
          }
        });
  }

  loops::LoopBuilder& b_;
  Frame& frame_;
  Combiner combiner_;
  DType type_;
  Expr body_;
  Expr epilogue_;
  Expr place_;
  std::vector<Dim> axes_;
  std::vector<Dim> taps_;  // the reduced axes
  Dim last_;
  bool never_empty_ = false;
  int lanes_ = 1;
  GuardedTerm term_;
};

}  // namespace

Dim EmitReduce(Emitter& e, const Node& node, const Expr& destination,
               TaskRange range) {
  return ReduceGenerator(e, node, destination).Emit(e, range);
}

}  // namespace kiln::kernels
