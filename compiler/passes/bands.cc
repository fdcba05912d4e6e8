// A layer that needs no row of an image twice, as a pointwise convolution or
// most pooling does not, takes them in bands from the layer before. What passes
// between the two then stays in cache, and with the same thread.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/analysis/access.h"
#include "compiler/analysis/microcontroller.h"
#include "compiler/analysis/product.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"
#include "compiler/passes/tiling.h"

namespace kiln::passes {
namespace {

constexpr int kImageRank = 4;

// Every band reads the weights again, so they must stay in cache too.
bool WorksInBands(const Node& node, const Target& target) {
  const Reduce* reduce = node.As<Reduce>();
  if ((reduce == nullptr && node.As<Map>() == nullptr) ||
      node.output().rank() < kImageRank ||
      !IsAxis(Axes(node.output().shape())[1])) {
    return false;
  }
  if (reduce == nullptr || reduce->schedule == Reduce::Schedule::kLoops)
    return true;
  const std::optional<ProductForm> form = MatchProduct(node);
  return form && form->batch.empty() && IsView(form->right) &&
         form->right.source().constant() != nullptr &&
         form->right.source().byte_size().constant() <= target.l2_bytes / 4;
}

// How many rows of its source a load takes for each row of the node's own.
std::optional<int64_t> RowsPerRow(const Node& node, const Expr& load) {
  const std::optional<Index> index = LoadIndex(load);
  const Index axes = Axes(node.output().shape());
  const Value& source = load.source();
  if (!index || (*index)[0] != axes[0] || source.dim(0) != Extent(axes[0]))
    return std::nullopt;
  const Dim rows = AxisStride((*index)[1], 1).value_or(0);
  const Dim within = (*index)[1] - rows * axes[1];
  if (!rows.is_constant() || source.dim(1) != rows * Extent(axes[1]) ||
      within.lower() < 0 || within.upper() >= rows.constant()) {
    return std::nullopt;
  }
  return rows.constant();
}

// The large input that only this node reads, and its rows per row of the node.
std::optional<std::pair<size_t, int64_t>> FindFeeder(const Region& region,
                                                     Dataflow& flow,
                                                     size_t position,
                                                     const Target& target) {
  const Node& node = region.nodes[position];
  if (node.As<Reduce>() == nullptr) return std::nullopt;
  for (const Expr& load : Loads(node.As<Reduce>()->body)) {
    const Value& source = load.source();
    const auto producer = flow.producer.find(source);
    if (producer == flow.producer.end() || flow.pinned.contains(source) ||
        flow.readers[source].size() != 1 ||
        NodeLoads(node, source).size() != 1 ||
        !WorksInBands(region.nodes[producer->second], target) ||
        Typical(Product(absl::MakeConstSpan(source.shape()).subspan(1))) *
                ByteSize(source.dtype()) <=
            target.l2_bytes / 2) {
      continue;
    }
    if (const std::optional<int64_t> rows = RowsPerRow(node, load)) {
      return std::pair(producer->second, *rows);
    }
  }
  return std::nullopt;
}

void FuseRegion(Region& region, const Target& target) {
  constexpr size_t kMostMembers = 4;
  // Threads could not share fewer evenly.
  constexpr int64_t kFewestBands = 7;
  // With an even width, this many rows are a whole number of register tiles.
  const int64_t block =
      target.tile_rows % 2 == 0 ? target.tile_rows / 2 : target.tile_rows;
  Dataflow flow(region);
  std::vector<bool> taken(region.nodes.size());
  const auto member = [&](size_t position, int64_t scale) {
    const Index axes = Axes(region.nodes[position].output().shape());
    taken[position] = true;
    return std::pair(position, Member{ProperAxes({axes[0], axes[1]}), scale});
  };
  for (size_t root = region.nodes.size(); root-- > 0;) {
    if (taken[root] || !WorksInBands(region.nodes[root], target) ||
        Typical(region.nodes[root].output().dim(1)) < kFewestBands * block) {
      continue;
    }
    Group group = {member(root, 1)};
    while (group.size() < kMostMembers) {
      const auto& [first, part] = *group.begin();
      const auto feeder = FindFeeder(region, flow, first, target);
      if (!feeder) break;
      group.insert(member(feeder->first, part.scale * feeder->second));
    }

    if (group.size() > 1) region.nodes[root] = MakeTiled(region, group, block);
  }
}

}  // namespace

void FuseBands(Graph& graph, const Target& target) {
  if (SavesMemory(target)) return;
  ForEachRegion(graph.body,
                [&](Region& region) { FuseRegion(region, target); });
}

}  // namespace kiln::passes
