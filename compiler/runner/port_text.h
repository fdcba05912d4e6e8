#ifndef KILN_COMPILER_RUNNER_PORT_TEXT_H_
#define KILN_COMPILER_RUNNER_PORT_TEXT_H_

// Ports and their values, as people read them.

#include <cstdint>
#include <string>

#include "compiler/graph/graph.h"
#include "compiler/graph/tensor.h"
#include "compiler/runner/arguments.h"

namespace kiln {

std::string TypeText(const Tensor& tensor);  // "f32[2,3]"
std::string ElementText(const Tensor& tensor, int64_t offset, int digits = 6);

// Lines with the port's name, its type, its first values and, for a vector of
// scores, the indices of the highest.
std::string Summary(const Port& port, const PortValue& value);

}  // namespace kiln

#endif  // KILN_COMPILER_RUNNER_PORT_TEXT_H_
