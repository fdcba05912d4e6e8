#ifndef KILN_COMPILER_BUNDLE_C_NAMES_H_
#define KILN_COMPILER_BUNDLE_C_NAMES_H_

#include <string>
#include <string_view>

namespace kiln {

// Any text as an identifier that is legal in C and C++, and is no keyword or
// common macro. One that is so already stays as it is.
std::string CIdentifier(std::string_view text);

// Any text on one line that cannot end or continue a C comment.
std::string CommentText(std::string_view text);

}  // namespace kiln

#endif  // KILN_COMPILER_BUNDLE_C_NAMES_H_
