#ifndef KILN_COMPILER_CODEGEN_CODEGEN_H_
#define KILN_COMPILER_CODEGEN_CODEGEN_H_

// From loop IR to machine code, and what can be done with an object file.
// Files are passed as their bytes.

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/loops/ir.h"
#include "compiler/target/target.h"

namespace kiln {

struct CodegenOptions {
  // Functions of runtime/ to keep and export, though the module may not call
  // them.
  std::vector<std::string> runtime_exports;
  std::string assembly;  // source to assemble into the object
  bool want_llvm_ir = false;
  bool want_assembly = false;
};

struct ObjectCode {
  std::string object;
  std::string llvm_ir;  // after optimisation
  std::string assembly;
  int64_t stack_bytes = 0;   // the most that any exported function needs
  int64_t loaded_bytes = 0;  // code and constants
};

// The object leaves undefined only memcpy, memset, and symbols that neither the
// module nor runtime/ defines.
absl::StatusOr<ObjectCode> GenerateCode(const loops::Module& module,
                                        const Target& target,
                                        const CodegenOptions& options = {});

// Sorted, and spelled as in C.
absl::StatusOr<std::vector<std::string>> UndefinedSymbols(
    std::string_view object);

struct NamedObject {
  std::string name;  // "model.o"
  std::string_view bytes;
};

// For ELF targets.
absl::StatusOr<std::string> MergeObjects(absl::Span<const NamedObject> objects);
absl::StatusOr<std::string> LinkSharedLibrary(
    absl::Span<const NamedObject> objects, std::string_view soname,
    const Target& target);
// A linker script may be among the objects.
absl::StatusOr<std::string> LinkExecutable(
    absl::Span<const NamedObject> objects);
absl::StatusOr<std::string> WriteStaticLibrary(
    absl::Span<const NamedObject> objects);

// A native object, loaded into this process for as long as this lives. What it
// leaves undefined (memcpy, malloc...) is found in the process.
class LoadedObject {
 public:
  static absl::StatusOr<std::unique_ptr<LoadedObject>> Load(
      std::string_view object);
  virtual ~LoadedObject() = default;

  // The address of an exported function or datum, or null.
  virtual void* Find(std::string_view symbol) const = 0;
};

}  // namespace kiln

#endif  // KILN_COMPILER_CODEGEN_CODEGEN_H_
