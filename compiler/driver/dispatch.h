#ifndef KILN_COMPILER_DRIVER_DISPATCH_H_
#define KILN_COMPILER_DRIVER_DISPATCH_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "compiler/driver/abi.h"
#include "compiler/loops/ir.h"

namespace kiln {

// What the driver for one of a bundle's several CPUs is called.
std::string LevelName(std::string_view bundle, size_t level);

// Entry points that hand each call to one of `levels` drivers: the first whose
// CPU check passes in NAME_init.
loops::Module GenerateDispatcher(const Abi& abi, size_t levels);

}  // namespace kiln

#endif  // KILN_COMPILER_DRIVER_DISPATCH_H_
