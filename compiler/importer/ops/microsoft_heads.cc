#include "compiler/importer/ops/microsoft_heads.h"

#include <cstdint>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "compiler/importer/ops/attention.h"
#include "compiler/importer/ops/axes.h"
#include "compiler/importer/ops/softmax.h"
#include "compiler/support/status.h"

namespace kiln::importer {

absl::Status RefuseUnsupported(const OpContext& op,
                               absl::Span<const int> inputs,
                               absl::Span<const std::string_view> attributes) {
  for (const int k : inputs) {
    if (op.has_input(k)) {
      return absl::UnimplementedError(
          absl::StrCat("input ", k, " is not supported"));
    }
  }
  for (const std::string_view name : attributes) {
    if (op.Int(name, 0) != 0) {
      return absl::UnimplementedError(absl::StrCat(name, " is not supported"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Heads> SplitAllHeads(OpContext& op, const Heads& merged) {
  const int64_t count = op.Int("num_heads", 0);
  const int64_t shared = op.Int("kv_num_heads", count);
  Heads heads;
  KILN_ASSIGN_OR_RETURN(heads.queries, SplitHeads(op, merged.queries, count));
  KILN_ASSIGN_OR_RETURN(heads.keys, SplitHeads(op, merged.keys, shared));
  KILN_ASSIGN_OR_RETURN(heads.values, SplitHeads(op, merged.values, shared));
  return heads;
}

absl::StatusOr<Heads> UnpackHeads(OpContext& op, const Value& packed,
                                  const Shape& widths) {
  KILN_RETURN_IF_ERROR(op.RequireRank(packed, 3));
  KILN_ASSIGN_OR_RETURN(const auto parts, SplitBySizes(op, packed, 2, widths));
  return SplitAllHeads(op, {parts[0], parts[1], parts[2]});
}

Value Attend(GraphBuilder& b, const Heads& heads, const Value& scores) {
  return MergeHeads(b, WeighValues(b, heads.queries.dtype(),
                                   Softmax(b, scores, 3, 4), heads.values));
}

}  // namespace kiln::importer
