#ifndef KILN_COMPILER_GLOW_BUNDLE_H_
#define KILN_COMPILER_GLOW_BUNDLE_H_

#include "absl/status/status.h"
#include "compiler/glow/flags.h"

namespace kiln::glow {

// Compiles the model, and writes the files that Glow would.
absl::Status EmitBundle(const Flags& flags);

// Writes the profile that a command line of model-profiler asks for.
absl::Status EmitProfile(const Flags& flags);

}  // namespace kiln::glow

#endif  // KILN_COMPILER_GLOW_BUNDLE_H_
