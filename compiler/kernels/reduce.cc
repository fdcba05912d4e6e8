// Reductions that are not matrix products: pooling, depthwise convolution, and
// the sums and maxima of rows.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/analysis/in_place.h"
#include "compiler/analysis/product.h"
#include "compiler/analysis/reduction.h"
#include "compiler/analysis/schedules.h"
#include "compiler/graph/traversal.h"
#include "compiler/kernels/generators.h"
#include "compiler/kernels/long_sums.h"
#include "compiler/support/check.h"

namespace kiln::kernels {
namespace {

using loops::Variable;

constexpr int64_t kMostPrefetched = 256;

class ReduceGenerator {
 public:
  ReduceGenerator(Emitter& e, const Node& node, const Expr& destination)
      : loops_(e.frame(), node, destination),
        b_(e.builder()),
        schedule_(ScheduleOf(node)),
        lanes_(ChooseLanes(e.target(), loops_.body, loops_.last)),
        never_empty_(Product(Extents(loops_.taps)).lower() > 0),
        repeatable_(std::ranges::none_of(Inputs(node), [&](const Value& input) {
          return MayOverwrite(node, input);
        })) {
    if (schedule_.abreast == 1) return;
    Dim& axis = loops_.axes.end()[-2];
    shared_by_ = axis;
    axis = e.frame().NewAxis(CeilDiv(Extent(axis), schedule_.abreast));
    first_abreast_ = axis * schedule_.abreast;
  }

  Dim Emit(Emitter& e, TaskRange range) {
    if (schedule_.kernel == Schedule::Kernel::kRows) {
      return ForEachPointInTasks(e, loops_.axes, range, Expr(),
                                 [&](Emitter& at) { ReduceRow(at); });
    }
    if (schedule_.kernel == Schedule::Kernel::kWindows)
      return EmitWindows(e, range);
    return ForEachRow(e, loops_.axes, range, Expr(),
                      [&](Emitter& row, const Stretch& stretch) {
                        if (schedule_.columns > 1) {
                          SweepColumns(row, stretch);
                        } else {
                          ReduceColumns(row, stretch);
                        }
                      });
  }

 private:
  // For the `k`th of the outputs abreast. Any past the end repeat the last.
  Expr Abreast(const Expr& expr, int k) const {
    if (schedule_.abreast == 1) return expr;
    return ReplaceAxis(expr, shared_by_,
                       Min(first_abreast_ + k, Extent(shared_by_) - 1));
  }

  void ForEachAbreast(Emitter& e, absl::FunctionRef<void(int)> body) {
    body(0);
    for (int k = 1; k < schedule_.abreast; ++k) {
      b_.If(e.Emit(Lt(first_abreast_ + k, Extent(shared_by_))),
            [&] { body(k); });
    }
  }

  Reg Combine(Reg total, Reg value) {
    return b_.Apply(ToOp(loops_.combiner), {total, value});
  }

  void Accumulate(Emitter& e, Variable total, const Expr& term) {
    if (loops_.combiner == Combiner::kSum && IsFloat(loops_.type) &&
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
    const Reg start =
        b_.Splat(e.Emit(Identity(loops_.combiner, loops_.type)), lanes);
    std::vector<Variable> totals;
    totals.reserve(count);
    for (int i = 0; i < count; ++i) totals.push_back(b_.NewVariable(start));
    return totals;
  }

  void Finish(Emitter e, Reg total, const Expr& epilogue, const Expr& place) {
    e.Define(Expr::Accumulator(loops_.type), total);
    e.Store(place, e.Emit(epilogue));
  }

  // Fetches `count` elements of the row that comes so many steps later.
  void Prefetch(Emitter e, Dim across, Dim along, Dim first, int64_t count) {
    const Expr load =
        schedule_.prefetch > 0
            ? RowsWithGaps(Abreast(loops_.term.inside, 0), across, along)
            : Expr();
    if (!load) return;
    const Reg address = e.SpeculativeAddress(
        ReplaceAxis(Shift(load, across, schedule_.prefetch), along, first));
    for (int64_t byte = 0; byte < count * ByteSize(load.dtype());
         byte += kCacheLine) {
      b_.Prefetch(b_.WrappingOffset(address, b_.Index(byte)));
    }
  }

  // One output, with vectors along the innermost reduced axis.
  void ReduceRow(Emitter& e) {
    const Dim along = loops_.taps.back();
    int lanes = ChooseLanes(e.target(), loops_.body, along);
    while (lanes > 1 && lanes > Extent(along).upper()) lanes /= 2;
    const int count = schedule_.rows;
    const int outputs = schedule_.abreast;
    std::vector<Variable> totals = NewTotals(e, outputs * count, lanes);
    const std::vector<Variable> rests = NewTotals(e, outputs, 1);
    totals.insert(totals.end(), rests.begin(), rests.end());
    const auto step = [&](Emitter& at, int vectors) {
      for (int v = 0; v < vectors; ++v) {
        for (int k = 0; k < outputs; ++k) {
          Accumulate(at, at.lanes() == lanes ? totals[k * count + v] : rests[k],
                     Shift(Abreast(loops_.body, k), along, int64_t{v} * lanes));
        }
      }
    };
    const auto outer =
        absl::MakeConstSpan(loops_.taps).first(loops_.taps.size() - 1);
    const int per_step = lanes * count;
    LongSums long_sums(
        e, totals, Product(Extents(outer)) * CeilDiv(Extent(along), per_step),
        schedule_.depth);
    ForEachPoint(
        e, outer, never_empty_ ? Abreast(loops_.body, 0) : Expr(),
        [&](Emitter& row) {
          std::optional<int64_t> residue = Whole(row, along).residue;
          if (residue.value_or(0) % lanes != 0) residue.reset();
          b_.If(row.Emit(Lt(0, Extent(along))), [&] {
            Emitter inner = row;
            for (int k = 0; k < outputs; ++k)
              inner.Hoist(Abreast(loops_.body, k));
            Prefetch(inner, loops_.last, along, 0,
                     std::min<int64_t>(Extent(along).upper(), kMostPrefetched));
            long_sums.Cover(inner, Extent(along), per_step,
                            [&](Emitter& at, Reg begin, Reg end) {
                              ForEachVector(at, along, {begin, end, residue},
                                            lanes, count, step);
                            });
          });
        });
    long_sums.Finish();
    ForEachAbreast(e, [&](int k) {
      const auto own = absl::MakeConstSpan(totals).subspan(k * count, count);
      Reg total = b_.Get(own[0]);
      for (const Variable part : own.subspan(1))
        total = Combine(total, b_.Get(part));
      Finish(e, Combine(b_.Get(rests[k]), CombineLanes(total)),
             Abreast(loops_.epilogue, k), Abreast(loops_.place, k));
    });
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
  void ReduceColumns(Emitter& row, Stretch stretch) {
    stretch.repeatable = repeatable_;
    ForEachVector(
        row, loops_.last, stretch, lanes_, schedule_.rows,
        [&](Emitter& e, int count) {
          const int sums = schedule_.abreast * count;
          const std::vector<Variable> totals = NewTotals(e, sums, e.lanes());
          const auto at = [&](const Expr& expr, int v) {
            return Shift(Abreast(expr, v / count), loops_.last,
                         int64_t{v % count} * e.lanes());
          };
          for (int v = 0; never_empty_ && !loops_.term.condition && v < sums;
               ++v) {
            e.Hoist(at(loops_.body, v));
          }
          LongSums long_sums(e, totals, Product(Extents(loops_.taps)),
                             schedule_.depth);
          long_sums.ForEachStep(e, loops_.taps, [&](Emitter& tap) {
            if (!loops_.taps.empty())
              Prefetch(tap, loops_.taps.back(), loops_.last, loops_.last,
                       int64_t{count} * e.lanes());
            const auto side = [&](const Expr& term) {
              return [&] {
                Emitter inner = tap;
                for (int v = 0; term && v < sums; ++v) {
                  Accumulate(inner, totals[v], at(term, v));
                }
              };
            };
            b_.If(tap.Emit(loops_.term.condition ? loops_.term.condition
                                                 : Expr::Bool(true)),
                  side(loops_.term.inside), side(loops_.term.outside));
          });
          long_sums.Finish();
          ForEachAbreast(e, [&](int k) {
            for (int v = k * count; v < (k + 1) * count; ++v) {
              Finish(e, b_.Get(totals[v]), at(loops_.epilogue, v),
                     at(loops_.place, v));
            }
          });
        },
        SuitsMask(row.target(), loops_.last,
                  {loops_.body, loops_.epilogue, loops_.place}));
  }

  // Long rows are read in the order of memory, several at a time. The totals of
  // `schedule_.columns` outputs wait in scratch, as f64 if they could drift.
  void SweepColumns(Emitter& row, const Stretch& stretch) {
    KILN_CHECK(loops_.taps.size() == 1);
    const Dim tap = loops_.taps[0];
    const bool drifts =
        loops_.combiner == Combiner::kSum && loops_.type == DType::kF32;
    const DType type = drifts ? DType::kF64 : loops_.type;
    Frame& frame = row.frame();
    const Value totals(type, {schedule_.columns});
    frame.Bind(totals,
               b_.Offset(frame.scratch(),
                         row.Index(frame.ReserveScratch(totals.byte_size()))));
    const Dim first = frame.NewAxis(Extent(loops_.last));
    const Expr kept = frame.Lower(totals(loops_.last - first));
    b_.For(stretch.begin, stretch.end, schedule_.columns, [&](Reg begin) {
      const Stretch part = {
          begin,
          b_.Min(stretch.end, b_.Add(begin, b_.Index(schedule_.columns))),
          stretch.residue == 0 ? stretch.residue : std::nullopt};
      const auto for_columns = [&](Emitter e, const auto& body) {
        ForEachVector(e, loops_.last, part, lanes_, 1,
                      [&](Emitter& at, int) { body(at); });
      };
      Emitter e = row.With(first, begin);
      for_columns(e, [&](Emitter& at) {
        at.Store(kept, at.Emit(Identity(loops_.combiner, type)));
      });
      const auto add_rows = [&](Dim from, Dim to, int rows) {
        const Op op = ToOp(loops_.combiner);
        Expr terms = loops_.body;
        for (int k = 1; k < rows; ++k) {
          terms = Expr::Apply(op, {terms, Shift(loops_.body, tap, k)});
        }
        b_.For(e.Index(from), e.Index(to), rows, [&](Reg i) {
          for_columns(e.With(tap, i), [&](Emitter& at) {
            at.Store(kept, at.Emit(Expr::Apply(op, {kept, Cast(type, terms)})));
          });
        });
      };
      const Dim grouped =
          FloorDiv(Extent(tap), schedule_.rows) * schedule_.rows;
      add_rows(0, grouped, schedule_.rows);
      add_rows(grouped, Extent(tap), 1);
      for_columns(e, [&](Emitter& at) {
        Finish(at, at.Emit(Cast(loops_.type, kept)), loops_.epilogue,
               loops_.place);
      });
    });
  }

  // Neighbouring windows share their weights and most of their input, so
  // several are computed at once, each row of taps unrolled.
  Dim EmitWindows(Emitter& e, TaskRange range) {
    KILN_CHECK(loops_.HasWindows());
    const Dim x = loops_.Along();
    const auto outer =
        absl::MakeConstSpan(loops_.axes).first(loops_.axes.size() - 2);
    const int most = schedule_.rows;
    return ForEachPointInTasks(e, outer, range, Expr(), [&](Emitter& line) {
      const std::optional<int64_t> width = Extent(x).AsConstant();
      if (width &&
          DependsOnlyOn(loops_.GuardPart(true), x, loops_.taps.back())) {
        EmitKnownLine(line, x, *width, most);
      } else {
        EmitAnyLine(line, x, std::min(most, kLoopSums));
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
    const Expr guard = loops_.GuardPart(true);
    Expr all = Expr::Bool(true);
    for (int i = 0; i < count; ++i) {
      for (int64_t t = 0; t < Extent(loops_.taps.back()).constant(); ++t) {
        all = all & ReplaceAxes(guard, {x, loops_.taps.back()}, {first + i, t});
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
    const Dim tap = loops_.taps.back();
    const auto rows =
        absl::MakeConstSpan(loops_.taps).first(loops_.taps.size() - 1);
    const Expr row_inside = loops_.GuardPart(false);
    const Expr tap_inside = edge ? loops_.GuardPart(true) : Expr::Bool(true);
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
            i, ReplaceAxes(loops_.term.inside, {x, tap}, {first + i, t}));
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
    Stretch stretch = Whole(group, loops_.last);
    stretch.repeatable = repeatable_;
    ForEachVector(group, loops_.last, stretch, lanes_, 1, [&](Emitter& e, int) {
      const std::vector<Variable> totals = NewTotals(e, count, e.lanes());
      ForEachPoint(e, rows, Expr(), [&](Emitter& row) {
        b_.If(row.Emit(row_inside), [&] { row_of_taps(row, totals); });
      });
      e.Hoist(loops_.epilogue);
      for (int i = 0; i < count; ++i) {
        Finish(e, b_.Get(totals[i]), ReplaceAxis(loops_.epilogue, x, first + i),
               ReplaceAxis(loops_.place, x, first + i));
      }
    });
  }

  ReductionLoops loops_;
  loops::LoopBuilder& b_;
  const Schedule& schedule_;
  int lanes_;
  bool never_empty_;
  bool repeatable_;
  Dim shared_by_;  // the axis along which outputs are abreast
  Dim first_abreast_;
};

}  // namespace

Dim EmitReduce(Emitter& e, const Node& node, const Expr& destination,
               TaskRange range) {
  return ReduceGenerator(e, node, destination).Emit(e, range);
}

}  // namespace kiln::kernels
