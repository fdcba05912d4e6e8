#ifndef KILN_COMPILER_CLI_MEMORY_REPORT_H_
#define KILN_COMPILER_CLI_MEMORY_REPORT_H_

// What `kiln compile` says about flash and RAM.

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "compiler/pipeline/compile.h"

namespace kiln {

// A line each for the summary.
std::string FlashText(const Bundle& bundle);
std::string RamText(const Bundle& bundle);

// For --max-ram. The error names the tensors at the peak.
absl::Status CheckRam(const Bundle& bundle, int64_t limit);

}  // namespace kiln

#endif  // KILN_COMPILER_CLI_MEMORY_REPORT_H_
