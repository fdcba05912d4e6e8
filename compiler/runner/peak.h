#ifndef KILN_COMPILER_RUNNER_PEAK_H_
#define KILN_COMPILER_RUNNER_PEAK_H_

#include "absl/status/statusor.h"
#include "compiler/target/target.h"

namespace kiln {

// The f32 operations per second that one thread reaches on multiply-adds in
// registers, with the target's instructions and, for WebAssembly, in Node.
absl::StatusOr<double> MeasurePeak(const Target& target);

}  // namespace kiln

#endif  // KILN_COMPILER_RUNNER_PEAK_H_
