#ifndef KILN_COMPILER_IMPORTER_OPS_PRODUCT_H_
#define KILN_COMPILER_IMPORTER_OPS_PRODUCT_H_

#include "compiler/graph/expr.h"
#include "compiler/importer/op_context.h"
#include "compiler/support/status.h"

namespace kiln::importer {

// One side of a product. An 8-bit integer is multiplied in i32, less its zero
// point if it has one, which broadcasts to it.
struct Factor {
  Value value;
  Value zero_point;
  bool transposed = false;  // in its last two axes

  Expr At(const Index& index) const { return At(index, value.shape()); }
  // Broadcast to `shape`.
  Expr At(const Index& index, const Shape& shape) const;
  // The type that products with it are summed in.
  DType sum_type() const;
};

// NumPy's matmul, in the left factor's sum type.
absl::StatusOr<Value> MatrixProduct(OpContext& op, const Factor& left,
                                    const Factor& right);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_PRODUCT_H_
