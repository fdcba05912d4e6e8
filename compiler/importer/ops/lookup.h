#ifndef KILN_COMPILER_IMPORTER_OPS_LOOKUP_H_
#define KILN_COMPILER_IMPORTER_OPS_LOOKUP_H_

#include <cstdint>
#include <string>

#include "absl/types/span.h"
#include "compiler/importer/op_context.h"

namespace kiln::importer {

// Tables that an operator's attributes hold.

Tensor ListOf(absl::Span<const int64_t> values, DType dtype = DType::kI64);
Tensor ListOf(absl::Span<const double> values, DType dtype = DType::kF32);
Tensor ListOf(absl::Span<const std::string> values);

// For each element of `x`, the position of the last equal one in `keys`, or -1.
// Both have one type. A NaN equals any other.
Value Find(GraphBuilder& b, const Value& x, const Tensor& keys);
// The elements of the list `values` at `positions`, and `absent` for -1.
Value Lookup(GraphBuilder& b, const Value& positions, const Tensor& values,
             const Expr& absent);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_LOOKUP_H_
