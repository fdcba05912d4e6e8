#ifndef KILN_COMPILER_GRAPH_LANES_H_
#define KILN_COMPILER_GRAPH_LANES_H_

// The meaning of each Op, on arrays of elements. Both the folding of
// expressions and the interpreter use it.

#include <cstdint>

#include "compiler/graph/dtype.h"
#include "compiler/graph/scalar_op.h"

namespace kiln {

using Lane = uint64_t;  // an element, as in Scalar::bits

struct Lanes {
  int64_t count = 0;
  Lane* result = nullptr;  // may be one of the operands
  const Lane* a = nullptr;
  const Lane* b = nullptr;
  const Lane* c = nullptr;
};

// The number of operands of kGuard or a later operation.
int Arity(Op op);
// Whether arithmetic `op` exists on `type`, which is a ComputeType.
bool IsDefinedOn(Op op, DType type);

// kNeg or a later operation, on operands of `type`.
void ApplyToLanes(Op op, DType type, const Lanes& lanes);
void CastLanes(DType from, DType to, const Lanes& lanes);
// As FloorDiv, on i64.
void FloorDivideLanes(const Lanes& lanes);

}  // namespace kiln

#endif  // KILN_COMPILER_GRAPH_LANES_H_
