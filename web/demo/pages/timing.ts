// How the races time an engine.

import { median } from "./view.ts";

type Run = () => Promise<unknown>;

export const ONNX_RUNTIME = new URL("onnxruntime/ort.wasm.bundle.min.mjs", import.meta.url).href;

const WARM_UP_TIME = 1000;
const SAMPLE_TIME = 50;
const SAMPLES = 15;
/** A model whose run takes seconds gets fewer samples. */
const LONGEST_TIME = 10_000;

/** The mean of as many runs as fill `duration`, since one may be shorter than the clock's tick. */
async function meanTime(run: Run, duration: number): Promise<number> {
  const start = performance.now();
  for (let runs = 1; ; runs++) {
    await run();
    const elapsed = performance.now() - start;
    if (elapsed >= duration) return elapsed / runs;
  }
}

export async function medianTime(run: Run): Promise<number> {
  await meanTime(run, WARM_UP_TIME);
  const samples: number[] = [];
  const end = performance.now() + LONGEST_TIME;
  do samples.push(await meanTime(run, SAMPLE_TIME));
  while (samples.length < SAMPLES && performance.now() < end);
  return median(samples);
}
