#ifndef KILN_COMPILER_IMPORTER_EXTERNAL_DATA_H_
#define KILN_COMPILER_IMPORTER_EXTERNAL_DATA_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace kiln::importer {

// Read-only bytes of the file at `location`, which must be in the folder of
// the file that refers to it. Large ranges are mapped, not read.
absl::StatusOr<std::shared_ptr<std::byte>> ReadExternalData(
    const std::string& referrer, const std::string& location, int64_t offset,
    int64_t length);

// Of the whole file, or 0 if it cannot be read.
int64_t ExternalDataSize(const std::string& referrer,
                         const std::string& location);

}  // namespace kiln::importer

#endif  // KILN_COMPILER_IMPORTER_EXTERNAL_DATA_H_
