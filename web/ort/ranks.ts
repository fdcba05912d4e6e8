// A model that does not give the ranks of its inputs. It is compiled for each that it meets.

import type { KilnError, Model, PortMetadata, RunOptions, Tensor } from "../loader/api.ts";
import { fail, quote } from "../loader/errors.ts";
import type { Ports } from "./build.ts";

type Values = Record<string, unknown>;
type Loaded = Model<Values, Values>;

const MOST_VARIANTS = 16;

export class UnrankedModel implements Loaded {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly PortMetadata[];
  readonly outputMetadata: readonly PortMetadata[];
  memoryBytes = 0;
  threads = 1;
  readonly #load: (flags: string[]) => Promise<Loaded>;
  /** By their flags, with the one that was used last at the end. A refusal is kept too. */
  readonly #variants = new Map<string, Loaded | Error>();
  #last: Promise<unknown> = Promise.resolve();
  #released = false;

  constructor({ inputs, outputs }: Ports, load: (flags: string[]) => Promise<Loaded>) {
    this.inputMetadata = inputs;
    this.outputMetadata = outputs;
    this.inputNames = inputs.map(({ name }) => name);
    this.outputNames = outputs.map(({ name }) => name);
    this.#load = load;
  }

  run(inputs: Values, options?: RunOptions): Promise<Values> {
    if (this.#released) return Promise.resolve().then(() => fail("released", "the model was released"));
    // The caller may change its tensors while this compiles.
    const given = Object.fromEntries(Object.entries(inputs ?? {}).map(([name, value]) => [name, copyOf(value)]));
    return this.#inTurn(async () => {
      // Some operators need to know a size too, such as that of a list of axes.
      let model = await this.#variant(this.#flags(given, (_, input, axis) => `unranked${input}_${axis}`));
      if (model instanceof Error) model = await this.#variant(this.#flags(given, String));
      if (model instanceof Error) throw model;
      const outputs = await model.run(given, options);
      ({ memoryBytes: this.memoryBytes, threads: this.threads } = model);
      return outputs;
    });
  }

  runSync(): never {
    fail("input", "a model whose inputs have no ranks has no runSync; use run, or give their shapes");
  }

  bind(): never {
    fail("input", "a model whose inputs have no ranks has no bind; use run, or give their shapes");
  }

  release(): Promise<void> {
    this.#released = true;
    return this.#inTurn(() => this.#keepAtMost(0));
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#last.then(work);
    this.#last = result.catch(() => undefined);
    return result;
  }

  #flags(inputs: Values, dim: (size: number, input: number, axis: number) => string): string[] {
    return this.inputMetadata.flatMap(({ name, isTensor, shape }, k) => {
      if (!isTensor || shape) return [];
      const { dims = [] } = Object(inputs[name]) as Partial<Tensor>;
      if (!Array.isArray(dims)) fail("input", `input ${quote(name)} must be a tensor: {type, data, dims}`);
      return `--shape=${name}=${dims.map((size: number, axis) => dim(size, k, axis)).join()}`;
    });
  }

  async #variant(flags: string[]): Promise<Loaded | Error> {
    const key = JSON.stringify(flags);
    const model =
      this.#variants.get(key) ??
      (await this.#load(flags).catch((error: KilnError) => {
        if (error.code !== "compile") throw error;
        return error;
      }));
    this.#variants.delete(key);
    this.#variants.set(key, model);
    await this.#keepAtMost(MOST_VARIANTS);
    return model;
  }

  async #keepAtMost(count: number): Promise<void> {
    for (const [key, model] of this.#variants) {
      if (this.#variants.size <= count) return;
      this.#variants.delete(key);
      if (!(model instanceof Error)) await model.release();
    }
  }
}

function copyOf(value: unknown): unknown {
  const { type, data, dims } = Object(value) as Partial<Tensor>;
  return structuredClone(data ? { type, data, dims } : value);
}
