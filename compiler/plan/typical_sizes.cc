#include "compiler/plan/typical_sizes.h"

#include <algorithm>
#include <cstdint>

#include "compiler/graph/dim.h"
#include "compiler/graph/graph.h"

namespace kiln {
namespace {

constexpr int64_t kTypicalBatch = 1;
constexpr int64_t kTypicalLength = 128;
// Low enough that the sizes of a graph's values can be summed.
constexpr int64_t kLargestSize = int64_t{1} << 42;

}  // namespace

TypicalSizes::TypicalSizes(const Graph& graph) {
  for (const Value& input : graph.body.arguments) {
    // A leading symbol is a batch, unless an earlier input's batch follows it.
    const auto is_batch = [&](Dim extent) { return symbols_.contains(extent); };
    if (input.rank() > 1 && !input.dim(0).is_constant() &&
        std::ranges::none_of(input.shape(), is_batch)) {
      symbols_[input.dim(0)] = kTypicalBatch;
    }
  }
  for (const Dim symbol : graph.symbols) {
    int64_t& value = symbols_.emplace(symbol, kTypicalLength).first->second;
    value = std::clamp(value, symbol.lower(), symbol.upper());
  }
}

TypicalSizes TypicalSizes::AtUpperBounds(const Graph& graph) {
  TypicalSizes sizes(graph);
  for (const Dim symbol : graph.symbols) {
    if (symbol.upper() <= INT32_MAX) sizes.symbols_[symbol] = symbol.upper();
  }
  return sizes;
}

int64_t TypicalSizes::operator()(Dim size) const {
  const int64_t value = Evaluate(size, [&](Dim symbol) {
    const auto it = symbols_.find(symbol);
    return it != symbols_.end()
               ? it->second
               : std::clamp<int64_t>(0, symbol.lower(), symbol.upper());
  });
  return std::clamp<int64_t>(value, 0, kLargestSize);
}

}  // namespace kiln
