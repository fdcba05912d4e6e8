#include "compiler/importer/external_data.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "compiler/importer/file_kind.h"
#include "compiler/importer/model.h"
#include "compiler/support/read_file.h"
#include "compiler/support/status.h"

namespace kiln::importer {
namespace {

namespace fs = std::filesystem;

// A process may hold only so many mappings.
constexpr int64_t kSmallestMapping = 1 << 16;

bool IsInside(const fs::path& path, const fs::path& folder) {
  return !folder.empty() &&
         std::ranges::mismatch(folder, path).in1 == folder.end();
}

absl::StatusOr<fs::path> Locate(const std::string& referrer,
                                const std::string& location) {
  const absl::Status outside = absl::PermissionDeniedError(
      absl::StrCat("its external data ", Quote(location),
                   " is outside the model's folder; move it there"));
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.empty() || location.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError("its external data has no location");
  }
  if (relative.is_absolute() || *relative.begin() == "..") return outside;

  std::error_code error;
  const fs::path folder = fs::path(referrer).parent_path();
  const fs::path real = fs::canonical(folder / relative, error);
  if (error || !fs::is_regular_file(real, error)) {
    return absl::NotFoundError(absl::StrCat(
        "cannot find its external data, ", Quote((folder / relative).string()),
        "; copy or download that file along with the model"));
  }
  // In a hub's cache the model and its data are links into one other folder.
  if (!IsInside(real, fs::canonical(folder / ".", error)) &&
      real.parent_path() != fs::canonical(referrer, error).parent_path()) {
    return outside;
  }
  return real;
}

absl::Status TooShort(int file, const std::string& location, int64_t size) {
  std::string head(512, '\0');
  head.resize(std::max<ssize_t>(pread(file, head.data(), head.size(), 0), 0));
  return absl::DataLossError(absl::StrCat(
      "its external data ", Quote(location), " is too short, at ", size,
      " bytes: ",
      DescribeForeignFile(head).value_or("copy or download it again")));
}

}  // namespace

int64_t ExternalDataSize(const std::string& referrer,
                         const std::string& location) {
  std::error_code error;
  const auto size =
      fs::file_size(Locate(referrer, location).value_or(""), error);
  return error ? 0 : static_cast<int64_t>(size);
}

absl::StatusOr<std::shared_ptr<std::byte>> ReadExternalData(
    const std::string& referrer, const std::string& location, int64_t offset,
    int64_t length) {
  KILN_ASSIGN_OR_RETURN(const fs::path path, Locate(referrer, location));
  const auto unreadable = [&] {
    return absl::UnavailableError(
        absl::StrCat("cannot read its external data ", Quote(location), ": ",
                     std::generic_category().message(errno)));
  };
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return unreadable();
  NoteRead(path);
  const absl::Cleanup closer = [file] { close(file); };
  const int64_t size = lseek(file, 0, SEEK_END);
  if (offset > size || length > size - offset) {
    return TooShort(file, location, size);
  }
  if (length < kSmallestMapping) {
    const auto bytes = std::make_shared<std::byte[]>(length + 1);
    if (pread(file, bytes.get(), length, offset) != length) return unreadable();
    return std::shared_ptr<std::byte>(bytes, bytes.get());
  }
  // A mapping for each tensor lets its pages go with its last use.
  const int64_t lead = offset % sysconf(_SC_PAGESIZE);
  const size_t mapped = lead + length;
  void* start =
      mmap(nullptr, mapped, PROT_READ, MAP_PRIVATE, file, offset - lead);
  if (start == MAP_FAILED) return unreadable();
  return std::shared_ptr<std::byte>(
      static_cast<std::byte*>(start) + lead,
      [start, mapped](std::byte*) { munmap(start, mapped); });
}

}  // namespace kiln::importer
