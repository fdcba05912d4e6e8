#ifndef KILN_COMPILER_IMPORTER_OPS_CAST_H_
#define KILN_COMPILER_IMPORTER_OPS_CAST_H_

#include "compiler/graph/expr.h"

namespace kiln::importer {

// As Cast, but a float beyond the range of `type` gives its extreme value.
Expr SaturatingCast(DType type, const Expr& x);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_OPS_CAST_H_
