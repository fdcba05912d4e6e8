// The kernel of matrix products and convolutions: blocks of rows, by panels of
// the packed right operand, by register tiles.

#include "compiler/analysis/product.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/analysis/paired.h"
#include "compiler/kernels/generators.h"
#include "compiler/kernels/paired_tiles.h"
#include "compiler/kernels/product_loops.h"
#include "compiler/kernels/register_tile.h"

namespace kiln::kernels {
namespace {

using Decoding = Schedule::Decoding;

class ProductGenerator {
 public:
  ProductGenerator(Emitter& e, const Node& node, const Expr& destination)
      : b_(e.builder()),
        frame_(e.frame()),
        target_(e.target()),
        loops_(e.frame(), node, destination),
        schedule_(loops_.schedule),
        tile_buffer_(loops_.type, {std::max(schedule_.rows, schedule_.abreast),
                                   schedule_.columns}),
        shared_right_(loops_.right) {
    // Each stream then goes on where it ended, which prefetchers follow best.
    loops_.panels_apart = FloorDiv(Extent(loops_.panel), schedule_.abreast);
  }

  Dim Emit(Emitter& e, TaskRange range) {
    if (loops_.instruction.paired_group > 0) paired_.emplace(e, loops_, range);
    if (loops_.inside != Expr::Bool(true)) {
      zeros_ = Zeros(
          e, Max(Extent(loops_.run) * loops_.left_step, ByteSize(loops_.type)));
    }
    frame_.Bind(tile_buffer_,
                b_.Stack(tile_buffer_.byte_size().constant(), kCacheLine));
    if (schedule_.decoding != Decoding::kRegisters && !paired_)
      ReserveDecodedPanel(e);
    const int64_t block_rows = schedule_.block;
    const Dim block = frame_.NewAxis(
        block_rows == 0 ? 1 : CeilDiv(loops_.row_count, block_rows));
    // A short last block would read all the weights for little. Only a download
    // minds the code of a division.
    const Dim even_rows =
        block_rows == 0 || target_.downloads_weights || target_.SavesMemory()
            ? Dim(block_rows)
            : CeilDiv(CeilDiv(loops_.row_count, schedule_.rows),
                      Max(Extent(block), 1)) *
                  schedule_.rows;
    e.HoistSymbolic(even_rows);
    std::vector<Dim> tasks = loops_.batch;
    tasks.push_back(block);
    const Dim bundle =
        schedule_.abreast == 1
            ? loops_.panel
            : frame_.NewAxis(CeilDiv(Extent(loops_.panel), schedule_.abreast));
    tasks.push_back(bundle);
    tasks = ProperAxes(tasks);
    ForEachTask(e, tasks, range, [&](Emitter& task) {
      Reg end = task.Index(loops_.row_count);
      const Reg first = task.Index(block * even_rows);
      if (IsAxis(block))
        end = b_.Min(end, b_.Add(first, task.Index(even_rows)));
      if (schedule_.abreast == 1) {
        EmitBlock(task, first, end);
      } else {
        EmitPanels(task, bundle, first, end);
      }
    });
    return Product(Extents(tasks));
  }

 private:
  void EmitPanels(Emitter& e, Dim bundle, Reg first, Reg end) {
    const auto abreast = [&] {
      const Reg first_panel = e.Index(bundle);
      const Reg apart = e.Index(loops_.panels_apart);
      Emitter tile = e.With(loops_.panel, first_panel);
      Spill(MultiplyTile(
          tile, loops_,
          {b_.Index(0), 1, loops_.right, zeros_, {}, schedule_.abreast}));
      b_.For(b_.Index(0), b_.Index(schedule_.abreast), 1, [&](Reg slot) {
        Emitter at =
            e.With(loops_.panel, b_.Add(first_panel, b_.Mul(slot, apart)));
        FinishSpilledTile(at, b_.Index(0), b_.Index(1), slot);
      });
    };
    const auto one_by_one = [&] {
      b_.For(
          e.Index(bundle * schedule_.abreast),
          e.Index(Min((bundle + 1) * schedule_.abreast, Extent(loops_.panel))),
          1, [&](Reg panel) {
            Emitter at = e.With(loops_.panel, panel);
            EmitBlock(at, first, end);
          });
    };
    b_.If(e.Emit(Eq(loops_.row_count, 1) & Lt(bundle, loops_.panels_apart)),
          abreast, one_by_one);
  }

  Dim Depth() const {
    return Product(Extents(loops_.taps)) * Extent(loops_.run);
  }

  // Narrow weights are widened here for all tiles of a block.
  void ReserveDecodedPanel(Emitter& e) {
    Index index = loops_.taps;
    index.push_back(loops_.run);
    index.push_back(loops_.right_axis);
    const Value panel(loops_.right.dtype(), Extents(index));
    frame_.Bind(panel,
                b_.Offset(frame_.scratch(),
                          e.Index(frame_.ReserveScratch(panel.byte_size()))));
    shared_right_ = frame_.Lower(panel(index));
  }

  void DecodePanel(Emitter e) {
    const int steps = Mod(Extent(loops_.run), loops_.word_steps) == Dim(0)
                          ? loops_.word_steps
                          : 1;
    const Dim round = frame_.NewAxis(FloorDiv(Extent(loops_.run), steps));
    const int lanes = loops_.right_lanes;
    const auto at = [&](const Expr& expr, int step, int vector) {
      return ReplaceAxes(
          expr, {loops_.run, loops_.right_axis},
          {round * steps + step, loops_.right_axis + vector * lanes});
    };
    ForEachPoint(e, loops_.taps, Expr(), [&](Emitter& tap) {
      Emitter wide = tap.With(loops_.right_axis, b_.Index(0), lanes);
      for (int v = 0; v < loops_.right_vectors; ++v)
        wide.Hoist(at(loops_.right, 0, v));
      ForEachPoint(wide, ProperAxes({round}), Expr(), [&](Emitter& inner) {
        for (int i = 0; i < steps * loops_.right_vectors; ++i) {
          inner.Store(at(shared_right_, i % steps, i / steps),
                      inner.Emit(at(loops_.right, i % steps, i / steps)));
        }
      });
    });
  }

  // The `tiles` of a block share the job of fetching the next panel.
  Prefetcher StartPrefetch(Emitter& e, Reg tiles, int64_t fewest_tiles) {
    constexpr int64_t kMostLines = 8;
    if (schedule_.prefetch == 0) return {};
    for (const Expr& load : Loads(loops_.right)) {
      const Dim stride = Stride(load, loops_.run).value_or(0);
      if (!stride.is_constant() || stride.constant() <= 0) continue;
      const int64_t step = stride.constant() * ByteSize(load.dtype());
      const Dim panel_bytes = Depth() * step;
      Expr start = ReplaceAxes(load, {loops_.run, loops_.right_axis}, {0, 0});
      start = ReplaceAxes(start, loops_.taps, Index(loops_.taps.size(), 0));
      const int64_t per_line = kCacheLine * fewest_tiles;
      return {b_.NewVariable(
                  b_.WrappingOffset(e.SpeculativeAddress(start),
                                    e.Index(panel_bytes * schedule_.prefetch))),
              b_.DivPositive(b_.Add(b_.Index(step - 1), tiles), tiles),
              static_cast<int>(
                  std::min((4 * step + per_line - 1) / per_line, kMostLines))};
    }
    return {};
  }

  void EmitBlock(Emitter& e, Reg begin, Reg end) {
    const Reg height = b_.Index(schedule_.rows);
    const Reg tiles = b_.DivPositive(b_.Sub(end, begin), height);
    const Reg whole = b_.Add(begin, b_.Mul(tiles, height));
    const bool all_share = schedule_.decoding == Decoding::kAllTiles;
    if (shared_right_ != loops_.right) {
      b_.If(b_.Apply(Op::kNot, {TilesReadStoredWeights(e, loops_)}), [&] {
        b_.If(b_.Less(begin, all_share ? end : whole), [&] { DecodePanel(e); });
      });
    }
    // Paired loops of narrow vectors have no time to spare for more lines.
    const bool is_busy = paired_ && target_.vector_bytes < kCacheLine;
    const Prefetcher prefetcher = StartPrefetch(
        e, b_.Max(tiles, b_.Index(1)),
        std::clamp<int64_t>(loops_.row_count.lower() / schedule_.rows,
                            is_busy ? 4 : 2, 8));
    const auto finish = [&](Reg row, const std::vector<Reg>& sums) {
      Emitter tile = e;
      FinishWholeTile(tile, row, sums);
    };
    const auto plainly = [&] {
      b_.For(begin, whole, schedule_.rows, [&](Reg row) {
        Emitter tile = e;
        finish(row, MultiplyTile(tile, loops_,
                                 {row, schedule_.rows, shared_right_, zeros_,
                                  prefetcher}));
      });
    };
    const auto in_pairs = [&] {
      Emitter inner = e;
      paired_->Multiply(inner, begin, tiles, prefetcher, finish);
    };
    if (!paired_) {
      plainly();
    } else if (schedule_.decoding == Decoding::kRegisters) {
      b_.If(b_.Less(begin, whole), in_pairs);
    } else {
      b_.If(e.Emit(Lt(loops_.row_count, kFewestDecodedRows)), plainly,
            in_pairs);
    }
    const Dim remainder = Mod(loops_.row_count, schedule_.rows);
    if (remainder == Dim(0)) return;
    const Reg rest = b_.Sub(end, whole);
    // A tile of one vector is too little work for a loop of every height.
    const bool by_halves = !remainder.is_constant() && loops_.vectors == 1 &&
                           target_.downloads_weights;
    const auto multiply = [&](int rows, Reg skipped) {
      Emitter tile = e;
      Spill(MultiplyTile(tile, loops_,
                         {b_.Add(whole, skipped),
                          rows,
                          all_share ? shared_right_ : loops_.right,
                          zeros_,
                          {}}),
            skipped);
    };
    const auto bits = [&](int mask) {
      return b_.Apply(Op::kAnd, {rest, b_.Index(mask)});
    };
    b_.If(b_.Less(whole, end), [&] {
      for (int rows = 1; rows < schedule_.rows; rows += by_halves ? rows : 1) {
        if (by_halves) {
          b_.If(b_.Less(b_.Index(0), bits(rows)),
                [&] { multiply(rows, bits(rows - 1)); });
        } else if (remainder.AsConstant().value_or(rows) == rows) {
          b_.If(b_.Apply(Op::kEq, {rest, b_.Index(rows)}),
                [&] { multiply(rows, b_.Index(0)); });
        }
      }
      Emitter tile = e;
      FinishSpilledTile(tile, whole, rest);
    });
  }

  void FinishWholeTile(Emitter& e, Reg first, const std::vector<Reg>& sums) {
    // A longer epilogue would not fit in registers beside the tile anyway.
    constexpr int kShortEpilogue = 12;
    const Dim column = loops_.column;
    const auto through_memory = [&] {
      Emitter inner = e;
      Spill(sums);
      FinishSpilledTile(inner, first, b_.Index(schedule_.rows));
    };
    if (target_.optimize_size || Cost(loops_.epilogue) > kShortEpilogue ||
        CountGathers(loops_.epilogue, column) > 0 ||
        CountGathers(loops_.place, column) > 0) {
      through_memory();
      return;
    }
    const auto from_registers = [&] {
      Emitter wide = e.With(column, b_.Index(0), loops_.lanes);
      const auto vector = [&](const Expr& expr, int v) {
        return Shift(expr, column, int64_t{v} * loops_.lanes);
      };
      for (int v = 0; v < loops_.vectors; ++v) {
        wide.Hoist(vector(loops_.epilogue, v));
      }
      for (int r = 0; r < schedule_.rows; ++r) {
        TileRow row(wide, loops_.output_rows, first, r);
        for (int v = 0; v < loops_.vectors; ++v) {
          Emitter at = row.emitter();
          at.Define(Expr::Accumulator(loops_.type),
                    sums[r * loops_.vectors + v]);
          at.Store(row.Of(vector(loops_.place, v)),
                   at.Emit(row.Of(vector(loops_.epilogue, v))));
        }
      }
    };
    b_.If(b_.Apply(Op::kEq, {ValidColumns(e), b_.Index(schedule_.columns)}),
          from_registers, through_memory);
  }

  Reg ValidColumns(Emitter& e) {
    const Reg width = b_.Index(schedule_.columns);
    if (Mod(loops_.columns, schedule_.columns) == Dim(0)) return width;
    if (!IsAxis(loops_.panel)) return e.Index(loops_.columns);
    return b_.Min(width,
                  e.Index(loops_.columns - loops_.panel * schedule_.columns));
  }

  void Spill(const std::vector<Reg>& sums, Reg skipped_rows = {}) {
    Reg start = frame_.Address(tile_buffer_);
    if (skipped_rows) {
      start = b_.Offset(
          start, b_.Mul(skipped_rows, b_.Index(int64_t{schedule_.columns} *
                                               ByteSize(loops_.type))));
    }
    int64_t offset = 0;
    for (Reg sum : sums) {
      b_.Store(b_.Offset(start, offset), sum);
      offset += int64_t{loops_.lanes} * ByteSize(loops_.type);
    }
  }

  // The sums start in row `slot` of the buffer, if that is given.
  void FinishSpilledTile(Emitter& e, Reg first, Reg rows, Reg slot = {}) {
    const Dim tile_row = frame_.NewAxis(tile_buffer_.dim(0));
    const Expr value =
        Replace(loops_.epilogue, Expr::Accumulator(loops_.type),
                frame_.Lower(tile_buffer_(tile_row, loops_.column)));
    const auto store = [&](const Stretch& stretch) {
      b_.For(b_.Index(0), rows, 1, [&](Reg r) {
        Emitter row = e.With(tile_row, slot ? b_.Add(slot, r) : r)
                          .WithFlat(loops_.output_rows, b_.Add(first, r));
        row.Hoist(value);
        StoreRow(row, loops_.column, stretch, value, loops_.place);
      });
    };
    const auto store_first = [&](int64_t columns) {
      return [&, columns] { store({b_.Index(0), b_.Index(columns), columns}); };
    };
    const Reg valid = ValidColumns(e);
    const std::optional<int64_t> last =
        Mod(loops_.columns, schedule_.columns).AsConstant();
    if (!last || (*last != 0 && target_.optimize_size)) {
      store({b_.Index(0), valid, std::nullopt});
    } else {
      b_.If(b_.Apply(Op::kEq, {valid, b_.Index(schedule_.columns)}),
            store_first(schedule_.columns), store_first(*last));
    }
  }

  loops::LoopBuilder& b_;
  Frame& frame_;
  const Target& target_;
  ProductLoops loops_;
  const Schedule& schedule_;
  Value tile_buffer_;
  Expr shared_right_;  // what the whole tiles of a block read
  Reg zeros_;
  std::optional<PairedTiles> paired_;
};

}  // namespace

Dim EmitProduct(Emitter& e, const Node& node, const Expr& destination,
                TaskRange range) {
  return ProductGenerator(e, node, destination).Emit(e, range);
}

}  // namespace kiln::kernels
