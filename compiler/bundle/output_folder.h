#ifndef KILN_COMPILER_BUNDLE_OUTPUT_FOLDER_H_
#define KILN_COMPILER_BUNDLE_OUTPUT_FOLDER_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/plan/weights.h"

namespace kiln {

struct OutputFile {
  using Sink = absl::FunctionRef<void(std::string_view)>;
  std::string name;
  std::function<void(Sink)> write;  // hands over the contents piece by piece
};

OutputFile FileOf(std::string name, std::string contents);
// `weights` must outlive the result.
OutputFile WeightsFile(std::string name, const Weights& weights);

struct WrittenFile {
  std::string name;
  int64_t bytes = 0;
};

// Puts all of the files into `folder`, making it if need be, or on failure
// leaves it as it was. Other files in it stay.
absl::StatusOr<std::vector<WrittenFile>> WriteFolder(
    const std::filesystem::path& folder, absl::Span<const OutputFile> files);

// Likewise for one file.
absl::Status WriteFile(const std::filesystem::path& file, std::string contents);

}  // namespace kiln

#endif  // KILN_COMPILER_BUNDLE_OUTPUT_FOLDER_H_
