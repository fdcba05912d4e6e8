#ifndef KILN_COMPILER_CODEGEN_HELIUM_H_
#define KILN_COMPILER_CODEGEN_HELIUM_H_

#include "llvm/IR/Module.h"

namespace kiln::codegen {

// Hides from LLVM 21's Helium back end the patterns that it compiles wrongly.
void AvoidHeliumMiscompiles(llvm::Module& module);

}  // namespace kiln::codegen

#endif  // KILN_COMPILER_CODEGEN_HELIUM_H_
