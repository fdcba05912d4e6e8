#ifndef KILN_COMPILER_CODEGEN_LOWER_H_
#define KILN_COMPILER_CODEGEN_LOWER_H_

#include "compiler/loops/ir.h"
#include "compiler/target/target.h"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace kiln::codegen {

// Adds a verified module's functions and data to `out`.
void Lower(const loops::Module& module, const Target& target,
           llvm::Module& out);

// Sets the attributes that all of a bundle's functions have. A baseline one
// runs on any CPU of the architecture.
void SetCodeAttributes(llvm::Function& function, const Target& target,
                       bool baseline);

}  // namespace kiln::codegen

#endif  // KILN_COMPILER_CODEGEN_LOWER_H_
