#ifndef KILN_COMPILER_CODEGEN_OPTIMIZE_H_
#define KILN_COMPILER_CODEGEN_OPTIMIZE_H_

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace kiln::codegen {

// Only tidies: the generators have vectorised, tiled and unrolled already.
void Optimize(llvm::Module& module, llvm::TargetMachine& machine);

}  // namespace kiln::codegen

#endif  // KILN_COMPILER_CODEGEN_OPTIMIZE_H_
