#ifndef KILN_COMPILER_PIPELINE_WASM_MODULES_H_
#define KILN_COMPILER_PIPELINE_WASM_MODULES_H_

#include "absl/status/status.h"
#include "compiler/driver/abi.h"
#include "compiler/loops/ir.h"
#include "compiler/pipeline/compile.h"

namespace kiln {

// Makes the variant's two modules, with the exports that the loader needs.
absl::Status GenerateWasmModules(const loops::Module& module, const Abi& abi,
                                 const CompileOptions& options,
                                 Variant& variant);

}  // namespace kiln

#endif  // KILN_COMPILER_PIPELINE_WASM_MODULES_H_
