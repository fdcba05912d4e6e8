#include "compiler/kernels/register_tile.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "compiler/analysis/access.h"
#include "compiler/kernels/engine_bytes.h"
#include "compiler/kernels/long_sums.h"
#include "compiler/kernels/nest.h"
#include "compiler/kernels/nibble_row.h"

namespace kiln::kernels {
namespace {

using loops::Variable;

// Where a row of the left operand starts. Rows at fixed distances share one
// register.
struct RowStart {
  Reg pointer;
  int64_t bytes = 0;
};

// A load whose address is kept from one round of a loop to the next.
struct Stream {
  Expr load;
  Variable pointer;
  int64_t step;
};

// One of the loops among which an engine's answers choose.
struct Way {
  bool centred = false;  // unsigned bytes on the left count as signed ones
  bool quads = false;    // two steps of i16 pairs are one of bytes
};

class RegisterTile {
 public:
  RegisterTile(Emitter& e, const ProductLoops& loops, const TileInputs& inputs,
               Way way = {})
      : b_(e.builder()),
        frame_(e.frame()),
        loops_(loops),
        in_(inputs),
        instruction_(loops.instruction),
        has_engine_(e.target().has_engine),
        quads_(way.quads),
        span_(way.quads && loops.right_vectors % 2 == 0 ? 2 : 1),
        vectors_(inputs.panels * loops.right_vectors),
        size_((inputs.rows + instruction_.rows - 1) / instruction_.rows *
              vectors_) {
    for (int v = 0; way.centred && v < vectors_; ++v)
      centres_.push_back(NewSum());
    ChooseUnrolling(e.target());
    for (int i = 0; i < size_ * copies_; ++i) sums_.push_back(NewSum());
  }

  std::vector<Reg> Multiply(Emitter& e) {
    rows_.reserve(in_.rows);
    for (int r = 0; r < in_.rows; ++r) {
      rows_.emplace_back(e, loops_.input_rows, in_.first_row, r);
    }
    if (loops_.sum_type != loops_.type) return MultiplyScaled(e);
    long_sums_.emplace(e, sums_, Product(Extents(loops_.taps)) * Rounds(),
                       loops_.schedule.depth * copies_ / unroll_);
    ForEachPoint(e, loops_.taps, Expr(),
                 [&](Emitter& tap) { MultiplyTap(tap); });
    long_sums_->Finish();
    return Sums();
  }

 private:
  Reg Zero() {
    return instruction_.short_sums ? b_.Int({DType::kI16, 2 * loops_.lanes}, 0)
                                   : b_.Int({loops_.sum_type, loops_.lanes}, 0);
  }
  Variable NewSum() { return b_.NewVariable(Zero()); }
  int StepsAtOnce() const { return quads_ ? 2 : 1; }
  Dim Rounds() const { return FloorDiv(Extent(loops_.run), unroll_); }

  // Each run is an exact sum of integers, which its scales make a float.
  std::vector<Reg> MultiplyScaled(Emitter& e) {
    const int vectors = in_.panels * loops_.vectors;
    const Shelf totals(e, std::vector(in_.rows * vectors,
                                      loops::Type{loops_.type, loops_.lanes}));
    totals.Clear();
    long_sums_.emplace(e, sums_, 0, 0);
    ForEachPoint(e, loops_.taps, Expr(), [&](Emitter& tap) {
      for (const Variable sum : sums_) b_.Set(sum, Zero());
      MultiplyTap(tap);
      const std::vector<Reg> sums = Sums();
      Emitter wide = tap.With(loops_.column, b_.Index(0), loops_.lanes);
      for (int r = 0; r < in_.rows; ++r) {
        const Reg scale = AtTap(r, tap).Emit(rows_[r].Of(loops_.left_scale));
        for (int i = r * vectors; i < (r + 1) * vectors; ++i) {
          totals.Set(i, b_.Apply(Op::kMulAdd,
                                 {b_.Mul(b_.Cast(loops_.type, sums[i]), scale),
                                  wide.Emit(loops_.InColumns(loops_.right_scale,
                                                             i % vectors)),
                                  totals.Get(i)}));
        }
      }
    });
    std::vector<Reg> results;
    for (int i = 0; i < in_.rows * vectors; ++i)
      results.push_back(totals.Get(i));
    return results;
  }

  // Row by row.
  std::vector<Reg> Sums() {
    std::vector<Reg> sums;
    for (int i = 0; i < size_; ++i) {
      Reg sum = b_.Get(sums_[i]);
      for (int copy = 1; copy < copies_; ++copy) {
        sum = b_.Add(sum, b_.Get(sums_[copy * size_ + i]));
      }
      if (!centres_.empty()) sum = b_.Sub(sum, b_.Get(centres_[i % vectors_]));
      if (instruction_.short_sums) {
        sum = b_.Dot(b_.Int({loops_.sum_type, loops_.lanes}, 0), sum,
                     b_.Int(sum.type, 1));
      }
      sums.push_back(sum);
    }
    if (instruction_.rows == 1) return sums;
    std::vector<Reg> rows;
    std::vector<int64_t> picks(loops_.lanes);
    for (int r = 0; r < in_.rows; ++r) {
      for (int lane = 0; lane < loops_.lanes; ++lane) {
        picks[lane] = lane / 2 * 4 + r % 2 * 2 + lane % 2;
      }
      for (int i = r / 2 * vectors_; i < (r / 2 + 1) * vectors_; i += 2) {
        rows.push_back(b_.Shuffle(sums[i], sums[i + 1], picks));
      }
    }
    return rows;
  }

  void ChooseUnrolling(const Target& target) {
    const bool few_sums =
        loops_.schedule.copies > 1 && 2 * size_ <= kSumsToFillPipeline;
    if (target.optimize_size) {
      unroll_ = 1;
    } else if (has_engine_ || instruction_.depth > 1) {
      // Engines move all of a block's loads to its top, and LLVM regroups
      // integer sums. Either way a longer block would spill.
      unroll_ = few_sums ? 2 : 1;
    } else {
      unroll_ = in_.panels == 1 ? 4 : 2;
    }
    if (loops_.word_steps > 1 && in_.right == loops_.right &&
        !target.optimize_size) {
      unroll_ = has_engine_ ? 2 : loops_.word_steps;
    }
    const std::optional<int64_t> length = Extent(loops_.run).AsConstant();
    if (length && unroll_ > 2 && *length < int64_t{2} * unroll_) {
      unroll_ = static_cast<int>(*length);
    }
    if (few_sums && IsFloat(loops_.sum_type)) {
      copies_ = std::clamp(loops_.schedule.copies / size_, 1, unroll_);
    }
    unroll_ *= StepsAtOnce();
  }

  // In bytes, if it is the same between all rows of the left operand.
  std::optional<int64_t> RowDistance() const {
    if (in_.zeros || loops_.input_rows.size() != 1) return std::nullopt;
    const Dim stride = Stride(loops_.left, loops_.input_rows[0]).value_or(-1);
    if (!stride.is_constant() || stride.constant() < 0) return std::nullopt;
    return stride.constant() * ByteSize(loops_.left.dtype());
  }

  Emitter AtTap(int row, Emitter& tap) {
    Emitter e = rows_[row].emitter();
    for (Dim axis : loops_.taps) e = e.With(axis, tap.Index(axis));
    return e;
  }

  void MultiplyTap(Emitter& tap) {
    // A shorter run costs less than asking whether all its rows are padding.
    constexpr int64_t kLongRun = 64;
    const Expr run_start = ReplaceAxis(loops_.left, loops_.run, 0);
    const std::optional<int64_t> distance = RowDistance();
    const bool skips =
        in_.zeros && loops_.schedule.copies > 1 &&
        (in_.rows <= 2 || Extent(loops_.run).lower() >= kLongRun);
    Reg any_inside = tap.Emit(Expr::Bool(!skips));
    starts_.clear();
    for (int r = 0; r < in_.rows; ++r) {
      if (distance && r > 0) {
        starts_.push_back({starts_[0].pointer, r * *distance});
        continue;
      }
      Emitter e = AtTap(r, tap);
      const Expr start = rows_[r].Of(run_start);
      if (!in_.zeros) {
        starts_.push_back({e.Address(start)});
        continue;
      }
      const Reg inside = e.Emit(rows_[r].Of(loops_.inside));
      if (skips) any_inside = b_.Apply(Op::kOr, {any_inside, inside});
      starts_.push_back(
          {b_.Select(inside, e.SpeculativeAddress(start), in_.zeros)});
    }
    b_.If(any_inside, [&] {
      MultiplyRun(
          tap.With(loops_.right_axis, b_.Index(0), span_ * loops_.right_lanes));
    });
  }

  void MultiplyRun(Emitter e) {
    const Dim length = Extent(loops_.run);
    if (length.lower() > 0) {
      for (int v = 0; v < vectors_; ++v) {
        e.Hoist(RightVector(loops_.run, v));
      }
    }
    const Dim rounds = Rounds();
    const Dim round = frame_.NewAxis(rounds);
    const std::vector<Stream> streams =
        StartStreams(e, RightVector(round * unroll_, 0), round);
    long_sums_->ForEachStep(e, {round}, [&](Emitter& at) {
      in_.prefetcher.Advance(b_, unroll_);
      for (const Stream& stream : streams) {
        at.DefineAddress(stream.load, b_.Get(stream.pointer));
      }
      for (int u = 0; u < unroll_; u += StepsAtOnce())
        Step(at, round * unroll_, u);
      for (const Stream& stream : streams) {
        b_.Set(stream.pointer, b_.WrappingOffset(b_.Get(stream.pointer),
                                                 b_.Index(stream.step)));
      }
    });
    const Dim done = rounds * unroll_;
    if (const std::optional<int64_t> rest = (length - done).AsConstant()) {
      for (int u = 0; u < *rest; u += StepsAtOnce()) Step(e, done, u);
      return;
    }
    b_.For(e.Index(done), e.Index(length), 1, [&](Reg k) {
      Emitter at = e.With(loops_.run, k);
      Step(at, loops_.run, 0);
    });
  }

  // Pointers that advance with a loop, where no later stage would make them.
  std::vector<Stream> StartStreams(Emitter& e, const Expr& expr, Dim axis) {
    std::vector<Stream> streams;
    if (!has_engine_) return streams;
    for (const Expr& load : Loads(expr)) {
      const Dim stride = Stride(load, axis).value_or(0);
      if (!stride.is_constant() || stride == Dim(0) ||
          FixedOffset(load).offset() != 0) {
        continue;
      }
      streams.push_back(
          {load,
           b_.NewVariable(e.SpeculativeAddress(ReplaceAxis(load, axis, 0))),
           stride.constant() * ByteSize(load.dtype())});
    }
    return streams;
  }

  Expr RightVector(Dim depth, int vector) const {
    return loops_.InVector(ReplaceAxis(in_.right, loops_.run, depth), vector);
  }

  // A cache line of each panel in turn. In longer bursts, one stream's misses
  // hold up the others'.
  std::vector<int> VectorOrder() const {
    const int per_line =
        std::max<int>(kCacheLine / (loops_.lanes * ByteSize(loops_.type)), 1);
    std::vector<int> order(vectors_);
    absl::c_iota(order, 0);
    std::ranges::stable_sort(
        order, {}, [&](int v) { return v % loops_.right_vectors / per_line; });
    return order;
  }

  // One step of depth, at `base + offset`, for the whole tile.
  void Step(Emitter& e, Dim base, int offset) {
    const std::vector<int> order = VectorOrder();
    std::vector<Reg> right(vectors_);
    for (int v : order) {
      const auto load = [&](int step) {
        return e.EmitLanes(RightVector(base + offset + step, v));
      };
      if (!quads_) {
        right[v] = load(0);
      } else if (v % span_ == 0) {
        const Reg first = load(0);
        std::ranges::copy(JoinPairs(b_, first, load(1), loops_.lanes),
                          right.begin() + v);
      }
    }
    const auto sign_bits = [&] {
      return b_.Int({DType::kI8, right[0].type.lanes}, INT8_MIN);
    };
    for (size_t v = 0; v < centres_.size(); ++v) {
      b_.Set(centres_[v],
             MultiplyAdd(sign_bits(), right[v], b_.Get(centres_[v])));
    }
    size_t row = static_cast<size_t>(offset % copies_) * size_;
    for (int r = 0; r < in_.rows; r += instruction_.rows) {
      Reg left = LoadLeft(e, r, base, offset);
      if (instruction_.rows == 2) {
        const Reg next =
            r + 1 < in_.rows ? LoadLeft(e, r + 1, base, offset) : left;
        std::vector<int64_t> picks(left.type.lanes);
        for (int lane = 0; lane < left.type.lanes; ++lane) {
          picks[lane] = lane + lane % 2 * left.type.lanes;
        }
        left = b_.Shuffle(left, next, picks);
      }
      if (!centres_.empty()) {
        left = b_.Apply(Op::kXor,
                        {b_.Bitcast(sign_bits().type, left), sign_bits()});
      } else if (instruction_.depth > 1 && !quads_) {
        left = b_.Bitcast({loops_.left.dtype(), right[0].type.lanes}, left);
      }
      for (int v : order) {
        const Variable sum = sums_[row + v];
        b_.Set(sum, MultiplyAdd(left, right[v], b_.Get(sum)));
      }
      row += vectors_;
    }
  }

  // What a row has for one step, repeated to fill a vector.
  Reg LoadLeft(Emitter& e, int row, Dim base, int offset) {
    const RowStart& start = starts_[row];
    const Dim along = base * loops_.left_step;
    const Dim fixed = offset * loops_.left_step + start.bytes;
    const Reg address =
        loops_.left_step.lower() >= 0
            ? b_.Offset(b_.Offset(start.pointer, e.Index(along)),
                        e.Index(fixed))
            : b_.WrappingOffset(start.pointer, e.Index(along + fixed));
    if (quads_) return LoadQuad(b_, address, loops_.lanes);
    const DType unit = instruction_.rows == 2 ? DType::kI64 : loops_.sum_type;
    return b_.Splat(b_.Load({unit}, address), loops_.lanes / instruction_.rows);
  }

  Reg MultiplyAdd(Reg left, Reg right, Reg sum) {
    if (instruction_.depth > 1) {
      using loops::DotKind;
      return b_.Dot(sum, left, right,
                    instruction_.rows == 2    ? DotKind::kMatrix
                    : instruction_.short_sums ? DotKind::kShort
                    : instruction_.largest_weight > 0 || quads_
                        ? DotKind::kSmall
                        : DotKind::kExact);
    }
    if (IsFloat(loops_.type)) return b_.Apply(Op::kMulAdd, {left, right, sum});
    return b_.Add(sum, b_.Mul(left, right));
  }

  loops::LoopBuilder& b_;
  Frame& frame_;
  const ProductLoops& loops_;
  const TileInputs& in_;
  const ProductInstruction& instruction_;
  bool has_engine_;
  bool quads_;
  int span_;     // vectors of the right operand that one load holds
  int vectors_;  // of the right operand, in a step
  int size_;     // in vectors
  int unroll_ = 1;
  int copies_ = 1;  // of the sums; steps of depth take them in turn
  std::vector<TileRow> rows_;
  std::vector<Variable> sums_;
  std::optional<LongSums> long_sums_;
  // What centring adds to each column: the sums of a row of zeros.
  std::vector<Variable> centres_;
  std::vector<RowStart> starts_;  // at the current tap
};

std::vector<Reg> MultiplyEngineWay(Emitter& e, const ProductLoops& loops,
                                   const TileInputs& inputs) {
  loops::LoopBuilder& b = e.builder();
  std::vector<Variable> sums(static_cast<size_t>(inputs.rows) * inputs.panels *
                             loops.vectors);
  for (Variable& sum : sums) {
    sum = b.NewVariable(b.Int({loops.type, loops.lanes}, 0));
  }
  const auto multiply = [&](Way way) {
    return [&, way] {
      TileInputs own = inputs;
      if (way.quads) own.right = Loads(loops.right)[0];
      Emitter branch = e;
      const std::vector<Reg> totals =
          RegisterTile(branch, loops, own, way).Multiply(branch);
      for (size_t i = 0; i < sums.size(); ++i) b.Set(sums[i], totals[i]);
    };
  };
  if (loops.instruction.either_sign) {
    b.If(SmallDotIsUnsigned(b), multiply({}), multiply({.centred = true}));
  } else {
    b.If(DotIsExact(b, false), multiply({.quads = true}), [&] {
      b.If(DotIsExact(b, true), multiply({.centred = true, .quads = true}),
           multiply({}));
    });
  }
  std::vector<Reg> totals;
  totals.reserve(sums.size());
  for (const Variable sum : sums) totals.push_back(b.Get(sum));
  return totals;
}

}  // namespace

void Prefetcher::Advance(loops::LoopBuilder& b, int steps) const {
  if (!next.slot) return;
  const Reg address = b.Get(next);
  for (int line = 0; line < (lines * steps + 3) / 4; ++line) {
    b.Prefetch(b.WrappingOffset(address, b.Index(int64_t{line} * kCacheLine)));
  }
  b.Set(next, b.WrappingOffset(address, b.Mul(bytes_per_step, b.Index(steps))));
}

Reg TilesReadStoredWeights(Emitter& e, const ProductLoops& loops) {
  if (!loops.instruction.holds_bytes || !e.target().Has(loops.instruction)) {
    return e.Emit(Expr::Bool(false));
  }
  loops::LoopBuilder& b = e.builder();
  return b.Apply(Op::kOr, {DotIsExact(b, false), DotIsExact(b, true)});
}

std::vector<Reg> MultiplyTile(Emitter& e, const ProductLoops& loops,
                              const TileInputs& inputs) {
  if (loops.schedule.format == Schedule::Format::kNibbles && inputs.rows == 1 &&
      inputs.right == loops.right) {
    return MultiplyNibbleRow(e, loops, inputs.first_row, inputs.panels);
  }
  // The rows that are left over are not worth three loops for each height.
  const bool is_main = inputs.rows == loops.schedule.rows ||
                       inputs.panels > 1 || inputs.right != loops.right;
  // The plain form of a WebAssembly module imitates the instruction exactly.
  if (e.target().Has(loops.instruction) &&
      (loops.instruction.either_sign ||
       (loops.instruction.holds_bytes && is_main))) {
    return MultiplyEngineWay(e, loops, inputs);
  }
  return RegisterTile(e, loops, inputs).Multiply(e);
}

}  // namespace kiln::kernels
