#ifndef KILN_COMPILER_WASM_SECTIONS_H_
#define KILN_COMPILER_WASM_SECTIONS_H_

// The parts of a WebAssembly file.

#include <cstdint>
#include <string_view>

namespace kiln::wasm {

inline constexpr std::string_view kMagic("\0asm\1\0\0\0", 8);

enum class Section : uint8_t {
  kCustom,
  kType,
  kImport,
  kFunction,
  kTable,
  kMemory,
  kGlobal,
  kExport,
  kStart,
  kElement,
  kCode,
  kData,
  kDataCount,
};

// What is imported or exported.
enum class External : uint8_t { kFunction, kTable, kMemory, kGlobal };

}  // namespace kiln::wasm

#endif  // KILN_COMPILER_WASM_SECTIONS_H_
