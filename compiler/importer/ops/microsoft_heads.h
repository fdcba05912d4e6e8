#ifndef KILN_COMPILER_IMPORTER_OPS_MICROSOFT_HEADS_H_
#define KILN_COMPILER_IMPORTER_OPS_MICROSOFT_HEADS_H_

// What the attention operators of com.microsoft have in common.

#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/builder/builder.h"
#include "compiler/graph/value.h"
#include "compiler/importer/op_context.h"

namespace kiln::importer {

struct Heads {
  Value queries;
  Value keys;
  Value values;
};

// Fails if any of these inputs is given, or any of these attributes is not 0.
absl::Status RefuseUnsupported(const OpContext& op,
                               absl::Span<const int> inputs,
                               absl::Span<const std::string_view> attributes);

// By the attributes num_heads and kv_num_heads.
absl::StatusOr<Heads> SplitAllHeads(OpContext& op, const Heads& merged);
// From queries, keys and values of the given widths, side by side.
absl::StatusOr<Heads> UnpackHeads(OpContext& op, const Value& packed,
                                  const Shape& widths);

// Weighs the values by the softmax of the scores, and merges the heads.
Value Attend(GraphBuilder& b, const Heads& heads, const Value& scores);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_MICROSOFT_HEADS_H_
