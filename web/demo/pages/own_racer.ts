// A worker that runs a visitor's model in one engine, on made-up inputs.

import type * as OnnxRuntime from "onnxruntime-web";

import type { LoadOptions, Model, PortMetadata, Tensor } from "../../loader/api.ts";
import { hasRelaxedSimd } from "../../loader/snippets.ts";
import { answerRequests } from "./background.ts";
import { importAfresh, type Inputs } from "./catalogue.ts";
import type { Files, Upload } from "./own_compiler.ts";
import { medianTime, ONNX_RUNTIME } from "./timing.ts";

export type Port = Pick<PortMetadata, "name" | "type"> & { dims: number[] };
/** A bundle for Kiln, or the visitor's files for onnxruntime-web. */
export type Entry = { ports: Port[] } & ({ bundle: Files } | { upload: Upload });

export interface Result {
  latency: number;
  /** The numbers of all the outputs. */
  output: Float32Array;
  /** Of a bundle that is instrumented: the share of each operator, or group that runs as one. */
  profile: [operators: string, share: number][];
}

interface Loader {
  load(options: LoadOptions): Promise<Model<Inputs, Record<string, unknown>>>;
  sites?: { operator: string }[][];
}

type Run = () => Promise<Record<string, unknown>>;

const ARRAYS: Record<string, { from(values: never[]): unknown } | undefined> = {
  bool: Uint8Array,
  float16: (globalThis as { Float16Array?: Float32ArrayConstructor }).Float16Array,
  float32: Float32Array,
  float64: Float64Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  string: Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
};

/** Integers are 1, which is a valid token, mask and length. */
function madeUp({ name, type, dims }: Port): Tensor {
  const kind = ARRAYS[type];
  if (!kind) throw new Error(`this page cannot make up input "${name}", of type ${type}`);
  const element = (k: number): unknown => {
    if (type.startsWith("float")) return Math.sin(k) ** 2;
    if (type.endsWith("int8")) return k % 101;
    return type === "string" ? "kiln" : type.endsWith("64") ? 1n : 1;
  };
  const length = dims.reduce((count, size) => count * size, 1);
  return { type, dims, data: kind.from(Array.from({ length }, (_, k) => element(k)) as never[]) };
}

function numbersIn(outputs: Record<string, unknown>): Float32Array {
  const arrays = Object.keys(outputs)
    .sort()
    .map((name) => (Object(outputs[name]) as { data?: ArrayLike<number> }).data)
    .filter((data) => ArrayBuffer.isView(data));
  return Float32Array.from(arrays.flatMap((data) => Array.from(data as ArrayLike<number>, Number)));
}

async function startKiln(bundle: Files, inputs: Inputs, times: Map<string, number>): Promise<Run> {
  const stem = Object.keys(bundle).find((name) => name.endsWith(".d.ts"))?.slice(0, -".d.ts".length);
  const script = URL.createObjectURL(new Blob([bundle[`${stem}.mjs`]], { type: "text/javascript" }));
  const loader = (await import(script)) as Loader;
  const names = loader.sites?.map((nodes) => [...new Set(nodes.map(({ operator }) => operator))].join(" + ") || "Other");
  const weights = [bundle[`${stem}.weights.bin`]];
  for (let part; (part = bundle[`${stem}.weights.${weights.length + 1}.bin`]); ) weights.push(part);
  const model = await loader.load({
    wasm: (hasRelaxedSimd() && bundle[`${stem}.relaxed.wasm`]) || bundle[`${stem}.wasm`],
    weights,
    onKernel: names && ((site, start, end) => times.set(names[site], (times.get(names[site]) ?? 0) + end - start)),
  });
  return () => model.run(inputs);
}

async function startOnnxRuntime({ name, files }: Upload, inputs: Inputs): Promise<Run> {
  const ort = await importAfresh<typeof OnnxRuntime>(ONNX_RUNTIME);
  ort.env.wasm.numThreads = 1;
  const externalData = Object.entries(files).flatMap(([path, data]) => (path === name ? [] : { path, data }));
  const session = await ort.InferenceSession.create(files[name], { externalData });
  const feeds = Object.fromEntries(
    Object.entries(inputs).map(([input, { type, data, dims }]) => [
      input,
      new ort.Tensor(type as "float32", data as Float32Array, dims),
    ]),
  );
  return () => session.run(feeds);
}

answerRequests<Entry, Result>(async (entry) => {
  const inputs = Object.fromEntries(entry.ports.map((port) => [port.name, madeUp(port)]));
  const times = new Map<string, number>();
  const run = await ("bundle" in entry ? startKiln(entry.bundle, inputs, times) : startOnnxRuntime(entry.upload, inputs));
  const output = numbersIn(await run());
  times.clear(); // the engine had not optimised the code yet
  const latency = await medianTime(run);
  const total = [...times.values()].reduce((sum, time) => sum + time, 0);
  return { latency, output, profile: [...times].map(([name, time]) => [name, time / total || 0]) };
});
