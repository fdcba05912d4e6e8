#ifndef KILN_COMPILER_WASM_RUNTIME_H_
#define KILN_COMPILER_WASM_RUNTIME_H_

#include "compiler/wasm/wasm.h"

namespace kiln::wasm {

// The functions and data of runtime/, which the build has compiled.
const Object& Runtime();

}  // namespace kiln::wasm

#endif  // KILN_COMPILER_WASM_RUNTIME_H_
