#ifndef KILN_COMPILER_BUNDLE_WASM_FILES_H_
#define KILN_COMPILER_BUNDLE_WASM_FILES_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/bundle/output_folder.h"
#include "compiler/pipeline/compile.h"

namespace kiln {

// Within the limits of Cloudflare Pages, and so of GitHub Pages.
inline constexpr int64_t kDefaultMaxFileBytes = 25'000'000;

struct WasmOptions {
  bool for_threads = true;
  std::optional<int64_t> max_file_bytes;  // larger weights are split
};

// The files that docs/web.md lists. `bundle` must outlive the result.
absl::StatusOr<std::vector<OutputFile>> WasmFiles(const Bundle& bundle,
                                                  const WasmOptions& options);

}  // namespace kiln

#endif  // KILN_COMPILER_BUNDLE_WASM_FILES_H_
