// onnxruntime-web's settings. Those that mean nothing to compiled code, such as `wasmPaths`, are ignored.

type Ignored = Record<string, unknown>;

export interface Env extends Ignored {
  logLevel?: "verbose" | "info" | "warning" | "error" | "fatal";
  /** Of the onnxruntime-web whose API this is. */
  readonly versions: { readonly common: string; readonly web?: string };
  readonly wasm: Ignored & { numThreads?: number; proxy?: boolean };
  readonly webgl: Ignored;
  readonly webgpu: Ignored & { readonly profiling: Ignored };
}

const VERSION = "1.31.1";

export const env: Env = {
  logLevel: "warning",
  versions: { common: VERSION, web: VERSION },
  // Were it unset, transformers.js would download onnxruntime-web's own code.
  wasm: { wasmPaths: "./" },
  webgl: {},
  webgpu: { profiling: {} },
};
