// The register-tiled kernel of matrix products and convolutions. The left
// operand is read where it lies, one broadcast element per row. The right one
// streams from panels that a pass has packed.

#include "compiler/analysis/product.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/kernels/generators.h"
#include "compiler/math/expand.h"
#include "compiler/support/check.h"

namespace kiln::kernels {
namespace {

using loops::Type;
using loops::Variable;

constexpr int kCacheLine = 64;

// Where a row of the left operand starts. Rows at fixed distances share one
// register.
struct RowStart {
  Reg pointer;
  int64_t bytes = 0;
};

// A load whose address is kept from one step of a loop to the next.
struct Stream {
  Expr load;
  Variable pointer;
  int64_t step;
};

class ProductGenerator {
 public:
  ProductGenerator(Emitter& e, const Node& node, ProductForm form,
                   const Expr& destination)
      : b_(e.builder()), frame_(e.frame()), target_(e.target()) {
    const Reduce& reduce = *node.As<Reduce>();
    type_ = reduce.body.dtype();
    width_ = reduce.tile;
    lanes_ = std::min(width_, target_.Lanes(ByteSize(type_)));
    vectors_ = width_ / lanes_;
    columns_ = Extent(form.column);
    row_count_ = Product(Extents(form.rows));
    tile_rows_ = static_cast<int>(
        std::min<int64_t>(TileRows(target_, vectors_), row_count_.upper()));
    batch_ = form.batch;
    panel_ = frame_.NewAxis(CeilDiv(columns_, width_));
    column_ = frame_.NewAxis(width_);
    const auto lower = [&](const Expr& expr) {
      return frame_.Lower(
          ReplaceAxis(expr, form.column, panel_ * width_ + column_));
    };
    epilogue_ = lower(reduce.epilogue);
    place_ = lower(destination);
    output_rows_ = SimplifyAxes(frame_, form.rows, {&epilogue_, &place_});

    const Padded padded = SplitPadding(form.left);
    left_ =
        frame_.Lower(padded.inside.op() == Op::kCast ? padded.inside.operand(0)
                                                     : padded.inside);
    KILN_CHECK(left_.op() == Op::kLoad);
    inside_ = padded.condition ? padded.condition : Expr::Bool(true);
    right_ = lower(form.right);
    right_axis_ = column_;
    if (left_.dtype() != type_) GroupForDot(form.depth);
    input_rows_ = SimplifyAxes(frame_, form.rows, {&left_, &inside_});
    SimplifyDepth(form.depth);
  }

  Dim Emit(Emitter& e, TaskRange range) {
    if (inside_ != Expr::Bool(true)) {
      zeros_ = Zeros(e, Max(Extent(run_) * left_step_, ByteSize(type_)));
    }
    tile_buffer_ = Value(type_, {tile_rows_, width_});
    frame_.Bind(tile_buffer_,
                b_.Stack(tile_buffer_.byte_size().constant(), kCacheLine));
    const int64_t block_rows = BlockRows();
    const Dim block = frame_.NewAxis(
        row_count_.upper() <= block_rows ? 1 : CeilDiv(row_count_, block_rows));
    std::vector<Dim> tasks = batch_;
    tasks.push_back(block);
    tasks.push_back(panel_);
    tasks = ProperAxes(tasks);
    ForEachTask(e, tasks, range, [&](Emitter& task) {
      const Reg end = task.Index(row_count_);
      const Reg first = task.Index(block * block_rows);
      EmitBlock(task, first,
                IsAxis(block) ? b_.Min(end, b_.Add(first, b_.Index(block_rows)))
                              : end);
    });
    return Product(Extents(tasks));
  }

 private:
  // The last depth axis goes into the lanes of the dot product instruction.
  void GroupForDot(std::vector<Dim>& depth) {
    const Dim group = depth.back();
    depth.pop_back();
    group_ = static_cast<int>(Extent(group).constant());
    right_axis_ = frame_.NewAxis(width_ * group_);
    left_ = ReplaceAxis(left_, group, 0);
    right_ = Cast(
        IntegerType(32 / group_, true),
        ReplaceAxes(right_, {column_, group},
                    {FloorDiv(right_axis_, group_), Mod(right_axis_, group_)}));
  }

  void SimplifyDepth(const std::vector<Dim>& depth) {
    // Two steps of depth may share a byte of the right operand. Unrolling
    // resolves that, where splitting would leave an inner loop of two.
    shares_bytes_ = !depth.empty() &&
                    std::ranges::any_of(Loads(right_), [&](const Expr& load) {
                      return !Stride(load, depth.back());
                    });
    taps_ = shares_bytes_
                ? depth
                : SimplifyAxes(frame_, depth, {&left_, &inside_, &right_});
    if (!taps_.empty()) {
      run_ = taps_.back();
      taps_.pop_back();
    }
    const std::optional<Dim> stride = Stride(left_, run_);
    KILN_CHECK(stride.has_value() && !Uses(inside_, run_));
    left_step_ = stride.value_or(0) * ByteSize(left_.dtype());
  }

  // A block of rows stays in cache while every panel passes by.
  int64_t BlockRows() const {
    constexpr int64_t kFewestTiles = 8;
    constexpr int64_t kMostTiles = 48;
    const int64_t run_bytes =
        std::max<int64_t>(Typical(Extent(run_)) * ByteSize(type_), 1);
    const int64_t right_bytes =
        run_bytes * Typical(Product(Extents(taps_))) * Typical(columns_);
    const int64_t budget = right_bytes <= target_.l2_bytes / 2
                               ? target_.l1_bytes / 2
                               : target_.l2_bytes / 2;
    int64_t tiles =
        std::clamp(budget / (run_bytes * tile_rows_), kFewestTiles, kMostTiles);
    if (row_count_.is_constant()) {
      const int64_t all = CeilDiv(row_count_, tile_rows_).constant();
      const int64_t blocks = std::max<int64_t>((all + tiles / 2) / tiles, 1);
      tiles = (all + blocks - 1) / blocks;
    }
    return tiles * tile_rows_;
  }

  int Unroll(int rows) const {
    // WebAssembly engines move all of a block's loads to its top, and spill.
    // They unroll short loops themselves.
    if (target_.optimize_size || target_.family == Target::Family::kWasm) {
      return shares_bytes_ ? 2 : 1;
    }
    return rows == tile_rows_ || row_count_.is_constant() || rows == 1 ? 4 : 2;
  }

  // The tiles of a block share the job of fetching the next panel.
  void StartPrefetch(Emitter& e, Reg rows) {
    prefetch_ = {};
    if (!target_.has_prefetch || target_.optimize_size ||
        row_count_.upper() <= tile_rows_) {
      return;
    }
    for (const Expr& load : Loads(right_)) {
      const Dim stride = Stride(load, run_).value_or(0);
      if (!stride.is_constant() || stride == Dim(0)) continue;
      const Dim step = stride * ByteSize(load.dtype());
      const Dim panel_bytes = step * Extent(run_) * Product(Extents(taps_));
      if (Typical(panel_bytes * Extent(panel_) * Product(Extents(batch_))) <=
          target_.l2_bytes / 4) {
        return;
      }
      Expr start = ReplaceAxes(load, {run_, right_axis_}, {0, 0});
      start = ReplaceAxes(start, taps_, Index(taps_.size(), 0));
      prefetch_ = b_.NewVariable(
          b_.WrappingOffset(e.Address(start), e.Index(panel_bytes)));
      const Reg tiles =
          b_.Max(b_.DivPositive(rows, b_.Index(tile_rows_)), b_.Index(1));
      prefetch_step_ = b_.DivPositive(
          b_.Add(e.Index(step * Unroll(tile_rows_) - 1), tiles), tiles);
      return;
    }
  }

  void Prefetch() {
    constexpr int64_t kTilesForOneLine = 4;
    if (!prefetch_.slot) return;
    const Reg address = b_.Get(prefetch_);
    b_.Prefetch(address);
    if (row_count_.lower() < kTilesForOneLine * tile_rows_) {
      b_.Prefetch(b_.WrappingOffset(address, b_.Index(kCacheLine)));
    }
    b_.Set(prefetch_, b_.WrappingOffset(address, prefetch_step_));
  }

  void EmitBlock(Emitter& e, Reg begin, Reg end) {
    const Reg height = b_.Index(tile_rows_);
    const Reg size = b_.Sub(end, begin);
    const Reg whole =
        b_.Add(begin, b_.Mul(b_.DivPositive(size, height), height));
    StartPrefetch(e, size);
    b_.For(begin, whole, tile_rows_, [&](Reg row) {
      Emitter tile = e;
      FinishWholeTile(tile, row, Multiply(tile, row, tile_rows_));
    });
    prefetch_ = {};
    const Dim remainder = Mod(row_count_, tile_rows_);
    if (remainder == Dim(0)) return;
    const Reg rest = b_.Sub(end, whole);
    b_.If(b_.Less(whole, end), [&] {
      for (int rows = 1; rows < tile_rows_; ++rows) {
        if (remainder.is_constant() && remainder.constant() != rows) continue;
        b_.If(b_.Apply(Op::kEq, {rest, b_.Index(rows)}), [&] {
          Emitter tile = e;
          Spill(Multiply(tile, whole, rows));
        });
      }
      Emitter tile = e;
      FinishSpilledTile(tile, whole, rest);
    });
  }

  // How `expr` reads for the row that is `offset` after `first`.
  static std::pair<Emitter, Dim> AtRow(const Emitter& e,
                                       const std::vector<Dim>& axes, Reg first,
                                       int offset) {
    if (axes.size() == 1) return {e.With(axes[0], first), axes[0] + offset};
    loops::LoopBuilder& b = e.builder();
    return {e.WithFlat(axes, b.Add(first, b.Index(offset))),
            axes.empty() ? Dim(0) : axes[0]};
  }

  static Expr ForRow(const Expr& expr, const std::vector<Dim>& axes, Dim row) {
    return axes.empty() ? expr : ReplaceAxis(expr, axes[0], row);
  }

  // In bytes, if it is the same between all rows of the left operand.
  std::optional<int64_t> RowDistance() const {
    if (zeros_ || input_rows_.size() != 1) return std::nullopt;
    const Dim stride = Stride(left_, input_rows_[0]).value_or(-1);
    if (!stride.is_constant() || stride.constant() < 0) return std::nullopt;
    return stride.constant() * ByteSize(left_.dtype());
  }

  // Returns the tile's sums, row by row.
  std::vector<Reg> Multiply(Emitter& e, Reg first, int rows) {
    std::vector<Variable> sums;
    std::vector<std::pair<Emitter, Dim>> at_row;
    for (int r = 0; r < rows; ++r) {
      at_row.push_back(AtRow(e, input_rows_, first, r));
      for (int v = 0; v < vectors_; ++v) {
        sums.push_back(b_.NewVariable(b_.Int({type_, lanes_}, 0)));
      }
    }
    const Expr run_start = ReplaceAxis(left_, run_, 0);
    const std::optional<int64_t> distance = RowDistance();
    ForEachPoint(e, taps_, Expr(), [&](Emitter& tap) {
      std::vector<RowStart> starts;
      for (auto [row, index] : at_row) {
        if (distance && !starts.empty()) {
          starts.push_back(
              {starts[0].pointer, starts.back().bytes + *distance});
          continue;
        }
        for (Dim axis : taps_) row = row.With(axis, tap.Index(axis));
        const Expr start = ForRow(run_start, input_rows_, index);
        starts.push_back(
            {zeros_ ? b_.Select(row.Emit(ForRow(inside_, input_rows_, index)),
                                row.SpeculativeAddress(start), zeros_)
                    : row.Address(start)});
      }
      MultiplyRun(tap, starts, sums);
    });
    std::vector<Reg> result;
    result.reserve(sums.size());
    for (Variable sum : sums) result.push_back(b_.Get(sum));
    return result;
  }

  void MultiplyRun(Emitter& tap, const std::vector<RowStart>& starts,
                   const std::vector<Variable>& sums) {
    Emitter e = tap.With(right_axis_, b_.Index(0), lanes_ * group_);
    const Dim length = Extent(run_);
    int unroll = Unroll(static_cast<int>(starts.size()));
    if (length.is_constant() && unroll > 2 && length.constant() < 2 * unroll) {
      unroll = static_cast<int>(length.constant());
    }
    if (length.lower() > 0) {
      for (int v = 0; v < vectors_; ++v) e.Hoist(RightVector(run_, v));
    }
    const Dim rounds = FloorDiv(length, unroll);
    const Dim round = frame_.NewAxis(rounds);
    const std::vector<Stream> streams =
        StartStreams(e, RightVector(round * unroll, 0), round);
    ForEachPoint(e, ProperAxes({round}), Expr(), [&](Emitter& at) {
      Prefetch();
      for (const Stream& stream : streams) {
        at.DefineAddress(stream.load, b_.Get(stream.pointer));
      }
      for (int u = 0; u < unroll; ++u) {
        Step(at, round * unroll, u, starts, sums);
      }
      for (const Stream& stream : streams) {
        b_.Set(stream.pointer, b_.WrappingOffset(b_.Get(stream.pointer),
                                                 b_.Index(stream.step)));
      }
    });
    const Dim done = rounds * unroll;
    if (const std::optional<int64_t> rest = (length - done).AsConstant()) {
      for (int u = 0; u < *rest; ++u) Step(e, done, u, starts, sums);
      return;
    }
    b_.For(e.Index(done), e.Index(length), 1, [&](Reg k) {
      Emitter at = e.With(run_, k);
      Step(at, run_, 0, starts, sums);
    });
  }

  // Pointers that advance with a loop, where no later stage would make them.
  std::vector<Stream> StartStreams(Emitter& e, const Expr& expr, Dim axis) {
    std::vector<Stream> streams;
    if (target_.family != Target::Family::kWasm) return streams;
    for (const Expr& load : Loads(expr)) {
      const Dim stride = Stride(load, axis).value_or(0);
      if (!stride.is_constant() || stride == Dim(0) ||
          FixedOffset(load).offset() != 0)
        continue;
      streams.push_back(
          {load,
           b_.NewVariable(e.SpeculativeAddress(ReplaceAxis(load, axis, 0))),
           stride.constant() * ByteSize(load.dtype())});
    }
    return streams;
  }

  Expr RightVector(Dim depth, int vector) const {
    return ReplaceAxes(right_, {run_, right_axis_},
                       {depth, right_axis_ + vector * lanes_ * group_});
  }

  // One step of depth, at `base + offset`, for the whole tile.
  void Step(Emitter& e, Dim base, int offset,
            const std::vector<RowStart>& starts,
            const std::vector<Variable>& sums) {
    std::vector<Reg> right;
    right.reserve(vectors_);
    for (int v = 0; v < vectors_; ++v) {
      right.push_back(e.EmitLanes(RightVector(base + offset, v)));
    }
    for (size_t r = 0; r < starts.size(); ++r) {
      const Dim along = base * left_step_;
      const Dim fixed = offset * left_step_ + starts[r].bytes;
      const Reg address =
          left_step_.lower() >= 0
              ? b_.Offset(b_.Offset(starts[r].pointer, e.Index(along)),
                          e.Index(fixed))
              : b_.WrappingOffset(starts[r].pointer, e.Index(along + fixed));
      Reg left = b_.Splat(b_.Load({type_}, address), lanes_);
      if (group_ > 1) left = b_.Bitcast(right[0].type, left);
      for (int v = 0; v < vectors_; ++v) {
        const Variable sum = sums[r * vectors_ + v];
        b_.Set(sum, MultiplyAdd(left, right[v], b_.Get(sum)));
      }
    }
  }

  Reg MultiplyAdd(Reg left, Reg right, Reg sum) {
    if (group_ > 1) return b_.Dot(sum, left, right);
    if (IsFloat(type_)) return b_.Apply(Op::kMulAdd, {left, right, sum});
    return b_.Add(sum, b_.Mul(left, right));
  }

  void FinishWholeTile(Emitter& e, Reg first, const std::vector<Reg>& sums) {
    // A longer epilogue would not fit in registers beside the tile anyway.
    constexpr int kShortEpilogue = 12;
    const auto through_memory = [&] {
      Emitter inner = e;
      Spill(sums);
      FinishSpilledTile(inner, first, b_.Index(tile_rows_));
    };
    if (target_.optimize_size || Cost(epilogue_) > kShortEpilogue ||
        CountGathers(epilogue_, column_) + CountGathers(place_, column_) > 0) {
      through_memory();
      return;
    }
    const auto from_registers = [&] {
      Emitter wide = e.With(column_, b_.Index(0), lanes_);
      const auto vector = [&](const Expr& expr, int v) {
        return Shift(expr, column_, int64_t{v} * lanes_);
      };
      for (int v = 0; v < vectors_; ++v) wide.Hoist(vector(epilogue_, v));
      for (int r = 0; r < tile_rows_; ++r) {
        const auto [row, index] = AtRow(wide, output_rows_, first, r);
        for (int v = 0; v < vectors_; ++v) {
          Emitter at = row;
          at.Define(Expr::Accumulator(type_), sums[r * vectors_ + v]);
          at.Store(ForRow(vector(place_, v), output_rows_, index),
                   at.Emit(ForRow(vector(epilogue_, v), output_rows_, index)));
        }
      }
    };
    b_.If(b_.Apply(Op::kEq, {ValidColumns(e), b_.Index(width_)}),
          from_registers, through_memory);
  }

  Reg ValidColumns(Emitter& e) {
    if (Mod(columns_, width_) == Dim(0)) return b_.Index(width_);
    return b_.Min(b_.Index(width_), e.Index(columns_ - panel_ * width_));
  }

  void Spill(const std::vector<Reg>& sums) {
    int64_t offset = 0;
    for (Reg sum : sums) {
      b_.Store(b_.Offset(frame_.Address(tile_buffer_), offset), sum);
      offset += int64_t{lanes_} * ByteSize(type_);
    }
  }

  void FinishSpilledTile(Emitter& e, Reg first, Reg rows) {
    const Dim tile_row = frame_.NewAxis(tile_rows_);
    const Expr value = Replace(epilogue_, Expr::Accumulator(type_),
                               frame_.Lower(tile_buffer_(tile_row, column_)));
    Stretch stretch{b_.Index(0), ValidColumns(e), std::nullopt};
    if (const std::optional<int64_t> known = b_.KnownInt(stretch.end)) {
      stretch.residue = known;
    } else if (Mod(columns_, lanes_) == Dim(0)) {
      stretch.residue = 0;
    }
    b_.For(b_.Index(0), rows, 1, [&](Reg r) {
      Emitter row =
          e.With(tile_row, r).WithFlat(output_rows_, b_.Add(first, r));
      row.Hoist(value);
      StoreRow(row, column_, stretch, value, place_);
    });
  }

  loops::LoopBuilder& b_;
  Frame& frame_;
  const Target& target_;

  DType type_;
  int width_;  // of a panel and of the register tile
  int lanes_;
  int vectors_;
  int tile_rows_;
  int group_ = 1;  // depth elements in each lane
  bool shares_bytes_ = false;
  Dim row_count_;
  Dim columns_;

  std::vector<Dim> batch_;
  // The same rows, as the left operand and as the output divide them.
  std::vector<Dim> input_rows_;
  std::vector<Dim> output_rows_;
  std::vector<Dim> taps_;  // the outer depth axes
  Dim run_;                // the innermost one
  Dim panel_;
  Dim column_;      // within a panel
  Dim right_axis_;  // columns and their groups

  Expr left_;
  Expr inside_;    // false where the left operand is padding
  Dim left_step_;  // bytes per step of `run_`
  Expr right_;
  Expr epilogue_;
  Expr place_;

  Value tile_buffer_;
  Reg zeros_;
  Variable prefetch_;
  Reg prefetch_step_;
};

}  // namespace

Dim EmitProduct(Emitter& e, const Node& node, const Expr& destination,
                TaskRange range) {
  std::optional<ProductForm> form = MatchProduct(node);
  if (!form) return EmitReduce(e, node, destination, range);
  return ProductGenerator(e, node, *std::move(form), destination)
      .Emit(e, range);
}

}  // namespace kiln::kernels
