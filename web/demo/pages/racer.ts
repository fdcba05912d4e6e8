// A worker that loads one model in one engine, from cold, and measures it.

import type * as OnnxRuntime from "onnxruntime-web";

import { answerRequests } from "./background.ts";
import {
  importAfresh,
  type Inputs,
  loaderAddress,
  loadFile,
  loadModel,
  type OnProgress,
  type Outputs,
  type Precision,
} from "./catalogue.ts";
import { type Entrant, INPUTS, onnxFile } from "./entrants.ts";
import { medianTime, ONNX_RUNTIME } from "./timing.ts";

export interface Entry {
  engine: "kiln" | "onnxruntime";
  model: Entrant;
  precision: Precision;
}

/** Sizes are in bytes as sent, or 0 if the browser does not say, and times in milliseconds. */
export interface Result {
  codeSize: number;
  modelSize: number;
  firstResult: number;
  latency: number;
  output: Float32Array;
}

type Run = () => Promise<Outputs>;

/** A download that was repeated would distort the times and sizes. */
const ONE_ATTEMPT = { retries: 0, stallTimeout: 15_000 };

// Otherwise the engine whose files happened to be in the browser's cache would win.
const fetchAsUsual = fetch;
globalThis.fetch = (resource, options) => fetchAsUsual(resource, { ...options, cache: "no-store" });

async function startKiln({ model: name, precision }: Entry, inputs: Inputs, onProgress: OnProgress): Promise<Run> {
  const model = await loadModel(name, { ...ONE_ATTEMPT, threads: 1, onProgress }, precision);
  return () => model.run(inputs);
}

async function startOnnxRuntime({ model, precision }: Entry, inputs: Inputs, onProgress: OnProgress): Promise<Run> {
  const ort = await importAfresh<typeof OnnxRuntime>(ONNX_RUNTIME);
  ort.env.wasm.numThreads = 1;
  const file = await loadFile(model, onnxFile(model, precision), { ...ONE_ATTEMPT, onProgress });
  const session = await ort.InferenceSession.create(file);
  const feeds: Record<string, OnnxRuntime.Tensor> = {};
  for (const [input, { type, data, dims }] of Object.entries(inputs)) {
    feeds[input] = new ort.Tensor(type as "float32", data as Float32Array, dims);
  }
  return () => session.run(feeds) as Promise<Outputs>;
}

/** What the browser says this worker downloaded. */
async function downloadSizes(script: string): Promise<Pick<Result, "codeSize" | "modelSize">> {
  const pause = (): Promise<void> => new Promise((resume) => setTimeout(resume, 50));
  const files = (): PerformanceResourceTiming[] =>
    performance.getEntriesByType("resource") as PerformanceResourceTiming[];
  await pause();
  // Not every browser lists a worker's imports.
  if (!files().some(({ name }) => name.startsWith(script))) {
    await (await fetch(script)).arrayBuffer();
    await pause();
  }
  const total = (ofModel: boolean): number => {
    const sizes = files()
      .filter(({ name }) => name !== import.meta.url && /\.(bin|onnx)$/.test(name) === ofModel)
      .map(({ encodedBodySize }) => encodedBodySize);
    return sizes.includes(0) ? 0 : sizes.reduce((sum, size) => sum + size, 0);
  };
  return { codeSize: total(false), modelSize: total(true) };
}

answerRequests<Entry, Result>(async (entry, onProgress) => {
  const { engine, model, precision } = entry;
  const inputs = INPUTS[model](0);
  const start = performance.now();
  const run = await (engine === "kiln" ? startKiln : startOnnxRuntime)(entry, inputs, onProgress);
  const [{ data: output }] = Object.values(await run());
  const firstResult = performance.now() - start;
  const latency = await medianTime(run);
  const script = engine === "kiln" ? loaderAddress(model, precision) : ONNX_RUNTIME;
  return { ...(await downloadSizes(script)), firstResult, latency, output };
});
