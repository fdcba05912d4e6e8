#include <algorithm>
#include <cstdint>
#include <optional>

#include "compiler/analysis/access.h"
#include "compiler/analysis/schedules.h"
#include "compiler/analysis/winograd.h"
#include "compiler/passes/cost_model.h"
#include "compiler/passes/rewriting.h"

namespace kiln::passes {
namespace {

Dim PerImage(const Value& batch) {
  return Product(absl::MakeConstSpan(batch.shape()).subspan(1));
}

}  // namespace

// `rows` may be 0, and `otherwise` is then what a tile would have.
int64_t CostModel::AskTile(const Members& members, int64_t rows,
                           int64_t otherwise) const {
  return AskNumber("tile", members, rows,
                   {0, (otherwise + 1) / 2, otherwise, 2 * otherwise});
}

int64_t CostModel::ChooseRowTile(const Members& members, Dim rows) const {
  constexpr int64_t kMostRows = 8;
  constexpr int64_t kProductTiles = 4;
  int64_t row_bytes = 1;
  for (const Node* node : members) {
    row_bytes = std::max(row_bytes, expected_(node->output().byte_size()) /
                                        std::max<int64_t>(expected_(rows), 1));
  }
  const int64_t tile =
      std::ranges::any_of(members,
                          [](const Node* node) { return IsPrepared(*node); })
          ? TileRows(target_.tile_vectors) * kProductTiles
          : std::clamp<int64_t>(target_.l1_bytes / 2 / row_bytes, 1, kMostRows);
  return AskTile(members, tile, tile);
}

// Of Winograd's input transform, products and output transform.
int64_t CostModel::ChoosePatchRows(const Members& members) const {
  // Enough patches to make up for streaming the weights once more.
  constexpr int64_t kPatchesPerBand = 24;
  constexpr int64_t kFewestBands = 4;
  constexpr int64_t kTinyProduct = 1 << 20;
  const Value& patches = members[0]->output();
  const int64_t height = expected_(patches.dim(1));
  const int64_t width = std::max<int64_t>(expected_(patches.dim(2)), 1);
  const int64_t bands =
      std::max<int64_t>(height / ((kPatchesPerBand + width - 1) / width), 1);
  // A small image stays in cache anyway, and its steps apart share out better,
  // unless they are too little work to share.
  const bool tiny = expected_(PerImage(members[1]->output()) *
                              patches.dim(-1)) <= kTinyProduct;
  const int64_t rows = std::max<int64_t>((height + bands - 1) / bands, 1);
  return AskTile(members, bands >= kFewestBands || tiny ? rows : 0, rows);
}

// The same for a line, by bands along it or along an axis before it.
std::pair<int64_t, int> CostModel::ChooseLineTile(
    const Members& members) const {
  // Enough to make up for reading, or decoding, the weights once more.
  constexpr int64_t kRowsForCachedWeights = 48;
  constexpr int64_t kRowsForOtherWeights = 96;
  const ProductForm form = MatchProduct(*members[1]).value();
  const bool cached =
      IsView(form.right) &&
      expected_(form.right.source().byte_size()) <= target_.l2_bytes / 2;
  const int64_t wanted = cached ? kRowsForCachedWeights : kRowsForOtherWeights;
  int band = Position(LineAxis(*members[2])) + 1;
  int64_t rows = 1;
  for (Dim row : form.rows) {
    if (Position(row) > band) rows *= expected_(Extent(row));
  }
  const Value& products = members[1]->output();
  while (band > 2 && rows * expected_(products.dim(band)) < wanted) {
    rows *= expected_(products.dim(band--));
  }
  const int64_t block = (wanted + rows - 1) / std::max<int64_t>(rows, 1);
  // The steps of a small image share out better apart, and are far from its
  // network's peak of memory. Those of a short sequence may be that peak.
  const bool is_image = members[2]->output().rank() > 3;
  const int64_t extent = products.dim(band).upper();
  if (extent <= 1) return {0, band};
  return {AskTile(members, is_image && extent <= 3 * block ? 0 : block, block),
          band};
}

int64_t CostModel::ChooseBand(const Members& members,
                              absl::FunctionRef<Dim(int64_t)> held) const {
  // Threads could not share fewer evenly.
  constexpr int64_t kFewestBands = 7;
  // With an even width, this many rows are a whole number of register tiles.
  int64_t rows =
      target_.tile_rows % 2 == 0 ? target_.tile_rows / 2 : target_.tile_rows;
  while (rows > 2 && expected_(held(rows)) > target_.l2_bytes / 2) --rows;
  const bool shares =
      expected_(members.back()->output().dim(1)) >= kFewestBands * rows;
  return AskTile(members, shares ? rows : 0, rows);
}

bool CostModel::ChooseToSkipKeys(const Node& scores) const {
  constexpr int64_t kFewestKeys = 64;
  return !target_.SavesMemory() &&
         scores.output().dim(-1).upper() >= kFewestKeys &&
         AskWhether("hidden", {&scores}, true);
}

int64_t CostModel::ChooseKeyBlock(const Node& scores) const {
  constexpr int64_t kBlock = 256;
  // Fewer stay in cache as they are, and gain nothing.
  constexpr int64_t kFewestKeys = 1024;
  const Dim keys = scores.output().dim(-1);
  const int64_t width = ScheduleOf(scores).columns;
  const int64_t block = kBlock / width * width;
  if (!IsPrepared(scores) || target_.SavesMemory() ||
      keys.upper() < kFewestKeys)
    return 0;
  return AskNumber("keys", {&scores}, block, {0, 2 * block});
}

// Every band reads the weights again, so they must stay in cache too.
bool CostModel::SuitsBands(const Node& node) const {
  if (target_.SavesMemory()) return false;
  if (!IsPrepared(node)) return true;
  const std::optional<ProductForm> form = MatchProduct(node);
  if (!form || !form->batch.empty()) return false;
  int64_t bytes = 0;
  for (const Expr& load : Loads(form->right)) {
    if (load.source().constant() == nullptr) return false;
    bytes += load.source().byte_size().constant();
  }
  // And be cheap to read.
  return bytes <= target_.l2_bytes / 4 &&
         ScheduleOf(node).format == Schedule::Format::kPlain;
}

bool CostModel::OutgrowsCache(const Value& image) const {
  return expected_(PerImage(image)) * ByteSize(image.dtype()) >
         target_.l2_bytes / 2;
}

}  // namespace kiln::passes
