#ifndef KILN_COMPILER_DRIVER_CPU_CHECK_H_
#define KILN_COMPILER_DRIVER_CPU_CHECK_H_

#include <string_view>
#include <vector>

#include "compiler/loops/builder.h"
#include "compiler/target/target.h"

namespace kiln {

// Returns KILN_UNSUPPORTED_CPU from the function being built if the CPU cannot
// run the target's code. Only x86 can be asked without an operating system.
void EmitCpuCheck(loops::LoopBuilder& b, const Target& target);

// The features that the check asks for, in a fixed order.
std::vector<std::string_view> CheckedFeatures(const Target& target);

}  // namespace kiln

#endif  // KILN_COMPILER_DRIVER_CPU_CHECK_H_
