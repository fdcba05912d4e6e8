#include "compiler/support/check.h"

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace kiln {

void InternalError(const char* file, int line, std::string_view what) {
  std::fflush(stdout);
  std::fprintf(
      stderr, "error: this is a bug in Kiln, not in your model: %.*s (%s:%d)\n",
      static_cast<int>(what.size()), what.data(), file, line);
  std::quick_exit(70);
}

}  // namespace kiln
