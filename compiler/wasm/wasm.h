#ifndef KILN_COMPILER_WASM_WASM_H_
#define KILN_COMPILER_WASM_WASM_H_

// From loop IR to a WebAssembly module, without LLVM.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/loops/ir.h"
#include "compiler/target/target.h"

namespace kiln::wasm {

// Nothing lies below this address. So a smaller constant can be taken out of
// any address without making it wrap, and become the offset of an access.
inline constexpr int kLowestAddress = 64 << 10;
inline constexpr int kStackBytes = 256 << 10;
inline constexpr int kDataStart = kLowestAddress + kStackBytes;

// A number that only the linker knows.
struct Reference {
  enum class Kind : uint8_t {
    kCallee,
    kConstant,  // an address; for a function, its place in the table
    kOffset,    // the same, as the offset of an access
    kWord,      // the same, in place of four bytes of data
    kType,      // `symbol` is a signature
  };
  size_t position;
  Kind kind;
  std::string symbol;
  int32_t addend = 0;
};

// A function's body, which lacks the bytes of its references, or data.
struct Definition {
  std::string signature;  // as the type section has it; empty for data
  std::string bytes;
  std::vector<Reference> references;  // in order
  int alignment = 1;
};

struct Object {
  std::map<std::string, Definition> definitions;
  std::map<std::string, std::string> imports;  // their signatures
};

absl::StatusOr<Object> Generate(const loops::Module& module,
                                const Target& target);

struct LinkOptions {
  std::vector<std::string> exports;  // functions; "memory" is exported too
  // Imports a shared memory, and exports "__stack_pointer".
  bool shares_memory = false;
  // Exports "__indirect_function_table", which can then grow.
  bool exports_table = false;
  bool keeps_names = false;
};

// Takes what the exports need from the object and from runtime/. Functions that
// neither defines are imported from "env".
absl::StatusOr<std::string> Link(const Object& object,
                                 const LinkOptions& options);

}  // namespace kiln::wasm

#endif  // KILN_COMPILER_WASM_WASM_H_
