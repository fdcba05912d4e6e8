#ifndef KILN_COMPILER_IMPORTER_OPS_SORTING_H_
#define KILN_COMPILER_IMPORTER_OPS_SORTING_H_

#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"

namespace kiln::importer {

// A signed integer that orders and compares as the number `x` does, except that
// all NaNs are equal and above every number. It is i64 for 64-bit types and
// otherwise i32.
Expr OrderKey(const Expr& x);

// The positions of the `k` least or largest numbers along an axis, in order,
// with the earlier of equals first. The axis moves to the end.
Value ExtremePositions(GraphBuilder& b, const Value& x, int axis, Dim k,
                       bool largest);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_SORTING_H_
