/** Outputs are a Float16Array where there is one, and otherwise the elements' bits. */
export type Float16Data = typeof globalThis extends { Float16Array: { prototype: infer Data } }
  ? Data | Uint16Array
  : Uint16Array;

/** Row-major elements. An onnxruntime-web Tensor is one as it is. */
export interface Tensor<Type extends string = string, Data = unknown> {
  readonly type: Type;
  readonly data: Data;
  readonly dims: readonly number[];
}

/** An address (in Node also a path), or the file's contents. */
export type FileSource =
  | string
  | URL
  | ArrayBuffer
  | ArrayBufferView
  | Response
  | Blob
  | ReadableStream<Uint8Array>
  | AsyncIterable<Uint8Array>;

export type Attribute = number | string | (number | string)[];

/** Fills the outputs' data before it returns. The tensors are good only until then. */
export type Operator = (call: {
  inputs: Tensor[];
  outputs: Tensor[];
  attributes: Record<string, Attribute | undefined>;
}) => unknown;

export interface LoadOptions {
  /** Called as the weights arrive, with counts of bytes. */
  onProgress?: (progress: { loaded: number; total: number }) => void;
  /** Cancels the load, which then rejects with the signal's reason. */
  signal?: AbortSignal;
  /** How often a download that fails is tried again, unless it gets further. The default is 4. */
  retries?: number;
  /** The milliseconds of silence after which a download has failed. The default is 10,000. */
  stallTimeout?: number;
  /**
   * Keeps the weights in Cache Storage for later visits, where there is one, in place of the model's
   * other builds. A string says which model this is, where its name does not.
   */
  cache?: boolean | string;
  /** Avoids relaxed SIMD, so that every device gives the same results. */
  deterministic?: boolean;
  /** Runs the model in a worker, so that it never blocks the caller. */
  worker?: boolean;
  /**
   * Counting the calling thread. A page that is not cross-origin isolated always gets one; one that
   * is gets up to four by default, unless the model is small. Node's default is one.
   */
  threads?: number;
  /** The code, if it is not beside the loader. */
  wasm?: FileSource | WebAssembly.Module;
  /** The weights, if they are not beside the loader. If they are split, the first part or all. */
  weights?: FileSource | FileSource[];
  /** For a model compiled with --operator OP=FUNCTION, by FUNCTION. */
  operators?: Readonly<Record<string, Operator>>;
  /** For a model compiled with --instrument. Times are those of performance.now(). */
  onKernel?: (site: number, start: number, end: number, operations: number) => void;
}

export interface RunOptions {
  /** Equal seeds give equal results. Without one, only operators with their own seed repeat. */
  seed?: number | bigint;
}

export interface PortMetadata {
  readonly name: string;
  readonly isTensor: boolean;
  /** Of a tensor's or a sequence's elements, or of a map's values. */
  readonly type: string;
  /** Of a tensor. A string is a symbolic dimension. */
  readonly shape?: readonly (number | string)[];
}

/** Inputs and outputs that live in the model's memory, so that a run copies nothing. */
export interface Binding<Inputs, Outputs> {
  /** Read `data` anew after each call to the model: its memory may have moved. */
  readonly inputs: Inputs;
  /** Each run overwrites them. One compiled as --state shares its input's buffer. */
  readonly outputs: Outputs;
  run(options?: RunOptions): void;
  /** Changes the dimensions. State keeps its bytes, and other inputs become zeros. */
  resize(sizes: Readonly<Record<string, number>>): void;
  release(): void;
}

export interface Model<Inputs, Outputs> {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly PortMetadata[];
  readonly outputMetadata: readonly PortMetadata[];
  /** The size of the model's memory, which only grows. */
  readonly memoryBytes: number;
  /** How many threads run the model. */
  readonly threads: number;
  /** Calls may overlap; they run in turn. The outputs are copies that you own. */
  run(inputs: Inputs, options?: RunOptions): Promise<Outputs>;
  /** Not with `worker: true`, and neither is `bind`. */
  runSync(inputs: Inputs, options?: RunOptions): Outputs;
  /** Takes a size for each symbolic dimension. Only for tensors of numbers. */
  bind(sizes?: Readonly<Record<string, number>>): Binding<Inputs, Outputs>;
  release(): Promise<void>;
}

/** What `load` and a model throw. The model stays usable. */
export interface KilnError extends Error {
  readonly name: "KilnError";
  readonly code: "download" | "compile" | "mismatch" | "input" | "run" | "memory" | "released";
}
