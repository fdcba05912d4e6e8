#ifndef KILN_COMPILER_GLOW_KINDS_H_
#define KILN_COMPILER_GLOW_KINDS_H_

// Glow's kinds of node, and the ONNX operators that become them.

#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "compiler/graph/graph.h"

namespace kiln::glow {

std::string_view KindOf(const Origin& origin);

bool IsOfAnyKind(const Origin& origin, absl::Span<const std::string> kinds);

}  // namespace kiln::glow

#endif  // KILN_COMPILER_GLOW_KINDS_H_
