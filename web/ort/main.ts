// NAME.ort.mjs and the npm package: onnxruntime-web's API over Kiln.

import type { Model, PortMetadata } from "../loader/api.ts";
import { fail, quote } from "../loader/errors.ts";
import { type Env, env } from "./env.ts";
import { load, type ModelSource, type Options } from "./load.ts";
import { Tensor, type TypedTensor } from "./tensor.ts";

export type * from "../loader/api.ts";
export { type Env, env, load, type ModelSource, Tensor, type TypedTensor };
export type OnnxValue = Tensor;

type Values = Record<string, unknown>;

export type Fetches = readonly string[] | Readonly<Record<string, Tensor | null>>;

/** Sequences stay arrays, and maps stay maps. */
function wrap(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(wrap);
  const { type, data, dims } = Object(value) as Tensor;
  return data ? new Tensor(type, data, dims) : value;
}

function fill(name: string, target: Tensor, { type, data, dims }: Tensor): Tensor {
  if (target.type !== type || target.dims.join() !== dims.join()) {
    fail("input", `output ${quote(name)} needs a tensor of type ${type} and dims [${dims.join()}]`);
  }
  for (let i = 0; i < data.length; i++) target.data[i] = data[i];
  return target;
}

function warnOfProviders(providers: readonly InferenceSession.ExecutionProviderConfig[] = []): void {
  const names = providers.map((provider) => (typeof provider === "string" ? provider : provider.name));
  if (names.length === 0 || names.some((name) => ["cpu", "wasm", "xnnpack"].includes(name))) return;
  console.warn(`Kiln has no ${names.join(" or ")} provider, so this session runs on the CPU.`);
}

// eslint-disable-next-line @typescript-eslint/no-namespace -- as onnxruntime-web spells its types
export declare namespace InferenceSession {
  type ExecutionProviderConfig = string | (Values & { readonly name: string });
  /** Of onnxruntime-web's own, only the providers are looked at. */
  type SessionOptions = Options & Values & { executionProviders?: readonly ExecutionProviderConfig[] };
  type RunOptions = Values;
  type OnnxValueMapType = Readonly<Record<string, OnnxValue>>;
  type FeedsType = OnnxValueMapType;
  type FetchesType = Fetches;
  type ReturnType = OnnxValueMapType;
  type ValueMetadata = PortMetadata;
}

export class InferenceSession {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly PortMetadata[];
  readonly outputMetadata: readonly PortMetadata[];
  readonly #model: Model<Values, Values>;

  static create(source: ModelSource, options?: InferenceSession.SessionOptions): Promise<InferenceSession>;
  static create(
    buffer: ArrayBufferLike,
    byteOffset: number,
    byteLength?: number,
    options?: InferenceSession.SessionOptions,
  ): Promise<InferenceSession>;
  static async create(source: ModelSource | ArrayBufferLike, ...rest: unknown[]): Promise<InferenceSession> {
    const [offset, length] = rest.filter((value) => typeof value === "number");
    const options = (rest.find((value) => typeof value === "object") ?? {}) as InferenceSession.SessionOptions;
    if (offset !== undefined) source = new Uint8Array(source as ArrayBuffer, offset, length);
    warnOfProviders(options.executionProviders);
    const threads = env.wasm.numThreads || undefined;
    return new InferenceSession(await load(source as ModelSource, { threads, worker: env.wasm.proxy, ...options }));
  }

  private constructor(model: Model<Values, Values>) {
    this.#model = model;
    this.inputNames = model.inputNames;
    this.outputNames = model.outputNames;
    this.inputMetadata = model.inputMetadata;
    this.outputMetadata = model.outputMetadata;
  }

  /** An object that names no output is run options, which are ignored. */
  run(feeds: Values, fetches?: Fetches | Values, options?: Values): Promise<Record<string, Tensor>>;
  async run(feeds: Values, fetches: Fetches | Values = {}): Promise<Values> {
    const { outputNames } = this;
    const isList = Array.isArray(fetches);
    const named = isList
      ? (fetches as string[])
      : outputNames.filter((name) => Object.hasOwn(fetches, name));
    for (const name of named) {
      if (!outputNames.includes(name)) {
        fail("input", `there is no output ${quote(name)}; the model has ${quote(outputNames)}`);
      }
    }
    const outputs = await this.#model.run(feeds);
    return Object.fromEntries(
      (named.length ? named : outputNames).map((name) => {
        const target = !isList && named.length ? (fetches as Record<string, Tensor | null>)[name] : null;
        return [name, target ? fill(name, target, outputs[name] as Tensor) : wrap(outputs[name])];
      }),
    );
  }

  release(): Promise<void> {
    return this.#model.release();
  }
}

const ort: { InferenceSession: typeof InferenceSession; Tensor: typeof Tensor; env: typeof env } = {
  InferenceSession,
  Tensor,
  env,
};
export default ort;
