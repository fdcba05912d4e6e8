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
#include "compiler/graph/traversal.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

namespace kiln::passes {
namespace {

// Which of a node's axes tell its rows apart, the one taken in blocks last.
using RowAxes = std::vector<Dim>;
// By position in the region.
using Group = std::map<size_t, RowAxes>;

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
  Group group = {{root, RootAxes(region.nodes[root])}};
  if (group[root].empty()) return {};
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
        const std::optional<RowAxes> own = FollowRows(load, group[reader]);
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
    group[position] = *rows;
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
  for (const auto& [position, rows] : group) {
    const Node& node = region.nodes[position];
    row_bytes = std::max(
        row_bytes, Typical(node.output().byte_size()) /
                       std::max<int64_t>(Typical(Product(Extents(rows))), 1));
    if (MatchAttentionProduct(node)) {
      tile_rows = TileRows(target, target.tile_vectors);
    }
  }
  if (tile_rows > 0) return tile_rows * kProductTiles;
  return std::clamp<int64_t>(target.l1_bytes / 2 / row_bytes, 1, kMostRows);
}

Node MakeTiled(const Region& region, const Group& group, const Target& target) {
  const auto& [root_position, root_rows] = *group.rbegin();
  const Node& root = region.nodes[root_position];
  const int64_t block = BlockRows(region, group, target);
  Tiled tiled;
  Index starts;
  Shape sizes;
  for (Dim row : root_rows) {
    const int64_t step = row == root_rows.back() ? block : 1;
    const Dim extent = Extent(row);
    if (extent.upper() <= step) {
      starts.push_back(0);
      sizes.push_back(extent);
      continue;
    }
    const Dim count = CeilDiv(extent, step);
    tiled.counts.push_back(count);
    tiled.indices.push_back(Dim::RuntimeSymbol("tile", 0, count.upper() - 1));
    starts.push_back(tiled.indices.back() * step);
    sizes.push_back(Mod(extent, step) == Dim(0)
                        ? Dim(step)
                        : Clamp(extent - starts.back(), 1, step));
  }

  // For each value inside: its tile, and where in the whole that starts.
  absl::flat_hash_map<Value, std::pair<Value, Index>> tiles;
  for (const auto& [position, rows] : group) {
    Node member = region.nodes[position];
    const Value whole = member.output();
    Shape shape = whole.shape();
    Index origin(shape.size(), 0);
    for (size_t t = 0; t < rows.size(); ++t) {
      shape[Position(rows[t])] = sizes[t];
      origin[Position(rows[t])] = starts[t];
    }
    Index index = Axes(shape);
    for (size_t k = 0; k < index.size(); ++k) index[k] = index[k] + origin[k];
    ChangeOutput(member, shape, index);
    RewriteExprs(member, [&](const Expr& expr) {
      return Rewrite(expr, [&](const Expr& e) {
        const auto tile =
            e.op() == Op::kLoad ? tiles.find(e.source()) : tiles.end();
        if (tile == tiles.end()) return e;
        std::vector<Expr> local(e.operands().begin(), e.operands().end());
        for (size_t k = 0; k < local.size(); ++k) {
          local[k] = local[k] - Expr(tile->second.second[k]);
        }
        return tile->second.first(local);
      });
    });
    tiles[whole] = {member.output(), origin};
    tiled.origin = origin;
    tiled.body.nodes.push_back(std::move(member));
  }
  tiled.body.results = {tiled.body.nodes.back().output()};
  return {.primitive = std::move(tiled),
          .outputs = root.outputs,
          .origin = root.origin};
}

void FuseRegion(Region& region, const Target& target) {
  Dataflow flow(region);
  std::vector<bool> taken(region.nodes.size());
  for (size_t root = region.nodes.size(); root-- > 0;) {
    if (taken[root]) continue;
    const Group group = Gather(region, flow, root);
    const bool reduces = std::ranges::any_of(group, [&](const auto& member) {
      const Node& node = region.nodes[member.first];
      return member.first != root && node.As<Reduce>() != nullptr;
    });
    if (!reduces) continue;
    for (const auto& member : group) taken[member.first] = true;
    region.nodes[root] = MakeTiled(region, group, target);
  }
}

}  // namespace

void FuseRows(Graph& graph, const Target& target) {
  ForEachRegion(graph.body,
                [&](Region& region) { FuseRegion(region, target); });
}

}  // namespace kiln::passes
