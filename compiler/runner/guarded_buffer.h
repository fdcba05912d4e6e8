#ifndef KILN_COMPILER_RUNNER_GUARDED_BUFFER_H_
#define KILN_COMPILER_RUNNER_GUARDED_BUFFER_H_

#include <cstddef>
#include <memory>

#include "absl/status/statusor.h"

namespace kiln {

// Memory between two inaccessible pages, as close to the second as `alignment`
// allows, and filled with NaN. Code that strays or reads what it never wrote
// then shows its fault.
absl::StatusOr<std::shared_ptr<std::byte>> AllocateGuarded(size_t size,
                                                           size_t alignment);

}  // namespace kiln

#endif  // KILN_COMPILER_RUNNER_GUARDED_BUFFER_H_
