#include "tests/fuzz/harness.h"

#include <stdlib.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <string>

#include "compiler/support/check.h"

namespace kiln::fuzz {
namespace {

namespace fs = std::filesystem;

class TemporaryFolder {
 public:
  TemporaryFolder() { KILN_CHECK(mkdtemp(path_.data()) != nullptr); }
  ~TemporaryFolder() { fs::remove_all(path_); }
  fs::path path() const { return path_; }

 private:
  std::string path_ = fs::temp_directory_path() / "kiln-fuzz-XXXXXX";
};

}  // namespace

fs::path SaveAs(std::string_view name, std::string_view contents) {
  static const TemporaryFolder folder;
  fs::path path = folder.path() / name;
  fs::remove(path);  // some file systems flush a file that is truncated
  KILN_CHECK((std::ofstream(path, std::ios::binary) << contents).good());
  return path;
}

bool Accepted(const absl::Status& status) {
  if (status.ok()) return true;
  if (absl::IsInternal(status)) KILN_BUG(status.message());
  KILN_CHECK(!status.message().empty());
  return false;
}

}  // namespace kiln::fuzz

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  // A failed check exits, and libFuzzer saves the input only on a signal.
  return std::at_quick_exit(std::abort);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  kiln::fuzz::TestOneInput({reinterpret_cast<const char*>(data), size});
  return 0;
}
