// Loads an .onnx file: from the store if it was compiled before, and else through the compiler.

import { flagsOf } from "../compiler/flags.ts";
import type { FileSource, Model } from "../loader/api.ts";
import type { Description, Workers } from "../loader/description.ts";
import { importScript } from "../loader/scripts.ts";
import { hasRelaxedSimd } from "../loader/snippets.ts";
import { ignore, openReader } from "../loader/sources.ts";
import { threadCount } from "../loader/thread_count.ts";
import { build, type Job, MODEL, type Ports, type Sources, wakeCompiler } from "./build.ts";
import type { Options } from "./load.ts";
import { UnrankedModel } from "./ranks.ts";
import { digest, Source } from "./source.ts";
import { openStore, type Store } from "./store.ts";

type Values = Record<string, unknown>;
type Loaded = Model<Values, Values>;

/** A hash of kiln.wasm. See ../bundle.ts. */
declare const KILN_BUILD: string;

/** What the store has beside a build's files. */
interface Entry {
  build: string;
  /** Of each source, by its path. */
  tags: [path: string, tag: string][];
  description?: Description;
  ports?: Ports;
}

const ENTRY = "entry.json";
const [CODE, SHARED_CODE, WEIGHTS] = ["model.wasm", "model.threads.wasm", "model.weights.bin"];
const IR_VERSION_TAG = 8;

function importWorkers(options: Options): Promise<Workers> {
  return importScript(new URL("./workers.js", import.meta.url), options);
}

async function start(
  description: Description,
  file: (name: string) => Promise<FileSource | undefined> | FileSource,
  options: Options,
): Promise<Loaded> {
  const threads = threadCount(options, description);
  const [workers, wasm = "", weights = ""] = await Promise.all([
    importWorkers(options),
    file(threads > 1 ? SHARED_CODE : CODE),
    file(WEIGHTS),
  ]);
  return workers.load(description, { ...options, onProgress: undefined, cache: false, threads, wasm, weights });
}

/** One model, with one set of the compiler's flags. */
class Variant {
  readonly #job: Job;
  readonly #options: Options;
  #place: { store: Store; slot: string } | undefined;

  constructor(job: Job, options: Options) {
    this.#job = job;
    this.#options = options;
  }

  /** A store that is missing, forbidden, full or decayed only costs a compilation. */
  async fromStore(): Promise<Loaded | undefined> {
    const { sources, flags } = this.#job;
    if (this.#options.cache === false) return undefined;
    const model = sources.get(MODEL) as Source;
    const isLasting = /^(https?|file):/.test(model.address?.href ?? "");
    const name = isLasting ? model.address?.href.split("?")[0] : (await model.bytes()).length;
    let loading: Promise<Loaded> | undefined;
    try {
      const [store, slot] = await Promise.all([
        openStore(),
        digest(new TextEncoder().encode(JSON.stringify([name, flags]))),
      ]);
      this.#place = { store, slot };
      const stored = await store.read(slot, ENTRY);
      if (!stored) return undefined;
      const { build, tags, description, ports } = JSON.parse(await textOf(stored)) as Entry;
      if (build !== KILN_BUILD) return undefined;
      // It loads while the sources are checked.
      if (description) (loading = start(description, (file) => store.read(slot, file), this.#options)).catch(ignore);
      const given = tags.map(([path]) => sources.get(path) ?? this.#job.beside(path));
      const same = await Promise.all(tags.map(async ([, tag], k) => given[k]?.hasTag(tag)));
      if (same.every(Boolean)) return await (loading ?? this.#unranked(ports as Ports));
    } catch {
      this.#options.signal?.throwIfAborted();
    }
    loading?.then((outdated) => outdated.release()).catch(ignore);
    return undefined;
  }

  async fromCompiler(): Promise<Loaded> {
    importWorkers(this.#options).catch(ignore);
    const built = await build(this.#job, this.#options);
    if ("ports" in built) {
      await this.#keep({ ports: built.ports }, []).catch(ignore);
      return this.#unranked(built.ports);
    }
    const { description, files } = built;
    const model = await start(description, (name) => files[name], this.#options);
    // After the caller's first run, which this would only hold up.
    setTimeout(() => {
      const kept = [CODE, SHARED_CODE, WEIGHTS].map((name): Parameters<Store["write"]>[1][0] => [name, files[name]]);
      this.#keep({ description }, kept).catch(ignore);
    });
    return model;
  }

  async #keep(entry: Partial<Entry>, files: Parameters<Store["write"]>[1]): Promise<void> {
    if (!this.#place) return;
    const tags = await Promise.all([...this.#job.sources].map(async ([path, source]) => [path, await source.tag()]));
    const text = JSON.stringify({ ...entry, build: KILN_BUILD, tags });
    await this.#place.store.write(this.#place.slot, [...files, [ENTRY, new TextEncoder().encode(text)]]);
  }

  #unranked(ports: Ports): Loaded {
    // The signal was for the load, which is over.
    const options = { ...this.#options, signal: undefined, onProgress: undefined };
    return new UnrankedModel(ports, async (shapes) => {
      const variant = new Variant({ ...this.#job, flags: [...this.#job.flags, ...shapes] }, options);
      return (await variant.fromStore()) ?? variant.fromCompiler();
    });
  }
}

async function textOf(file: FileSource): Promise<string> {
  const reader = await openReader(file);
  const decoder = new TextDecoder();
  let text = "";
  for (let piece; (piece = (await reader.read()).value); ) text += decoder.decode(piece, { stream: true });
  await reader.cancel();
  return text;
}

/** `standIn` gives the model that the file stands for, if it is no ONNX file at all. */
export async function loadOnnx(
  model: Source,
  options: Options,
  standIn: () => Promise<Loaded | undefined>,
): Promise<Loaded> {
  const quiet = { ...options, onProgress: undefined };
  const sources: Sources = new Map([[MODEL, model]]);
  for (const file of options.externalData ?? []) {
    const { path, data } = typeof file === "string" ? { path: file, data: file } : file;
    sources.set(path.replace(/^\.\//, ""), new Source(data, quiet));
  }
  const beside = (path: string): Source | undefined => {
    if (!/^(https?|file):/.test(model.address?.href ?? "")) return undefined;
    const address = new URL(path.split("/").map(encodeURIComponent).join("/"), model.address);
    return address.href.startsWith(new URL(".", model.address).href) ? new Source(address, quiet) : undefined;
  };
  const form = !options.deterministic && hasRelaxedSimd() ? "relaxed" : "simd128";
  const flags = [...flagsOf(options.compile), `--wasm-variant=${form}`];
  const variant = new Variant({ sources, flags, beside }, options);
  const stored = await variant.fromStore();
  if (stored) return stored;
  // The compiler then loads while the rest of the model does.
  void model.start().then((first) => first === IR_VERSION_TAG && wakeCompiler(options), ignore);
  return (await standIn()) ?? variant.fromCompiler();
}
