#ifndef KILN_COMPILER_LOOPS_TEXT_H_
#define KILN_COMPILER_LOOPS_TEXT_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "compiler/loops/ir.h"

namespace kiln::loops {

std::string Print(const Function& function);
std::string Print(const Module& module);
absl::StatusOr<Module> ParseModule(std::string_view text);
absl::Status Verify(const Module& module);

// Equal for two functions exactly when they differ only in name.
std::string StructuralKey(const Function& function);

}  // namespace kiln::loops

#endif  // KILN_COMPILER_LOOPS_TEXT_H_
