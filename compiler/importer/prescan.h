#ifndef KILN_COMPILER_IMPORTER_PRESCAN_H_
#define KILN_COMPILER_IMPORTER_PRESCAN_H_

// Parsing costs some fifty times a small node's size in memory, and ONNX's text
// parser recurses without a limit. These check the limits on nodes and nesting
// first, in constant memory. Any other fault is left for the parser to find.

#include <istream>
#include <string_view>

#include "absl/status/status.h"
#include "compiler/importer/limits.h"

namespace kiln::importer {

// A level of subgraphs is a graph, a node and an attribute.
inline constexpr int kMaxMessageDepth = 4 * kMaxNesting;

absl::Status PrescanBinary(std::istream& file);
// ONNX text or a textproto.
absl::Status PrescanText(std::string_view text);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_PRESCAN_H_
