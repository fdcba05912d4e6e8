#ifndef KILN_COMPILER_BUNDLE_NATIVE_H_
#define KILN_COMPILER_BUNDLE_NATIVE_H_

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/bundle/output_folder.h"
#include "compiler/pipeline/compile.h"

namespace kiln {

struct NativeOptions {
  // libNAME.a and libNAME.so, with the weights inside.
  bool static_library = false;
  bool shared_library = false;
  bool thread_pool = false;  // kiln_thread_pool.o
  bool python = false;       // NAME.kiln.so and NAME.kiln.json
};

// NAME.o, NAME.h, NAME.weights.bin and what the options add; also for
// Emscripten. `bundle` must outlive the result.
absl::StatusOr<std::vector<OutputFile>> NativeFiles(
    const Bundle& bundle, const NativeOptions& options = {});

}  // namespace kiln

#endif  // KILN_COMPILER_BUNDLE_NATIVE_H_
