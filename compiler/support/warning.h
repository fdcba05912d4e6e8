#ifndef KILN_COMPILER_SUPPORT_WARNING_H_
#define KILN_COMPILER_SUPPORT_WARNING_H_

#include <cstdio>
#include <string_view>

#include "absl/strings/str_format.h"

namespace kiln {

inline void Warn(std::string_view message) {
  absl::FPrintF(stderr, "warning: %s\n", message);
}

}  // namespace kiln

#endif  // KILN_COMPILER_SUPPORT_WARNING_H_
