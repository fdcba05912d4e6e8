#include "compiler/support/read_file.h"

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <system_error>
#include <utility>

#include "absl/status/status.h"

namespace kiln {

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) {
    return absl::NotFoundError(std::generic_category().message(errno));
  }
  if (std::error_code error; std::filesystem::is_directory(path, error)) {
    return absl::InvalidArgumentError("it is a folder");
  }
  std::ostringstream contents;
  contents << file.rdbuf();
  return std::move(contents).str();
}

}  // namespace kiln
