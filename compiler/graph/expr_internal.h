#ifndef KILN_COMPILER_GRAPH_EXPR_INTERNAL_H_
#define KILN_COMPILER_GRAPH_EXPR_INTERNAL_H_

// What the files that implement Expr share.

#include <string>

#include "absl/types/span.h"
#include "compiler/graph/expr.h"

namespace kiln::expr_internal {

// Interns an operation without simplifying it.
Expr Make(Op op, DType type, absl::Span<const Expr> operands,
          const Value& source = Value());

// The shortest text that reads back as the same element.
std::string FormatScalar(Scalar value);

}  // namespace kiln::expr_internal

#endif  // KILN_COMPILER_GRAPH_EXPR_INTERNAL_H_
