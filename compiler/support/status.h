#ifndef KILN_COMPILER_SUPPORT_STATUS_H_
#define KILN_COMPILER_SUPPORT_STATUS_H_

// A status's code says who is at fault: kInternal is a bug in Kiln (exit 70),
// kFailedPrecondition is wrong usage (exit 2), and any other is the model or
// its data (exit 1).

#include <utility>

#include "absl/status/status.h"    // IWYU pragma: export
#include "absl/status/statusor.h"  // IWYU pragma: export

#define KILN_RETURN_IF_ERROR(expression)   \
  do {                                     \
    ::absl::Status status_ = (expression); \
    if (!status_.ok()) return status_;     \
  } while (false)

#define KILN_PASTE_INNER(a, b) a##b
#define KILN_PASTE(a, b) KILN_PASTE_INNER(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define KILN_ASSIGN_OR_RETURN_AS(result, target, ...)  \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) return std::move(result).status(); \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define KILN_ASSIGN_OR_RETURN(target, ...) \
  KILN_ASSIGN_OR_RETURN_AS(KILN_PASTE(result_, __LINE__), target, __VA_ARGS__)

#endif  // KILN_COMPILER_SUPPORT_STATUS_H_
