#ifndef KILN_COMPILER_BUILDER_ELEMENTS_H_
#define KILN_COMPILER_BUILDER_ELEMENTS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "compiler/graph/graph.h"

namespace kiln {

// The product of `dims`, if they are constants and it is at most `limit`.
std::optional<int64_t> SizeWithin(absl::Span<const Dim> dims, int64_t limit);

// Each element of a small output as a short expression without loads, if the
// elements of everything that the node reads are known.
std::optional<std::vector<Expr>> KnownElements(const Node& node);

}  // namespace kiln

#endif  // KILN_COMPILER_BUILDER_ELEMENTS_H_
