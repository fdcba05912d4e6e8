// A worker that loads one model in one engine, from cold, and measures it.

import type * as OnnxRuntime from "onnxruntime-web";

import {
  addressOf,
  type Inputs,
  loadModel,
  type ModelName,
  type Outputs,
  tokenInputs,
} from "./catalogue.ts";
import { describe } from "./describe.ts";

export interface Entry {
  engine: "kiln" | "onnxruntime";
  model: ModelName;
}

/** Sizes are in bytes as sent, and times in milliseconds. */
export interface Result {
  codeSize: number;
  modelSize: number;
  firstResult: number;
  latency: number;
  output: Float32Array;
}

type Run = () => Promise<Outputs>;

const WARM_UP_TIME = 1000;
const SAMPLE_TIME = 50;
const SAMPLES = 15;
const ONNX_RUNTIME = new URL("onnxruntime/ort.wasm.bundle.min.mjs", import.meta.url).href;

function imageInputs(channels: number, side: number): Inputs {
  const data = Float32Array.from({ length: channels * side * side }, (_, i) => Math.sin(i) ** 2);
  return { image: { type: "float32", data, dims: [1, channels, side, side] } };
}

const INPUTS: Record<ModelName, () => Inputs> = {
  digits: () => imageInputs(1, 28),
  resnet18: () => imageInputs(3, 224),
  minilm: () => tokenInputs(Array.from({ length: 32 }, (_, i) => 2000 + 97 * i)),
};

async function startKiln(name: ModelName, inputs: Inputs): Promise<Run> {
  const model = await loadModel(name, { threads: 1 });
  return () => model.run(inputs);
}

async function startOnnxRuntime(name: ModelName, inputs: Inputs): Promise<Run> {
  const ort = (await import(ONNX_RUNTIME)) as typeof OnnxRuntime;
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(addressOf(name, "model.onnx"));
  const feeds: Record<string, OnnxRuntime.Tensor> = {};
  for (const [input, { type, data, dims }] of Object.entries(inputs)) {
    feeds[input] = new ort.Tensor(type as "float32", data as Float32Array, dims);
  }
  return () => session.run(feeds) as Promise<Outputs>;
}

/** The mean of as many runs as fill `duration`, since one may be shorter than the clock's tick. */
async function meanTime(run: Run, duration: number): Promise<number> {
  const start = performance.now();
  for (let runs = 1; ; runs++) {
    await run();
    const elapsed = performance.now() - start;
    if (elapsed >= duration) return elapsed / runs;
  }
}

async function medianTime(run: Run): Promise<number> {
  await meanTime(run, WARM_UP_TIME);
  const samples: number[] = [];
  while (samples.length < SAMPLES) samples.push(await meanTime(run, SAMPLE_TIME));
  return samples.sort((a, b) => a - b)[SAMPLES >> 1];
}

/** What the browser says this worker downloaded. */
async function downloadSizes(script: string): Promise<Pick<Result, "codeSize" | "modelSize">> {
  const pause = (): Promise<void> => new Promise((resume) => setTimeout(resume, 50));
  await pause();
  // Not every browser lists a worker's imports.
  if (performance.getEntriesByName(script).length === 0) {
    await (await fetch(script)).arrayBuffer();
    await pause();
  }
  const sizes = { codeSize: 0, modelSize: 0 };
  for (const file of performance.getEntriesByType("resource") as PerformanceResourceTiming[]) {
    if (file.name === import.meta.url) continue;
    sizes[/\.(bin|onnx)$/.test(file.name) ? "modelSize" : "codeSize"] += file.encodedBodySize;
  }
  return sizes;
}

async function measure({ engine, model }: Entry): Promise<Result> {
  const inputs = INPUTS[model]();
  const start = performance.now();
  const run = await (engine === "kiln" ? startKiln : startOnnxRuntime)(model, inputs);
  const [{ data: output }] = Object.values(await run());
  const firstResult = performance.now() - start;
  const latency = await medianTime(run);
  const script = engine === "kiln" ? addressOf(model, "kiln/model.mjs") : ONNX_RUNTIME;
  return { ...(await downloadSizes(script)), firstResult, latency, output };
}

onmessage = async ({ data }: MessageEvent<Entry>) => {
  postMessage(await measure(data).catch(describe));
};
