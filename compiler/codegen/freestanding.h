#ifndef KILN_COMPILER_CODEGEN_FREESTANDING_H_
#define KILN_COMPILER_CODEGEN_FREESTANDING_H_

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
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

// Gives the module a private copy of each of the named routines that runtime/
// has and it lacks. Returns whether there was any.
absl::StatusOr<bool> LinkHelpers(llvm::Module& module, const Target& target,
                                 absl::Span<const std::string> names);

}  // namespace kiln::codegen

#endif  // KILN_COMPILER_CODEGEN_FREESTANDING_H_
