#ifndef KILN_COMPILER_CODEGEN_FOOTPRINT_H_
#define KILN_COMPILER_CODEGEN_FOOTPRINT_H_

// How much stack and how much program memory generated code takes.

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "llvm/Pass.h"

namespace kiln::codegen {

// The frames that LLVM laid out, and who calls whom.
class CallGraph {
 public:
  // To run last in code generation, for each function. The caller owns it.
  llvm::Pass* NewRecorder();

  // The deepest chain of frames. A function that the object does not define,
  // such as memcpy, counts as `kForeignFrame`.
  int64_t StackBytes() const;
  static constexpr int64_t kForeignFrame = 32;

 private:
  class Recorder;
  struct Function {
    int64_t frame_bytes = 0;
    bool exported = false;
    std::set<std::string> callees;
  };

  int64_t Depth(const std::string& name, std::set<std::string>& callers) const;

  std::map<std::string, Function> functions_;
};

// The bytes of the sections that a program would load.
int64_t LoadedBytes(std::string_view object);

}  // namespace kiln::codegen

#endif  // KILN_COMPILER_CODEGEN_FOOTPRINT_H_
