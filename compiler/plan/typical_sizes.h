#ifndef KILN_COMPILER_PLAN_TYPICAL_SIZES_H_
#define KILN_COMPILER_PLAN_TYPICAL_SIZES_H_

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "compiler/graph/dim.h"
#include "compiler/graph/graph.h"

namespace kiln {

// A guess at each input symbol, for decisions and figures that need a number.
class TypicalSizes {
 public:
  explicit TypicalSizes(const Graph& graph);
  // The same, but a symbol that has an upper bound takes that.
  static TypicalSizes AtUpperBounds(const Graph& graph);

  // Never negative. A run-time symbol counts as the value nearest to 0.
  int64_t operator()(Dim size) const;

 private:
  absl::flat_hash_map<Dim, int64_t> symbols_;
};

}  // namespace kiln

#endif  // KILN_COMPILER_PLAN_TYPICAL_SIZES_H_
