#ifndef KILN_COMPILER_RUNNER_GUARDED_BUFFER_H_
#define KILN_COMPILER_RUNNER_GUARDED_BUFFER_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"

namespace kiln {

enum class Edge : uint8_t { kStart, kEnd };

// Memory between two inaccessible pages, with its `guarded` edge as close to
// one as `alignment` allows, and filled with NaN. Code that strays or reads
// what it never wrote then shows its fault.
absl::StatusOr<std::shared_ptr<std::byte>> AllocateGuarded(
    size_t size, size_t alignment, Edge guarded = Edge::kEnd);

// Of a whole buffer from AllocateGuarded.
void MakeReadOnly(std::byte* buffer, size_t size);

}  // namespace kiln

#endif  // KILN_COMPILER_RUNNER_GUARDED_BUFFER_H_
