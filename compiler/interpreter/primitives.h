#ifndef KILN_COMPILER_INTERPRETER_PRIMITIVES_H_
#define KILN_COMPILER_INTERPRETER_PRIMITIVES_H_

// The primitives that compute one tensor. Each fills in an allocated output.

#include <cstdint>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "compiler/graph/graph.h"
#include "compiler/interpreter/environment.h"

namespace kiln::interpreter {

absl::Status Compute(const Environment& environment, const Map& map,
                     Tensor& output);
absl::Status Compute(const Environment& environment, const Reduce& reduce,
                     Tensor& output);
absl::Status Compute(const Environment& environment, const Concat& concat,
                     Tensor& output);
absl::Status Compute(const Environment& environment, const Scatter& scatter,
                     Tensor& output);
absl::Status Compute(const Environment& environment, const PrefixScan& scan,
                     Tensor& output);

// Copies all of `tile` to the part of `output` that starts at `origin`.
absl::Status Paste(const Tensor& tile, absl::Span<const int64_t> origin,
                   Tensor& output);

}  // namespace kiln::interpreter

#endif  // KILN_COMPILER_INTERPRETER_PRIMITIVES_H_
