"""The kinds of code that end-to-end tests run, and the options of `kiln` that select each."""

OUTPUTS = {
    "native": [],
    "wasm_relaxed": ["--target=wasm", "--wasm-variant=relaxed"],
    "wasm_simd128": ["--target=wasm", "--wasm-variant=simd128"],
}
