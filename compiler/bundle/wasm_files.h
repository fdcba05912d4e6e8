#ifndef KILN_COMPILER_BUNDLE_WASM_FILES_H_
#define KILN_COMPILER_BUNDLE_WASM_FILES_H_

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/bundle/output_folder.h"
#include "compiler/pipeline/compile.h"
#include "compiler/target/target.h"

namespace kiln {

// Whether the target's bundles come with the JavaScript loader. Emscripten's
// are objects with a C header instead.
bool UsesLoader(const Target& target);

// The files that docs/web.md lists. `bundle` must outlive the result.
absl::StatusOr<std::vector<OutputFile>> WasmFiles(const Bundle& bundle,
                                                  bool for_threads = true);

}  // namespace kiln

#endif  // KILN_COMPILER_BUNDLE_WASM_FILES_H_
