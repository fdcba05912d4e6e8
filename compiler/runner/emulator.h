#ifndef KILN_COMPILER_RUNNER_EMULATOR_H_
#define KILN_COMPILER_RUNNER_EMULATOR_H_

#include "absl/status/statusor.h"
#include "compiler/target/architectures.h"
#include "compiler/target/target.h"

namespace kiln {

// Fails if QEMU cannot run code for the target, or is not installed.
absl::StatusOr<Emulator> FindEmulator(const Target& target);

}  // namespace kiln

#endif  // KILN_COMPILER_RUNNER_EMULATOR_H_
