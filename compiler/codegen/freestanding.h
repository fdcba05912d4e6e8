#ifndef KILN_COMPILER_CODEGEN_FREESTANDING_H_
#define KILN_COMPILER_CODEGEN_FREESTANDING_H_

#include <string>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "compiler/target/target.h"

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace kiln::codegen {

// Links in what the module uses of runtime/, and replaces each operation for
// which LLVM would call the C library. All that is added is internal but
// `exports`, and runs on any CPU of the architecture.
absl::Status MakeFreestanding(llvm::Module& module, const Target& target,
                              const llvm::TargetMachine& machine,
                              absl::Span<const std::string> exports);

}  // namespace kiln::codegen

#endif  // KILN_COMPILER_CODEGEN_FREESTANDING_H_
