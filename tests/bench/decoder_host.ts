// Hosts a decoder's binding for decoder_runners.py. Usage: decoder_host.ts LOADER LARGEST_SIZES
// Each line of stdin is a request in JSON, and gets one line of reply.

import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

type Sizes = Record<string, number>;

interface Step {
  inputs: Record<string, { data: BigInt64Array }>;
  outputs: { logits: { data: Float32Array } };
  resize(sizes: Sizes): void;
  run(): void;
}

interface Loader {
  load: () => Promise<{ bind(sizes: Sizes): Step }>;
}

interface Request {
  sizes: Sizes;
  tokens: number[];
  count: number;
}

const [loader, largest] = process.argv.slice(2);
const { load } = (await import(pathToFileURL(loader).href)) as Loader;
const step = (await load()).bind(JSON.parse(largest) as Sizes);

for await (const line of createInterface({ input: process.stdin })) {
  const { sizes, tokens, count } = JSON.parse(line) as Request;
  const start = performance.now();
  for (let i = 0; i < count; ++i) {
    step.resize(sizes);
    step.inputs.input_ids.data.set(tokens.map(BigInt));
    step.inputs.attention_mask.data.fill(1n);
    step.run();
  }
  const seconds = (performance.now() - start) / 1e3;
  console.log(JSON.stringify({ result: { seconds, scores: [...step.outputs.logits.data] } }));
}
