#include "compiler/importer/limits.h"

#include <cstdint>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace kiln::importer {

absl::Status TooManyNodes() {
  return absl::InvalidArgumentError(absl::StrCat(
      "with its functions inlined, the model is past the limit of ", kMaxNodes,
      " nodes\n  note: export what repeats as a Loop, or split the model"));
}

absl::Status NestsTooDeeply() {
  return absl::InvalidArgumentError(
      absl::StrCat("subgraphs and functions nest past the limit of ",
                   kMaxNesting, " levels"));
}

absl::Status TooManyLowerings() {
  return absl::InvalidArgumentError(
      "loops and branches nest past the limit of what Kiln can settle\n  note: "
      "each level whose end, shapes or ranks depend on data doubles the work");
}

absl::Status TooMuchSparseData() {
  return absl::InvalidArgumentError(absl::StrCat(
      "made dense, the model's sparse tensors are past the limit of ",
      kMaxSparseBytes >> 30, " GiB; store them dense"));
}

absl::Status CheckRank(int64_t rank) {
  if (rank <= kMaxRank) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("rank ", rank, " is past the limit of ", kMaxRank));
}

}  // namespace kiln::importer
