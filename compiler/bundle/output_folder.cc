#include "compiler/bundle/output_folder.h"

#include <stdlib.h>  // NOLINT(modernize-deprecated-headers): mkdtemp

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "compiler/support/interrupts.h"
#include "compiler/support/status.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

absl::Status CannotWrite(const fs::path& path, std::error_code error) {
  return absl::UnavailableError(
      absl::StrCat("cannot write ", path.string(), ": ", error.message()));
}

std::error_code LastError() { return {errno, std::generic_category()}; }

std::error_code WriteFile(const fs::path& path, const OutputFile& file,
                          int64_t& bytes) {
  std::FILE* stream = std::fopen(path.c_str(), "wb");
  if (stream == nullptr) return LastError();
  std::error_code error;
  file.write([&](std::string_view piece) {
    if (DeferredInterrupts::Pending())
      error = std::make_error_code(std::errc::interrupted);
    if (!error && !piece.empty() &&
        std::fwrite(piece.data(), piece.size(), 1, stream) != 1) {
      error = LastError();
    }
    bytes += static_cast<int64_t>(piece.size());
  });
  if (std::fclose(stream) != 0 && !error) error = LastError();
  return error;
}

// Makes folders, and removes them again unless it is told to keep them.
class NewFolders {
 public:
  NewFolders() = default;
  NewFolders(const NewFolders&) = delete;
  NewFolders& operator=(const NewFolders&) = delete;
  ~NewFolders() {
    std::error_code ignored;
    for (; !made_.empty(); made_.pop_back()) fs::remove(made_.back(), ignored);
  }

  absl::Status Make(const fs::path& folder) {
    std::error_code error;
    fs::path path;
    for (const fs::path& part : folder) {
      path /= part;
      if (fs::create_directory(path, error)) made_.push_back(path);
      if (error == std::errc::file_exists) {
        error = std::make_error_code(std::errc::not_a_directory);
      }
      if (error) return CannotWrite(folder, error);
    }
    return absl::OkStatus();
  }

  void Keep() { made_.clear(); }

 private:
  std::vector<fs::path> made_;
};

// Where the k-th file waits. Its own name may hold a sub-folder.
fs::path Staged(const fs::path& staging, std::string_view age, size_t k) {
  return staging / absl::StrCat(age, k);
}

// Moves the new files into the folder, and those that they replace into
// `staging`, from where a failure brings them back.
absl::Status Publish(const fs::path& staging, const fs::path& folder,
                     absl::Span<const OutputFile> files) {
  std::vector<std::pair<fs::path, fs::path>> done;
  std::error_code error;
  const auto move = [&](const fs::path& from, const fs::path& to) {
    if (!error) fs::rename(from, to, error);
    if (!error) done.emplace_back(from, to);
  };
  std::error_code ignored;
  for (size_t k = 0; k < files.size(); ++k) {
    const fs::path path = folder / files[k].name;
    const fs::file_status existing = fs::symlink_status(path, ignored);
    if (fs::is_directory(existing)) {
      error = std::make_error_code(std::errc::is_a_directory);
    }
    if (fs::exists(existing)) move(path, Staged(staging, "old", k));
    move(Staged(staging, "new", k), path);
    if (!error) continue;
    for (; !done.empty(); done.pop_back()) {
      fs::rename(done.back().second, done.back().first, ignored);
    }
    return CannotWrite(path, error);
  }
  return absl::OkStatus();
}

}  // namespace

OutputFile FileOf(std::string name, std::string contents) {
  return {std::move(name), [contents = std::move(contents)](
                               OutputFile::Sink write) { write(contents); }};
}

OutputFile WeightsFile(std::string name, const Weights& weights) {
  return {std::move(name),
          [&weights](OutputFile::Sink write) { weights.Stream(write); }};
}

absl::StatusOr<std::vector<WrittenFile>> WriteFolder(
    const fs::path& folder, absl::Span<const OutputFile> files) {
  const DeferredInterrupts interrupts;
  NewFolders folders;
  KILN_RETURN_IF_ERROR(folders.Make(folder));

  // Inside the folder, since a rename cannot cross file systems.
  std::string name = (folder / ".kiln-XXXXXX").string();
  if (mkdtemp(name.data()) == nullptr) return CannotWrite(folder, LastError());
  const fs::path staging = name;
  const absl::Cleanup remove_staging = [&] {
    std::error_code ignored;
    fs::remove_all(staging, ignored);
  };

  std::vector<WrittenFile> written;
  for (const OutputFile& file : files) {
    const fs::path path = folder / file.name;
    KILN_RETURN_IF_ERROR(folders.Make(path.parent_path()));
    const fs::path staged = Staged(staging, "new", written.size());
    WrittenFile& record = written.emplace_back(WrittenFile{file.name});
    const std::error_code error = WriteFile(staged, file, record.bytes);
    if (error) return CannotWrite(path, error);
  }
  KILN_RETURN_IF_ERROR(Publish(staging, folder, files));
  folders.Keep();
  return written;
}

absl::Status WriteFile(const std::filesystem::path& file,
                       std::string contents) {
  // A pipe or a device, or a link such as /dev/stdout, must not be replaced.
  std::error_code error;
  if (const fs::file_status kind = fs::symlink_status(file, error);
      fs::is_symlink(kind) || fs::is_other(kind)) {
    int64_t bytes = 0;
    error = WriteFile(file, FileOf("", std::move(contents)), bytes);
    return error ? CannotWrite(file, error) : absl::OkStatus();
  }
  return WriteFolder(file.has_parent_path() ? file.parent_path() : ".",
                     {FileOf(file.filename(), std::move(contents))})
      .status();
}

}  // namespace kiln
