// Each step of a recurrent network reads all its weights for very little work.
// If they are a few times a cache, reading them in one order finds none there,
// while going back and forth finds those that the last step ended with.

#include <cstdint>
#include <optional>
#include <utility>

#include "compiler/analysis/access.h"
#include "compiler/analysis/microcontroller.h"
#include "compiler/analysis/product.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

namespace kiln::passes {
namespace {

bool JustOutgrows(int64_t bytes, int64_t cache) {
  constexpr int64_t kLargestExcess = 8;
  return bytes > cache && bytes <= kLargestExcess * cache;
}

void Alternate(Node& node, Dim iteration, const Target& target) {
  const std::optional<ProductForm> form = MatchProduct(node);
  if (!form || node.As<Reduce>()->schedule != Reduce::Schedule::kProduct ||
      !form->batch.empty() || !IsView(form->right) ||
      form->right.source().constant() == nullptr || !HasLoneRow(*form)) {
    return;
  }
  const int64_t bytes = form->right.source().byte_size().constant();
  const int64_t block = int64_t{kMemoryStreams} * target.tile_vectors *
                        target.Lanes(sizeof(float));
  const Dim columns = Extent(form->column);
  if (!(JustOutgrows(bytes, target.l1_bytes) ||
        JustOutgrows(bytes, target.l2_bytes)) ||
      Mod(columns, block) != Dim(0) || block % node.As<Reduce>()->tile != 0 ||
      columns == Dim(block)) {
    return;
  }
  const Dim count = FloorDiv(columns, block);
  const Dim turn = Dim::RuntimeSymbol("tile", 0, count.constant() - 1);
  Node member = node;
  Shape shape = node.output().shape();
  shape.back() = block;
  Index origin(shape.size(), 0);
  origin.back() = Max(turn - Mod(iteration, 2) * (count - 1),
                      Mod(iteration, 2) * (count - 1) - turn) *
                  block;
  Index index = Axes(shape);
  index.back() = index.back() + origin.back();
  ChangeOutput(member, shape, index);
  Tiled tiled{.indices = {turn}, .counts = {count}, .origin = origin};
  tiled.body.results = member.outputs;
  tiled.body.nodes.push_back(std::move(member));
  node.primitive = std::move(tiled);
}

}  // namespace

void AlternateWeights(Graph& graph, const Target& target) {
  // Narrower vectors are no faster from the first cache than from the second.
  constexpr int kWideVector = 32;
  if (SavesMemory(target) || target.vector_bytes < kWideVector) return;
  ForEachRegion(graph.body, [&](Region& region) {
    for (Node& node : region.nodes) {
      While* loop = node.As<While>();
      if (loop == nullptr) continue;
      for (Node& step : loop->body.nodes)
        Alternate(step, loop->iteration, target);
    }
  });
}

}  // namespace kiln::passes
