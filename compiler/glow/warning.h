#ifndef KILN_COMPILER_GLOW_WARNING_H_
#define KILN_COMPILER_GLOW_WARNING_H_

#include <cstdio>
#include <string_view>

#include "absl/strings/str_format.h"

namespace kiln::glow {

inline void Warn(std::string_view message) {
  absl::FPrintF(stderr, "warning: %s\n", message);
}

}  // namespace kiln::glow

#endif  // KILN_COMPILER_GLOW_WARNING_H_
