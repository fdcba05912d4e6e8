#ifndef KILN_COMPILER_SUPPORT_CHECK_H_
#define KILN_COMPILER_SUPPORT_CHECK_H_

#include <string_view>

namespace kiln {

// Reports a bug in Kiln itself, never in the user's model, and exits with 70.
[[noreturn]] void InternalError(const char* file, int line,
                                std::string_view what);

}  // namespace kiln

#define KILN_BUG(what) ::kiln::InternalError(__FILE__, __LINE__, what)
#define KILN_CHECK(condition) \
  ((condition) ? static_cast<void>(0) : KILN_BUG("expected " #condition))

#endif  // KILN_COMPILER_SUPPORT_CHECK_H_
