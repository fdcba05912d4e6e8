#include "compiler/bundle/bundle_folder.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/support/status.h"
#include "compiler/support/warning.h"
#include "runtime/weights.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

// What tells one weights file from another. Empty if there is no file.
std::string WeightsHeader(const fs::path& file) {
  if (std::error_code error; !fs::is_regular_file(file, error)) return "";
  std::string header(sizeof(kiln_weights_header), '\0');
  std::ifstream stream(file, std::ios::binary);
  header.resize(stream.read(header.data(), std::ssize(header)).gcount());
  return header;
}

}  // namespace

absl::StatusOr<std::vector<WrittenFile>> WriteBundle(
    const fs::path& folder, const std::string& name,
    absl::Span<const OutputFile> files) {
  const fs::path weights = folder / (name + ".weights.bin");
  const bool has_loader =
      std::ranges::count(files, name + ".mjs", &OutputFile::name) > 0;
  const fs::path other = folder / (name + (has_loader ? ".o" : ".mjs"));
  const std::string old_header = WeightsHeader(weights);
  KILN_ASSIGN_OR_RETURN(std::vector<WrittenFile> written,
                        WriteFolder(folder, files));
  if (std::error_code error; !old_header.empty() && fs::exists(other, error) &&
                             old_header != WeightsHeader(weights)) {
    Warn(absl::StrCat(other.string(),
                      " no longer loads: this bundle has replaced its ",
                      weights.string(),
                      "\n  note: to have both, compile that one again with "
                      "another -o or --name"));
  }
  return written;
}

}  // namespace kiln
