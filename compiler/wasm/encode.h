#ifndef KILN_COMPILER_WASM_ENCODE_H_
#define KILN_COMPILER_WASM_ENCODE_H_

#include <string>

#include "absl/types/span.h"
#include "compiler/wasm/nodes.h"
#include "compiler/wasm/wasm.h"

namespace kiln::wasm {

std::string Signature(absl::Span<const ValueType> parameters, ValueType result);

// A function's body in the binary format.
Definition Encode(const Nodes& nodes, ValueType result);

}  // namespace kiln::wasm

#endif  // KILN_COMPILER_WASM_ENCODE_H_
