#ifndef KILN_COMPILER_SUPPORT_ABOUT_H_
#define KILN_COMPILER_SUPPORT_ABOUT_H_

#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace kiln {

// Starts an error's message with what it is about, such as a file.
inline absl::Status About(std::string_view subject,
                          const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(subject, ": ", status.message())};
}

}  // namespace kiln

#endif  // KILN_COMPILER_SUPPORT_ABOUT_H_
