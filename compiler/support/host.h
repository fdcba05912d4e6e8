#ifndef KILN_COMPILER_SUPPORT_HOST_H_
#define KILN_COMPILER_SUPPORT_HOST_H_

namespace kiln {

// Whether the compiler itself runs as WebAssembly. It then has no LLVM and no
// processes, and what needs them is not linked, so a test of this must guard
// it.
#ifdef __EMSCRIPTEN__
inline constexpr bool kHostIsWasm = true;
#else
inline constexpr bool kHostIsWasm = false;
#endif

}  // namespace kiln

#endif  // KILN_COMPILER_SUPPORT_HOST_H_
