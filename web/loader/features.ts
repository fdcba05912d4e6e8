// What ../bundle.ts defines. Each build of the loader leaves out the code that is guarded by false.

declare global {
  /** What `LoaderScript` in compiler/bundle/wasm_files.cc lists. */
  const KILN_EXTRAS: boolean;
  /** Weights in several files. */
  const KILN_PARTS: boolean;
  /** The npm package, which has the compiler beside it. */
  const KILN_COMPILER: boolean;
}

export {};
