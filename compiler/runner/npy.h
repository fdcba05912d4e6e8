#ifndef KILN_COMPILER_RUNNER_NPY_H_
#define KILN_COMPILER_RUNNER_NPY_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "compiler/graph/tensor.h"

namespace kiln {

// Reads the contents of a NumPy .npy file of booleans, integers, floats or
// strings, in either byte order and in C or Fortran order.
absl::StatusOr<Tensor> ParseNpy(std::string_view contents);

}  // namespace kiln

#endif  // KILN_COMPILER_RUNNER_NPY_H_
