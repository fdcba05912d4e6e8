#include "compiler/kernels/register_tile.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/algorithm/container.h"
#include "compiler/analysis/access.h"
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

class RegisterTile {
 public:
  // With `centred`, unsigned bytes on the left are multiplied as signed ones.
  RegisterTile(Emitter& e, const ProductLoops& loops, const TileInputs& inputs,
               bool centred = false)
      : b_(e.builder()),
        frame_(e.frame()),
        loops_(loops),
        in_(inputs),
        wasm_(e.target().family == Target::Family::kWasm),
        vectors_(inputs.panels * loops.vectors),
        size_(inputs.rows * vectors_) {
    for (int v = 0; centred && v < vectors_; ++v) {
      centres_.push_back(b_.NewVariable(b_.Int({loops.type, loops.lanes}, 0)));
    }
    ChooseUnrolling(e.target());
    for (int i = 0; i < size_ * copies_; ++i) {
      sums_.push_back(b_.NewVariable(b_.Int({loops.type, loops.lanes}, 0)));
    }
  }

  std::vector<Reg> Multiply(Emitter& e) {
    std::vector<TileRow> rows;
    rows.reserve(in_.rows);
    for (int r = 0; r < in_.rows; ++r) {
      rows.emplace_back(e, loops_.input_rows, in_.first_row, r);
    }
    ForEachPoint(e, loops_.taps, Expr(),
                 [&](Emitter& tap) { MultiplyTap(tap, rows); });
    std::vector<Reg> totals;
    for (int i = 0; i < size_; ++i) {
      Reg total = b_.Get(sums_[i]);
      for (int copy = 1; copy < copies_; ++copy) {
        total = b_.Add(total, b_.Get(sums_[copy * size_ + i]));
      }
      if (!centres_.empty()) {
        total = b_.Sub(total, b_.Get(centres_[i % vectors_]));
      }
      totals.push_back(total);
    }
    return totals;
  }

 private:
  void ChooseUnrolling(const Target& target) {
    const bool few_sums = 2 * size_ <= kSumsToFillPipeline;
    if (target.optimize_size) {
      unroll_ = 1;
    } else if (wasm_ || loops_.group > 1) {
      // WebAssembly engines move all of a block's loads to its top, and LLVM
      // regroups integer sums. Either way a longer block would spill.
      unroll_ = few_sums ? 2 : 1;
    } else {
      unroll_ = in_.panels == 1 ? 4 : 2;
    }
    if (loops_.shares_words && in_.right == loops_.right &&
        !target.optimize_size) {
      unroll_ = wasm_ ? 2 : kNibblesPerWord;
    }
    const std::optional<int64_t> length = Extent(loops_.run).AsConstant();
    if (length && unroll_ > 2 && *length < int64_t{2} * unroll_) {
      unroll_ = static_cast<int>(*length);
    }
    if (few_sums && IsFloat(loops_.type) && target.vector_bytes > 0) {
      // Engines would spill more, beside the loads of two steps.
      const int most = wasm_ ? kSumsToFillPipeline / 2 : kSumsToFillPipeline;
      copies_ = std::min(unroll_, most / size_);
    }
  }

  // In bytes, if it is the same between all rows of the left operand.
  std::optional<int64_t> RowDistance() const {
    if (in_.zeros || loops_.input_rows.size() != 1) return std::nullopt;
    const Dim stride = Stride(loops_.left, loops_.input_rows[0]).value_or(-1);
    if (!stride.is_constant() || stride.constant() < 0) return std::nullopt;
    return stride.constant() * ByteSize(loops_.left.dtype());
  }

  void MultiplyTap(Emitter& tap, const std::vector<TileRow>& rows) {
    const Expr run_start = ReplaceAxis(loops_.left, loops_.run, 0);
    const std::optional<int64_t> distance = RowDistance();
    Reg any_inside = tap.Emit(Expr::Bool(!in_.zeros || in_.rows > 2));
    starts_.clear();
    for (TileRow row : rows) {
      if (distance && !starts_.empty()) {
        starts_.push_back(
            {starts_[0].pointer, starts_.back().bytes + *distance});
        continue;
      }
      Emitter& e = row.emitter();
      for (Dim axis : loops_.taps) e = e.With(axis, tap.Index(axis));
      if (!in_.zeros) {
        starts_.push_back({e.Address(row.Of(run_start))});
        continue;
      }
      const Reg inside = e.Emit(row.Of(loops_.inside));
      if (in_.rows <= 2) any_inside = b_.Apply(Op::kOr, {any_inside, inside});
      starts_.push_back({b_.Select(
          inside, e.SpeculativeAddress(row.Of(run_start)), in_.zeros)});
    }
    b_.If(any_inside, [&] {
      MultiplyRun(tap.With(loops_.right_axis, b_.Index(0),
                           loops_.lanes * loops_.group));
    });
  }

  void MultiplyRun(Emitter e) {
    const Dim length = Extent(loops_.run);
    if (length.lower() > 0) {
      for (int v = 0; v < vectors_; ++v) {
        e.Hoist(RightVector(loops_.run, v));
      }
    }
    const Dim rounds = FloorDiv(length, unroll_);
    const Dim round = frame_.NewAxis(rounds);
    const std::vector<Stream> streams =
        StartStreams(e, RightVector(round * unroll_, 0), round);
    ForEachPoint(e, ProperAxes({round}), Expr(), [&](Emitter& at) {
      Prefetch();
      for (const Stream& stream : streams) {
        at.DefineAddress(stream.load, b_.Get(stream.pointer));
      }
      for (int u = 0; u < unroll_; ++u) Step(at, round * unroll_, u);
      for (const Stream& stream : streams) {
        b_.Set(stream.pointer, b_.WrappingOffset(b_.Get(stream.pointer),
                                                 b_.Index(stream.step)));
      }
    });
    const Dim done = rounds * unroll_;
    if (const std::optional<int64_t> rest = (length - done).AsConstant()) {
      for (int u = 0; u < *rest; ++u) Step(e, done, u);
      return;
    }
    b_.For(e.Index(done), e.Index(length), 1, [&](Reg k) {
      Emitter at = e.With(loops_.run, k);
      Step(at, loops_.run, 0);
    });
  }

  void Prefetch() {
    const Prefetcher& prefetcher = in_.prefetcher;
    if (!prefetcher.next.slot) return;
    const Reg address = b_.Get(prefetcher.next);
    for (int line = 0; line < (prefetcher.lines * unroll_ + 3) / 4; ++line) {
      b_.Prefetch(
          b_.WrappingOffset(address, b_.Index(int64_t{line} * kCacheLine)));
    }
    b_.Set(prefetcher.next,
           b_.WrappingOffset(
               address, b_.Mul(prefetcher.bytes_per_step, b_.Index(unroll_))));
  }

  // Pointers that advance with a loop, where no later stage would make them.
  std::vector<Stream> StartStreams(Emitter& e, const Expr& expr, Dim axis) {
    std::vector<Stream> streams;
    if (!wasm_) return streams;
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
        order, {}, [&](int v) { return v % loops_.vectors / per_line; });
    return order;
  }

  // One step of depth, at `base + offset`, for the whole tile.
  void Step(Emitter& e, Dim base, int offset) {
    const std::vector<int> order = VectorOrder();
    std::vector<Reg> right(vectors_);
    for (int v : order) right[v] = e.EmitLanes(RightVector(base + offset, v));
    const auto sign_bits = [&] {
      return b_.Int({DType::kI8, right[0].type.lanes}, INT8_MIN);
    };
    for (size_t v = 0; v < centres_.size(); ++v) {
      b_.Set(centres_[v],
             MultiplyAdd(sign_bits(), right[v], b_.Get(centres_[v])));
    }
    size_t row = static_cast<size_t>(offset % copies_) * size_;
    for (const RowStart& start : starts_) {
      const Dim along = base * loops_.left_step;
      const Dim fixed = offset * loops_.left_step + start.bytes;
      const Reg address =
          loops_.left_step.lower() >= 0
              ? b_.Offset(b_.Offset(start.pointer, e.Index(along)),
                          e.Index(fixed))
              : b_.WrappingOffset(start.pointer, e.Index(along + fixed));
      Reg left = b_.Splat(b_.Load({loops_.type}, address), loops_.lanes);
      if (!centres_.empty()) {
        left = b_.Apply(Op::kXor,
                        {b_.Bitcast(sign_bits().type, left), sign_bits()});
      } else if (loops_.group > 1) {
        left = b_.Bitcast({loops_.left.dtype(), right[0].type.lanes}, left);
      }
      for (int v : order) {
        const Variable sum = sums_[row + v];
        b_.Set(sum, MultiplyAdd(left, right[v], b_.Get(sum)));
      }
      row += vectors_;
    }
  }

  Reg MultiplyAdd(Reg left, Reg right, Reg sum) {
    if (loops_.group > 1) return b_.Dot(sum, left, right, loops_.small_weights);
    if (IsFloat(loops_.type)) return b_.Apply(Op::kMulAdd, {left, right, sum});
    return b_.Add(sum, b_.Mul(left, right));
  }

  loops::LoopBuilder& b_;
  Frame& frame_;
  const ProductLoops& loops_;
  const TileInputs& in_;
  bool wasm_;
  int vectors_;  // in a row
  int size_;     // in vectors
  int unroll_ = 1;
  int copies_ = 1;  // of the sums; steps of depth take them in turn
  std::vector<Variable> sums_;
  // What centring adds to each column: the sums of a row of zeros.
  std::vector<Variable> centres_;
  std::vector<RowStart> starts_;  // at the current tap
};

// Whether the engine's product of bytes takes 128 as that, as on x86, and not
// as -128, as on Arm. An engine may choose, but must keep to its choice.
Reg DotsUnsigned(Emitter& e) {
  // So the signed loop can be tested where every engine is unsigned.
  if (e.target().family != Target::Family::kWasm) {
    return e.Emit(Expr::Bool(false));
  }
  loops::LoopBuilder& b = e.builder();
  const Reg sums =
      b.Dot(b.Int({DType::kI32, 4}, 0), b.Int({DType::kU8, 16}, 128),
            b.Int({DType::kI8, 16}, 1), /*small=*/true);
  return b.Less(b.Int({DType::kI32}, 0), b.Extract(sums, 0));
}

std::vector<Reg> MultiplyWithEitherSign(Emitter& e, const ProductLoops& loops,
                                        const TileInputs& inputs) {
  loops::LoopBuilder& b = e.builder();
  std::vector<Variable> sums(static_cast<size_t>(inputs.rows) * inputs.panels *
                             loops.vectors);
  for (Variable& sum : sums) {
    sum = b.NewVariable(b.Int({loops.type, loops.lanes}, 0));
  }
  const auto multiply = [&](bool centred) {
    Emitter branch = e;
    const std::vector<Reg> totals =
        RegisterTile(branch, loops, inputs, centred).Multiply(branch);
    for (size_t i = 0; i < sums.size(); ++i) b.Set(sums[i], totals[i]);
  };
  b.If(DotsUnsigned(e), [&] { multiply(false); }, [&] { multiply(true); });
  std::vector<Reg> totals;
  totals.reserve(sums.size());
  for (const Variable sum : sums) totals.push_back(b.Get(sum));
  return totals;
}

}  // namespace

std::vector<Reg> MultiplyTile(Emitter& e, const ProductLoops& loops,
                              const TileInputs& inputs) {
  if (inputs.rows == 1 && inputs.right == loops.right) {
    if (const std::optional<Nibbles> nibbles = MatchNibbles(loops)) {
      return MultiplyNibbleRow(e, loops, *nibbles, inputs.first_row,
                               inputs.panels);
    }
  }
  if (loops.small_weights &&
      e.target().small_dot == Target::SmallDot::kEitherSign) {
    return MultiplyWithEitherSign(e, loops, inputs);
  }
  return RegisterTile(e, loops, inputs).Multiply(e);
}

}  // namespace kiln::kernels
