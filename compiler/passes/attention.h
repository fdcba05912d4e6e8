#ifndef KILN_COMPILER_PASSES_ATTENTION_H_
#define KILN_COMPILER_PASSES_ATTENTION_H_

// What passes share about a tile of attention: a product, whose scores go
// through a softmax into a sum, and into nothing else.

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "compiler/graph/graph.h"
#include "compiler/passes/cost_model.h"

namespace kiln::passes {

// Gives `rewrite` the members of each such tile from its scores on, and puts
// what it returns in their place, if anything.
void RewriteAttention(
    Graph& graph, CostModel& costs,
    absl::FunctionRef<std::vector<Node>(absl::Span<const Node>)> rewrite);

// Those members, for `count` keys from `first` on.
std::vector<Node> TakeKeys(absl::Span<const Node> members, Dim first,
                           Dim count);

}  // namespace kiln::passes

#endif  // KILN_COMPILER_PASSES_ATTENTION_H_
