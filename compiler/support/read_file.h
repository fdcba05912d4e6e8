#ifndef KILN_COMPILER_SUPPORT_READ_FILE_H_
#define KILN_COMPILER_SUPPORT_READ_FILE_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace kiln {

// The whole of a file. An error gives the reason, but not the path.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path);

}  // namespace kiln

#endif  // KILN_COMPILER_SUPPORT_READ_FILE_H_
