#ifndef KILN_COMPILER_LOOPS_TYPES_H_
#define KILN_COMPILER_LOOPS_TYPES_H_

// The rules that the builder, the text form and the verifier share.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "compiler/loops/ir.h"

namespace kiln::loops {

// The immediate that marks a kDiv as DivPositive, and a kOffset as wrapping.
inline constexpr int64_t kPositiveDivision = 1;
inline constexpr int64_t kWrappingOffset = 1;

std::string ToString(Type type);  // "ptr", "i64", "f32x8"
std::optional<Type> ParseType(std::string_view text);

// The result of an operation other than a cast, if the operands suit it.
std::optional<Type> ApplyType(Op op, absl::Span<const Reg> operands);
bool IsDot(Type accumulator, Type a, Type b);

}  // namespace kiln::loops

#endif  // KILN_COMPILER_LOOPS_TYPES_H_
