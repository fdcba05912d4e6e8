// Runs one model in Kiln's WebAssembly module or in onnxruntime-web, for node_runner.py.
// Each line of stdin is a request in JSON, and gets one line of reply.

import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, join } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import type * as Ort from "onnxruntime-web";

const ARRAYS = {
  bool: Uint8Array,
  float32: Float32Array,
  int32: Int32Array,
  int64: BigInt64Array,
};

interface Described {
  type: keyof typeof ARRAYS;
  dims: number[];
}
type Stored = Described & { file: string };
type Tensor = Described & { data: Uint8Array | Float32Array | Int32Array | BigInt64Array };
type Tensors = Record<string, Tensor>;
type Run = () => Promise<Tensors>;

interface Setup {
  loader: string | null;
  peer: string;
  model: string;
  sideFiles: string[];
  symbols: Record<string, number>;
  inputs: Record<string, Stored>;
  threads: number;
  clock: "wall" | "cpu";
}

interface Loader {
  load: (options: { threads: number }) => Promise<{ run(inputs: Tensors): Promise<Tensors> }>;
}

function mapValues<T, U>(record: Record<string, T>, map: (value: T, index: number) => U) {
  return Object.fromEntries(Object.entries(record).map(([key, value], i) => [key, map(value, i)]));
}

function read({ type, dims, file }: Stored): Tensor {
  return { type, dims, data: new ARRAYS[type](new Uint8Array(readFileSync(file)).buffer) };
}

async function loadKiln(loader: string, threads: number, inputs: Tensors): Promise<Run> {
  const { load } = (await import(pathToFileURL(loader).href)) as Loader;
  const model = await load({ threads });
  return () => model.run(inputs);
}

async function loadPeer(setup: Setup, inputs: Tensors): Promise<Run> {
  const ort = createRequire(setup.peer)("onnxruntime-web") as typeof Ort;
  ort.env.wasm.numThreads = setup.threads;
  const session = await ort.InferenceSession.create(readFileSync(setup.model), {
    executionProviders: ["wasm"],
    externalData: setup.sideFiles.map((file) => ({ path: basename(file), data: readFileSync(file) })),
    freeDimensionOverrides: setup.symbols,
    graphOptimizationLevel: "all",
    logSeverityLevel: 3,
  });
  const feeds = mapValues(inputs, ({ type, data, dims }) => new ort.Tensor(type, data, dims));
  return () => session.run(feeds) as unknown as Promise<Tensors>;
}

function now(clock: Setup["clock"]): number {
  if (clock === "wall") return performance.now() / 1e3;
  // Makes Linux bring the thread's time up to date, which otherwise waits for a tick.
  process.cpuUsage();
  // Not the whole process, where V8 may still be optimising code in the background.
  const { user, system } = process.threadCpuUsage();
  return (user + system) / 1e6;
}

let clock: Setup["clock"];
let run: Run;
let outputs: Tensors;

type Request = { load: Setup } | { time: number } | { save: string };

async function answer(request: Request): Promise<unknown> {
  if ("load" in request) {
    const setup = request.load;
    const inputs = mapValues(setup.inputs, read);
    clock = setup.clock;
    const start = now("wall");
    run = await (setup.loader
      ? loadKiln(setup.loader, setup.threads, inputs)
      : loadPeer(setup, inputs));
    outputs = await run();
    return now("wall") - start;
  }
  if ("time" in request) {
    const start = now(clock);
    for (let i = 0; i < request.time; ++i) outputs = await run();
    return now(clock) - start;
  }
  return mapValues(outputs, ({ type, dims, data }, index): Stored => {
    const file = join(request.save, `output_${index}`);
    writeFileSync(file, data);
    return { type, dims, file };
  });
}

for await (const line of createInterface({ input: process.stdin })) {
  const reply = await answer(JSON.parse(line) as Request).then(
    (result) => ({ result }),
    (error: unknown) => ({ error: String(error) }),
  );
  console.log(JSON.stringify(reply));
}
