#include "compiler/runner/guarded_buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "compiler/support/check.h"

namespace kiln {
namespace {

size_t RoundUp(size_t size, size_t step) {
  return (size + step - 1) / step * step;
}

}  // namespace

absl::StatusOr<std::shared_ptr<std::byte>> AllocateGuarded(size_t size,
                                                           size_t alignment,
                                                           Edge guarded) {
  const auto failure = [size] {
    return absl::ResourceExhaustedError(
        absl::StrCat("out of memory: cannot allocate ", size, " bytes"));
  };
  const size_t page = sysconf(_SC_PAGESIZE);
  if (size / page > static_cast<size_t>(sysconf(_SC_PHYS_PAGES))) {
    return failure();
  }
  const size_t usable = RoundUp(size, page);
  const size_t mapped = usable + 2 * page;
  void* mapping =
      mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return failure();
  std::byte* first = static_cast<std::byte*>(mapping) + page;
  std::shared_ptr<std::byte> buffer(
      guarded == Edge::kStart ? first
                              : first + usable - RoundUp(size, alignment),
      [mapping, mapped](std::byte*) { munmap(mapping, mapped); });
  if (mprotect(first, usable, PROT_READ | PROT_WRITE) != 0) return failure();
  std::memset(first, 0xff, usable);
  return buffer;
}

void MakeReadOnly(std::byte* buffer, size_t size) {
  const size_t in_page =
      reinterpret_cast<uintptr_t>(buffer) % sysconf(_SC_PAGESIZE);
  KILN_CHECK(mprotect(buffer - in_page, in_page + size, PROT_READ) == 0);
}

}  // namespace kiln
