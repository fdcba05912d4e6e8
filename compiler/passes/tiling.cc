#include "compiler/passes/tiling.h"

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/analysis/access.h"
#include "compiler/graph/traversal.h"
#include "compiler/passes/rewriting.h"

namespace kiln::passes {
namespace {

struct Tile {
  Value value;
  Index origin;  // in the whole
};

Expr ReadTiles(const Expr& expr,
               const absl::flat_hash_map<Value, Tile>& tiles) {
  return Rewrite(expr, [&](const Expr& e) {
    const auto tile =
        e.op() == Op::kLoad ? tiles.find(e.source()) : tiles.end();
    if (tile == tiles.end()) return e;
    std::vector<Expr> local(e.operands().begin(), e.operands().end());
    for (size_t k = 0; k < local.size(); ++k) {
      local[k] = local[k] - Expr(tile->second.origin[k]);
    }
    return tile->second.value(local);
  });
}

}  // namespace

Node MakeTiled(const Region& region, const Group& group, int64_t block) {
  const auto step = [&](const Member& member, size_t t) {
    return t + 1 == member.rows.size() ? block * member.scale : 1;
  };
  Tiled tiled;
  Index indices;
  const Member& first = group.begin()->second;
  for (size_t t = 0; t < first.rows.size(); ++t) {
    const Dim count = CeilDiv(Extent(first.rows[t]), step(first, t));
    if (count.upper() <= 1) {
      indices.push_back(0);
      continue;
    }
    indices.push_back(Dim::RuntimeSymbol("tile", 0, count.upper() - 1));
    tiled.indices.push_back(indices.back());
    tiled.counts.push_back(count);
  }

  absl::flat_hash_map<Value, Tile> tiles;
  for (const auto& [position, member] : group) {
    Node node = region.nodes[position];
    const Value whole = node.output();
    Shape shape = whole.shape();
    Index origin(shape.size(), 0);
    for (size_t t = 0; t < indices.size(); ++t) {
      if (indices[t] == Dim(0)) continue;
      const int k = Position(member.rows[t]);
      const Dim size = step(member, t);
      origin[k] = indices[t] * size;
      shape[k] = Mod(shape[k], size) == Dim(0)
                     ? size
                     : Clamp(shape[k] - origin[k], 1, size);
    }
    Index index = Axes(shape);
    for (size_t k = 0; k < index.size(); ++k) index[k] = index[k] + origin[k];
    ChangeOutput(node, shape, index);
    RewriteExprs(node, [&](const Expr& e) { return ReadTiles(e, tiles); });
    tiles[whole] = {node.output(), origin};
    tiled.origin = origin;
    tiled.body.nodes.push_back(std::move(node));
  }
  tiled.body.results = {tiled.body.nodes.back().output()};
  const Node& root = region.nodes[group.rbegin()->first];
  return {.primitive = std::move(tiled),
          .outputs = root.outputs,
          .origin = root.origin};
}

}  // namespace kiln::passes
