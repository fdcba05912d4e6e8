#ifndef KILN_COMPILER_TARGET_SUBTARGET_H_
#define KILN_COMPILER_TARGET_SUBTARGET_H_

// What LLVM knows about machines, without its headers.

#include "absl/status/statusor.h"
#include "compiler/target/architectures.h"
#include "compiler/target/resolve.h"
#include "compiler/target/target.h"

namespace kiln {

// Fills in the fields up to `hosted`, which say which machine it is.
absl::StatusOr<Target> IdentifyTarget(const TargetOptions& options);

Cpu CpuOf(const Target& target);

// Makes LLVM's back ends available. Safe from any thread.
void InitializeBackEnds();

}  // namespace kiln

#endif  // KILN_COMPILER_TARGET_SUBTARGET_H_
