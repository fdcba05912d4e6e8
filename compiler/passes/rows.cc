#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/analysis/access.h"
#include "compiler/analysis/product.h"
#include "compiler/analysis/winograd.h"
#include "compiler/graph/traversal.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"
#include "compiler/passes/tiling.h"

namespace kiln::passes {
namespace {

// Which of a node's axes tell its rows apart, the one taken in blocks last.
using RowAxes = std::vector<Dim>;

// A product of two activations. One with weights would stream them all again
// for every block of rows.
std::optional<ProductForm> MatchAttentionProduct(const Node& node) {
  std::optional<ProductForm> form = MatchProduct(node);
  if (!form || node.As<Reduce>()->schedule != Reduce::Schedule::kProduct ||
      form->rows.empty() ||
      std::ranges::any_of(Loads(form->right), [](const Expr& load) {
        return load.source().constant() != nullptr;
      })) {
    return std::nullopt;
  }
  return form;
}

RowAxes RootAxes(const Node& node) {
  if (const std::optional<ProductForm> form = MatchAttentionProduct(node)) {
    RowAxes axes = form->batch;
    axes.insert(axes.end(), form->rows.begin(), form->rows.end());
    return axes;
  }
  if (node.As<Map>() == nullptr) return {};
  RowAxes axes = ProperAxes(Axes(node.output().shape()));
  if (!axes.empty()) axes.pop_back();
  return axes;
}

// The axes of a load's source that follow the reader's rows, if it reads
// nothing outside its own row.
std::optional<RowAxes> FollowRows(const Expr& load, const RowAxes& rows) {
  const Index own = Axes(load.source().shape());
  RowAxes followed;
  for (Dim row : rows) {
    const size_t before = followed.size();
    for (size_t k = 0; k < own.size(); ++k) {
      if (!Uses(load.operands()[k], row)) continue;
      if (load.operands()[k] != Expr(row) || Extent(own[k]) != Extent(row)) {
        return std::nullopt;
      }
      followed.push_back(own[k]);
    }
    if (followed.size() != before + 1) return std::nullopt;
  }
  return followed;
}

bool WorksByRow(const Node& node, const RowAxes& rows) {
  const Index axes = ProperAxes(Axes(node.output().shape()));
  const Reduce* reduce = node.As<Reduce>();
  if (reduce != nullptr && reduce->schedule == Reduce::Schedule::kLoops) {
    return axes.size() == rows.size() && rows.back() == axes.back();
  }
  if (node.As<Map>() != nullptr) {
    return axes.size() == rows.size() ||
           std::ranges::count(rows, axes.back()) == 0;
  }
  const std::optional<ProductForm> form = MatchAttentionProduct(node);
  return form && std::ranges::count(rows, form->column) == 0 &&
         std::ranges::count(form->rows, rows.back()) == 1;
}

// The root and the nodes that work only for it, row by row.
Group Gather(const Region& region, Dataflow& flow, size_t root) {
  constexpr size_t kMostMembers = 24;
  Group group = {{root, {RootAxes(region.nodes[root])}}};
  if (group[root].rows.empty()) return {};
  std::set<size_t, std::greater<>> candidates;
  const auto consider_inputs = [&](size_t member) {
    for (const Value& input : Inputs(region.nodes[member])) {
      const auto producer = flow.producer.find(input);
      if (producer != flow.producer.end() && !flow.pinned.contains(input)) {
        candidates.insert(producer->second);
      }
    }
  };
  const auto shared_rows = [&](const Value& value) -> std::optional<RowAxes> {
    std::optional<RowAxes> rows;
    for (size_t reader : flow.readers[value]) {
      if (!group.contains(reader)) return std::nullopt;
      for (const Expr& load : NodeLoads(region.nodes[reader], value)) {
        const std::optional<RowAxes> own = FollowRows(load, group[reader].rows);
        if (!own || (rows && rows != own)) return std::nullopt;
        rows = own;
      }
    }
    return rows;
  };
  consider_inputs(root);
  while (!candidates.empty() && group.size() < kMostMembers) {
    const size_t position = candidates.extract(candidates.begin()).value();
    const Node& node = region.nodes[position];
    const std::optional<RowAxes> rows = shared_rows(node.output());
    if (!rows || !WorksByRow(node, *rows)) continue;
    group[position] = {*rows};
    consider_inputs(position);
  }
  return group;
}

int64_t BlockRows(const Region& region, const Group& group,
                  const Target& target) {
  constexpr int64_t kMostRows = 8;
  constexpr int64_t kProductTiles = 4;
  int64_t row_bytes = 1;
  int64_t tile_rows = 0;
  for (const auto& [position, member] : group) {
    const Node& node = region.nodes[position];
    row_bytes = std::max(
        row_bytes,
        Typical(node.output().byte_size()) /
            std::max<int64_t>(Typical(Product(Extents(member.rows))), 1));
    if (MatchAttentionProduct(node)) {
      tile_rows = TileRows(target, target.tile_vectors);
    }
  }
  if (tile_rows > 0) return tile_rows * kProductTiles;
  return std::clamp<int64_t>(target.l1_bytes / 2 / row_bytes, 1, kMostRows);
}

// The position of the node with this schedule whose output a Reduce sums.
std::optional<size_t> Feeder(const Region& region, const Dataflow& flow,
                             size_t position, Reduce::Schedule schedule) {
  for (const Expr& load : Loads(region.nodes[position].As<Reduce>()->body)) {
    const auto producer = flow.producer.find(load.source());
    if (producer == flow.producer.end()) continue;
    const Reduce* reduce = region.nodes[producer->second].As<Reduce>();
    if (reduce != nullptr && reduce->schedule == schedule) {
      return producer->second;
    }
  }
  return std::nullopt;
}

// The same for a line, by bands along it or along an axis before it.
std::optional<Node> TileLine(const Region& region, size_t input, size_t product,
                             size_t root, const Target& target) {
  // Enough to make up for reading, or decoding, the weights once more.
  constexpr int64_t kRowsForCachedWeights = 48;
  constexpr int64_t kRowsForOtherWeights = 96;
  const Node& node = region.nodes[product];
  const ProductForm form = MatchProduct(node).value_or(ProductForm());
  const bool cached =
      IsView(form.right) &&
      Typical(form.right.source().byte_size()) <= target.l2_bytes / 2;
  const int64_t wanted = cached ? kRowsForCachedWeights : kRowsForOtherWeights;
  const int line = Position(LineAxis(region.nodes[root]));
  int band = line + 1;
  int64_t rows = 1;
  for (Dim row : form.rows) {
    if (Position(row) > band) rows *= Typical(Extent(row));
  }
  const Value& products = node.output();
  while (band > 2 && rows * Typical(products.dim(band)) < wanted) {
    rows *= Typical(products.dim(band--));
  }
  const int64_t block = (wanted + rows - 1) / std::max<int64_t>(rows, 1);
  // The steps of a small image share out better apart, and are far from its
  // network's peak of memory. Those of a short sequence may be that peak.
  const bool is_image = region.nodes[root].output().rank() > 3;
  if (products.dim(band).upper() <= (is_image ? 3 * block : 1))
    return std::nullopt;
  const auto leading = [&](size_t position, int first) {
    const Index axes = Axes(region.nodes[position].output().shape());
    return ProperAxes(absl::MakeConstSpan(axes).subspan(first, band));
  };
  const int64_t scale =
      band == line + 1 ? kLineTile * region.nodes[root].As<Reduce>()->tile : 1;
  return MakeTiled(region,
                   {{input, {leading(input, 1)}},
                    {product, {leading(product, 1)}},
                    {root, {leading(root, 0), scale}}},
                   block);
}

// The products of a Winograd convolution with the transforms around them: by
// panels of filters if it transforms its weights, else by bands of the image.
std::optional<Node> TileWinograd(const Region& region, const Dataflow& flow,
                                 size_t root, const Target& target) {
  // Enough patches to make up for streaming the weights once more.
  constexpr int64_t kPatchesPerBand = 24;
  constexpr int64_t kFewestBands = 4;
  constexpr int64_t kTinyProduct = 1 << 20;
  const auto axes = [&](size_t position) {
    return Axes(region.nodes[position].output().shape());
  };
  const std::optional<size_t> product =
      Feeder(region, flow, root, Reduce::Schedule::kProduct);
  if (!product) return std::nullopt;
  if (const std::optional<size_t> weights =
          Feeder(region, flow, *product, Reduce::Schedule::kWinogradWeights)) {
    if (!IsAxis(axes(*product)[0])) return std::nullopt;
    return MakeTiled(
        region,
        {{*weights, {{axes(*weights)[0]}}},
         {*product, {{axes(*product)[0]}}},
         {root, {{axes(root)[3]}, region.nodes[*product].As<Reduce>()->tile}}},
        1);
  }
  const std::optional<size_t> input =
      Feeder(region, flow, *product, Reduce::Schedule::kWinogradInput);
  if (input && IsLineTransform(region.nodes[root])) {
    return TileLine(region, *input, *product, root, target);
  }
  if (!input || !IsAxis(axes(*input)[1])) return std::nullopt;
  const Value& patches = region.nodes[*input].output();
  const int64_t height = Typical(patches.dim(1));
  const int64_t width = std::max<int64_t>(Typical(patches.dim(2)), 1);
  const int64_t bands =
      std::max<int64_t>(height / ((kPatchesPerBand + width - 1) / width), 1);
  // A small image stays in cache anyway, and its steps apart share out better,
  // unless they are too little work to share.
  const Shape& sums = region.nodes[*product].output().shape();
  const bool tiny = Typical(Product(absl::MakeConstSpan(sums).subspan(1)) *
                            patches.dim(-1)) <= kTinyProduct;
  if (bands < kFewestBands && !tiny) return std::nullopt;
  const auto rows = [&](size_t position) {
    return ProperAxes({axes(position)[0], axes(position)[1]});
  };
  return MakeTiled(
      region,
      {{*input, {rows(*input)}},
       {*product, {rows(*product)}},
       {root, {rows(root), region.nodes[root].As<Reduce>()->tile}}},
      std::max<int64_t>((height + bands - 1) / bands, 1));
}

void FuseRegion(Region& region, const Target& target) {
  Dataflow flow(region);
  std::vector<bool> taken(region.nodes.size());
  for (size_t root = region.nodes.size(); root-- > 0;) {
    if (taken[root]) continue;
    const Reduce* reduce = region.nodes[root].As<Reduce>();
    if (reduce != nullptr &&
        reduce->schedule == Reduce::Schedule::kWinogradOutput) {
      if (std::optional<Node> tiled =
              TileWinograd(region, flow, root, target)) {
        region.nodes[root] = *std::move(tiled);
      }
      continue;
    }
    const Group group = Gather(region, flow, root);
    const bool reduces = std::ranges::any_of(group, [&](const auto& member) {
      const Node& node = region.nodes[member.first];
      return member.first != root && node.As<Reduce>() != nullptr;
    });
    if (!reduces) continue;
    for (const auto& member : group) taken[member.first] = true;
    region.nodes[root] =
        MakeTiled(region, group, BlockRows(region, group, target));
  }
}

}  // namespace

void FuseRows(Graph& graph, const Target& target) {
  ForEachRegion(graph.body,
                [&](Region& region) { FuseRegion(region, target); });
}

}  // namespace kiln::passes
