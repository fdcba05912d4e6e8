#ifndef KILN_COMPILER_IMPORTER_LIMITS_H_
#define KILN_COMPILER_IMPORTER_LIMITS_H_

// The limits on a model that docs/limits.md states, and their diagnostics.

#include <cstdint>

#include "absl/status/status.h"

namespace kiln::importer {

inline constexpr int64_t kMaxNodes = 2'000'000;  // with functions inlined
inline constexpr int kMaxNesting = 64;           // of subgraphs and functions
inline constexpr int kMaxRank = 32;
inline constexpr int64_t kMaxElements = int64_t{1} << 48;  // of one tensor
// Of all of a model's sparse tensors, once they are dense.
inline constexpr int64_t kMaxSparseBytes = int64_t{1} << 30;

// A body is lowered again when a guess about it proves wrong, which nesting
// multiplies. This is how many nodes may be lowered for a model that has
// `nodes`.
constexpr int64_t MaxLowerings(int64_t nodes) { return 20'000 + 128 * nodes; }

absl::Status TooManyNodes();
absl::Status NestsTooDeeply();
absl::Status TooManyLowerings();
absl::Status TooMuchSparseData();
absl::Status CheckRank(int64_t rank);
// Follows the name of a shape.
inline constexpr char kTooManyElements[] =
    " has too many elements, past the limit of 2^48";

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_LIMITS_H_
