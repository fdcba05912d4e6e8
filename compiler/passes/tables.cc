// A model whose embedding is also its last layer holds that twice. This looks
// the rows up in the product's panels instead.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "compiler/analysis/schedules.h"
#include "compiler/graph/traversal.h"
#include "compiler/passes/large_weights.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewriting.h"

namespace kiln::passes {
namespace {

// Whether `panels` are those of the transpose of `table`.
bool HoldsTransposed(const Tensor& panels, const Tensor& table) {
  if (panels.dtype() != table.dtype() || panels.shape().size() != 3)
    return false;
  const int64_t rows = table.shape()[0];
  const int64_t depth = table.shape()[1];
  const int64_t width = panels.shape()[2];
  if (panels.shape()[0] != (rows + width - 1) / width ||
      panels.shape()[1] != depth)
    return false;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t column = row / width * depth * width + row % width;
    for (int64_t k = 0; k < depth; ++k) {
      if (ElementAt<uint32_t>(table, row * depth + k) !=
          ElementAt<uint32_t>(panels, column + k * width)) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace

void ShareTables(Graph& graph, const CostModel&) {
  const std::vector<LargeWeight> all = FindLargeWeights(graph);
  for (const auto& [table, readers] : all) {
    if (table.rank() != 2 || table.dtype() != DType::kF32 ||
        std::ranges::any_of(
            readers, [](const Node* node) { return IsPrepared(*node); })) {
      continue;
    }
    const auto twin = std::ranges::find_if(all, [&](const LargeWeight& entry) {
      return HoldsTransposed(*entry.value.constant(), *table.constant());
    });
    if (twin == all.end()) continue;
    const Value& panels = twin->value;
    const Index i = Axes(table.shape());
    const Dim width = panels.dim(2);
    const Expr element = panels(FloorDiv(i[0], width), i[1], Mod(i[0], width));
    for (Node* reader : readers) {
      RewriteExprs(*reader, [&](const Expr& expr) {
        return InlineElement(expr, table, element);
      });
    }
  }
}

}  // namespace kiln::passes
