// The caller's end of `worker: true`.

import type { FileSource, Model, RunOptions } from "../loader/api.ts";
import type { Description, Settings } from "../loader/description.ts";
import type { Data, Flat } from "../loader/elements.ts";
import { fail, kilnError } from "../loader/errors.ts";
import { Signature } from "../loader/model.ts";
import { assemble, byName, flatten, type Values } from "../loader/ports.ts";
import { checkNames, lookUp } from "../loader/sizes.ts";
import { type Bytes, bytesIn, fs, ignore, isAddress } from "../loader/sources.ts";
import { Transfers } from "../loader/transfers.ts";
import { type Child, spawn } from "./channel.ts";
import { buffersOf, type Reply, type Request } from "./messages.ts";

/** The `slice` of Node's Buffer makes no copy. */
function copy({ type, data, dims }: Flat): Flat {
  const { slice } = (Array.isArray(data) ? Array : Uint8Array).prototype as { slice: () => Data };
  return { type, data: slice.call(data), dims };
}

/** A URL or a stream cannot be posted, and a worker resolves addresses against its own. */
async function portable(source: FileSource, name: string, transfers: Transfers): Promise<FileSource> {
  if (isAddress(source)) {
    return fs ? String(source) : new URL(source, globalThis.document?.baseURI ?? location.href).href;
  }
  if (source instanceof Blob || bytesIn(source)) return source;
  const pieces: Bytes[] = [];
  await transfers.read(source, name, { take: (piece) => pieces.push(new Uint8Array(piece)), check: ignore });
  return new Blob(pieces);
}

function portableSettings(given: Settings): Promise<Settings> {
  const { cache, retries, stallTimeout, threads } = given;
  return Transfers.during(given, async (transfers) => {
    const [wasm, ...weights] = await Promise.all([
      given.wasm instanceof WebAssembly.Module
        ? Promise.resolve(given.wasm)
        : portable(given.wasm, "the .wasm file", transfers),
      ...[given.weights].flat().map((source) => portable(source, "the weights file", transfers)),
    ]);
    return { cache, retries, stallTimeout, threads, wasm, weights };
  });
}

function workerFailure(error: Error): Error {
  return kilnError("download", `cannot run ${import.meta.url} as a worker: ${error.message}`, error);
}

class RemoteModel extends Signature implements Model<Values, Values> {
  memoryBytes = 0;
  threads = 1;
  readonly #description: Description;
  readonly #waiting: { resolve(outputs: Values): void; reject(reason: unknown): void }[] = [];
  readonly #child: Child<Request, Reply>;
  #ended: Promise<unknown> | undefined;

  constructor(description: Description) {
    super(description);
    this.#description = description;
    try {
      this.#child = spawn((error) => this.#abandon(workerFailure(error)));
    } catch (error) {
      throw workerFailure(error as Error);
    }
  }

  async load(given: Settings, options: Settings): Promise<this> {
    const { signal } = given;
    const abort = (): void => this.#abandon(signal?.reason);
    signal?.addEventListener("abort", abort);
    this.#child.listen((reply) => {
      try {
        this.#receive(reply, given);
      } catch (error) {
        this.#abandon(error);
      }
    });
    const started = new Promise((resolve) => this.#child.listen(resolve));
    try {
      const watchKernels = Boolean(given.onKernel);
      const loaded = this.#ask({ kind: "load", description: this.#description, options, watchKernels });
      // From its first message on, the worker keeps the time limits itself.
      await Transfers.during(options, (transfers) =>
        Promise.race([loaded, transfers.once(started).catch((error: Error) => this.#abandon(workerFailure(error)))]),
      );
      await loaded;
      return this;
    } catch (error) {
      await this.#child.stop();
      throw error;
    } finally {
      signal?.removeEventListener("abort", abort);
    }
  }

  async run(given?: Values | null, options?: RunOptions): Promise<Values> {
    if (this.#ended) fail("released", "the model was released");
    checkNames(given ?? {}, this.inputNames, "input");
    const inputs = byName(this.#description.inputs, (port) =>
      assemble(port, flatten(port, lookUp(given ?? {}, port.name)).map(copy)),
    );
    return this.#ask({ kind: "run", inputs, options: { seed: options?.seed } }, buffersOf(inputs));
  }

  runSync(): never {
    fail("input", "a model in a worker has no runSync; use run");
  }

  bind(): never {
    fail("input", "a model in a worker has no bind; use run, or load it in a worker of your own");
  }

  /** Runs that have been asked for finish first. */
  async release(): Promise<void> {
    await (this.#ended ??= this.#ask({ kind: "release" })
      .catch(ignore)
      .then(() => this.#child.stop()));
  }

  #ask(request: Request, transfer?: ArrayBuffer[]): Promise<Values> {
    return new Promise((resolve, reject) => {
      this.#child.send(request, transfer);
      this.#child.setBusy(true);
      this.#waiting.push({ resolve, reject });
    });
  }

  #receive(reply: Reply, { onProgress, onKernel }: Settings): void {
    if (reply.kind === "progress") {
      if (!this.#ended) onProgress?.({ loaded: reply.loaded, total: reply.total });
    } else if (reply.kind === "kernel") {
      const shift = reply.origin - performance.timeOrigin;
      onKernel?.(reply.site, reply.start + shift, reply.end + shift, reply.operations);
    } else if (reply.kind === "failed") {
      this.#next()?.reject(kilnError(reply.code, reply.message));
    } else if (reply.kind === "done") {
      this.memoryBytes = reply.memoryBytes;
      this.threads = reply.threads;
      this.#next()?.resolve(reply.outputs);
    }
  }

  #next(): { resolve(outputs: Values): void; reject(reason: unknown): void } | undefined {
    if (!this.#ended) this.#child.setBusy(this.#waiting.length > 1);
    return this.#waiting.shift();
  }

  #abandon(reason: unknown): void {
    this.#ended ??= this.#child.stop();
    for (const request of this.#waiting.splice(0)) request.reject(reason);
  }
}

export async function loadInWorker(
  description: Description,
  options: Settings,
): Promise<Model<Values, Values>> {
  if (description.operators) {
    fail("input", "operators cannot be sent to a worker; load the model in a worker of your own");
  }
  const posted = await portableSettings(options);
  return new RemoteModel(description).load(options, posted);
}
