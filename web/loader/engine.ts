import { ERROR_BYTES, INVALID_WEIGHTS, OUT_OF_MEMORY } from "./abi.ts";
import type { Description, Elements } from "./description.ts";
import { arrayLength, arrayOf, elementCount, type Flat } from "./elements.ts";
import { fail } from "./errors.ts";
import { Heap } from "./heap.ts";

type EntryPoint = (...pointers: number[]) => number;

/** An instance of a model's module, and the calls of its C API. */
export class Engine {
  readonly description: Description;
  readonly module: WebAssembly.Module;
  readonly exports: WebAssembly.Exports;
  readonly heap: Heap;
  readonly weights: number;
  readonly workspaceSize: EntryPoint;
  readonly outputShapes: EntryPoint;
  readonly releaseOutputs: EntryPoint;
  /** By one of the caller's operators, in the current run. */
  readonly thrown: unknown[] = [];
  /** Those that a workspace has room for, and those that are at work. */
  threadSlots = 1;
  threads = 1;
  readonly #init: EntryPoint;
  readonly #run: EntryPoint;
  readonly #model: number;
  readonly #options: number;
  readonly #error: number;

  static async create(
    description: Description,
    module: WebAssembly.Module,
    memory?: WebAssembly.Memory,
    HeapClass = Heap,
  ): Promise<Engine> {
    const env = {
      memory: memory as WebAssembly.Memory,
      malloc: (bytes: number): number => engine.heap.tryAllocate(bytes >>> 0),
      free: (start: number): void => {
        engine.heap.free(start >>> 0);
      },
    };
    const { exports } = await WebAssembly.instantiate(module, { env }).catch((error: Error) =>
      fail(error instanceof RangeError ? "memory" : "mismatch", error.message, error),
    );
    const engine: Engine = new Engine(description, module, exports, HeapClass);
    return engine;
  }

  private constructor(
    description: Description,
    module: WebAssembly.Module,
    exports: WebAssembly.Exports,
    HeapClass: typeof Heap,
  ) {
    const { name, layout, weightsBytes } = description;
    const entry = (suffix: string): EntryPoint =>
      (exports[name + suffix] as EntryPoint | undefined) ??
      fail("mismatch", `the .wasm file is not that of ${name}`);
    this.description = description;
    this.module = module;
    this.exports = exports;
    const form = KILN_EXTRAS && description.symbols.some(({ splitFrom }) => splitFrom) ? "_per_axis" : "";
    this.#init = entry("_init");
    this.#run = entry(`_run${form}`);
    this.workspaceSize = entry(`_workspace_size_for_threads${form}`);
    this.outputShapes = entry(`_output_shapes${form}`);
    this.releaseOutputs = entry("_release_outputs");
    // The engine optimises the kernels while the weights arrive.
    entry("_warm_up")();

    const heap = (this.heap = new HeapClass(exports.memory as WebAssembly.Memory));
    this.weights = heap.allocate(weightsBytes);
    this.#model = heap.allocate(layout.modelBytes);
    this.#options = heap.allocate(layout.optionsBytes);
    this.#error = heap.allocate(ERROR_BYTES);
    heap.bytes(this.#options, layout.optionsBytes).fill(0);
    this.setOption(0, layout.optionsBytes);
    this.setOption(layout.errorAt, this.#error);
  }

  /** Once the weights are in place. Gives whether they are intact. */
  init(): boolean {
    const status = this.#init(this.#model, this.weights, this.description.weightsBytes);
    if (status && status !== INVALID_WEIGHTS) {
      fail("mismatch", "the .wasm file is from another build of the model");
    }
    return !status;
  }

  run(inputs: number, outputs: number, workspace: number, seed?: number | bigint): void {
    // An operator with a seed of its own ignores the high half.
    seed ??= Math.floor(Math.random() * 2 ** 32) * 2 ** 32;
    this.heap.view.setBigUint64(this.#options + this.description.layout.seedAt, BigInt(seed), true);
    const status = this.#run(this.#model, inputs, outputs, workspace, this.#options);
    if (!status) return;
    const cause = KILN_EXTRAS && this.thrown.pop();
    const message = this.text(this.pointer(this.#error));
    fail(status === OUT_OF_MEMORY ? "memory" : "run", message, cause);
  }

  pointer(address: number): number {
    return this.heap.view.getUint32(address, true);
  }

  text(start: number): string {
    const rest = this.heap.bytes(start);
    return new TextDecoder("utf-8", { ignoreBOM: true }).decode(rest.slice(0, rest.indexOf(0)));
  }

  /** A view of numbers, or a copy of strings. */
  tensor(elements: Elements, start: number, dims: number[]): Flat {
    const length = arrayLength(elements, elementCount(dims));
    const data =
      KILN_EXTRAS && elements.type === "string"
        ? Array.from({ length }, (_, i) => this.text(this.pointer(start + 8 * i)))
        : new (arrayOf(elements))(this.heap.view.buffer, length ? start : 0, length);
    return { type: elements.type, data, dims };
  }

  setOption(offset: number, value: number): void {
    this.heap.view.setUint32(this.#options + offset, value, true);
  }
}

export function writeStrings(
  { heap }: Engine,
  pointers: number,
  strings: string[],
  allocate: (bytes: number) => number,
): void {
  const encoded = new TextEncoder().encode(strings.join("\0") + "\0");
  const start = allocate(encoded.length);
  heap.bytes(start).set(encoded);
  for (let i = 0, offset = 0; i < strings.length; i++) {
    heap.view.setBigUint64(pointers + 8 * i, BigInt(start + offset), true);
    offset = encoded.indexOf(0, offset) + 1;
  }
}
