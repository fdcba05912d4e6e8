#ifndef KILN_COMPILER_SUPPORT_SUGGEST_H_
#define KILN_COMPILER_SUPPORT_SUGGEST_H_

#include <string>
#include <string_view>

#include "absl/types/span.h"

namespace kiln {

// A note to end a diagnostic with, "\n  note: did you mean \"NAME\"?", or
// nothing if no candidate is close to `misspelt`.
std::string DidYouMean(std::string_view misspelt,
                       absl::Span<const std::string> candidates);

}  // namespace kiln

#endif  // KILN_COMPILER_SUPPORT_SUGGEST_H_
