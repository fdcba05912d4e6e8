#ifndef KILN_COMPILER_TARGET_WEB_ASSEMBLY_H_
#define KILN_COMPILER_TARGET_WEB_ASSEMBLY_H_

// The one architecture that needs no LLVM.

#include "compiler/target/architectures.h"
#include "compiler/target/target.h"

namespace kiln {

Architecture WasmArchitecture(void (*initialize_back_end)());

// Sets the facts that relaxed SIMD adds to a WebAssembly target.
void DescribeRelaxedSimd(Target& target);

}  // namespace kiln

#endif  // KILN_COMPILER_TARGET_WEB_ASSEMBLY_H_
