// Serves `kiln run`, `test` and `bench`: compiler/runner/wasm_executor.cc sends the requests.
// Results and times come only from the public API of a model's own loader.

import { pathToFileURL } from "node:url";

import { hostPath } from "../compiler/paths.ts";
import type { Model } from "../loader/api.ts";
import type { Description, Port } from "../loader/description.ts";
import { type Flat, zeros } from "../loader/elements.ts";
import type { load as loadModel } from "../loader/main.ts";
import { assemble, byName, flatten, type Values } from "../loader/ports.ts";
import { hasRelaxedSimd } from "../loader/snippets.ts";
import { type GuardedRun, loadGuarded } from "./guarded.ts";
import { type MessageReader, MessageWriter } from "./wire.ts";

interface Loaded {
  model: Model<Values, Values>;
  description: Description;
  seed: bigint;
  guarded: GuardedRun | undefined;
}

type Handler = (request: MessageReader, reply: MessageWriter) => Promise<void> | void;

const EVENT_FIELDS = 4;

const models: (Loaded | undefined)[] = [];
let runStart = 0;
let events: number[] = [];

function onKernel(site: number, start: number, end: number, operations: number): void {
  events.push(site, (start - runStart) / 1000, (end - start) / 1000, operations);
}

function modelAt(handle: number): Loaded {
  const loaded = models[handle];
  if (!loaded) throw new Error(`no model ${handle} is loaded`);
  return loaded;
}

function readInputs(request: MessageReader, { inputs }: Description): Values {
  return byName(inputs, (port) => {
    const tensors = port.slots.map((slot) => request.tensor(slot));
    return assemble(port, tensors);
  });
}

function tensorsOf(port: Port, value: unknown): Flat[] {
  if (value !== null) return flatten(port, value);
  return port.slots.map((slot) => zeros(slot, Array<number>(slot.shape.length).fill(0)));
}

const handlers: Record<string, Handler> = {
  hasRelaxedSimd(_request, reply) {
    reply.numbers([Number(hasRelaxedSimd())]);
  },

  async fastestCall(request, reply) {
    const { instance } = await WebAssembly.instantiate(new Uint8Array(request.bytes()));
    const call = instance.exports[request.text()] as (argument: number) => number;
    const argument = request.number();
    let fastest = Infinity;
    for (let calls = request.number(); calls > 0; --calls) {
      const start = performance.now();
      call(argument);
      fastest = Math.min(fastest, performance.now() - start);
    }
    reply.numbers([fastest / 1000]);
  },

  async load(request, reply) {
    const stem = hostPath(request.text());
    const { load } = (await import(pathToFileURL(`${stem}.mjs`).href)) as {
      load: typeof loadModel;
    };
    const description = JSON.parse(request.text()) as Description;
    const seed = BigInt(request.text());
    const model = await load({ onKernel, threads: request.number() });
    const guarded = request.number() ? await loadGuarded(stem, description) : undefined;
    reply.numbers([models.push({ model, description, seed, guarded }) - 1]);
  },

  async run(request, reply) {
    const { model, description, seed } = modelAt(request.number());
    const outputs = await model.run(readInputs(request, description), { seed });
    for (const port of description.outputs) {
      for (const tensor of tensorsOf(port, outputs[port.name])) reply.tensor(tensor);
    }
  },

  runGuarded(request, reply) {
    const { guarded, description, seed } = modelAt(request.number());
    if (!guarded) throw new Error("the model was loaded without guards");
    for (const tensor of guarded(readInputs(request, description), seed)) reply.tensor(tensor);
  },

  async time(request, reply) {
    const { model, description, seed } = modelAt(request.number());
    const inputs = readInputs(request, description);
    const [minRuns, maxRuns] = [request.number(), request.number()];
    const deadline = performance.now() + 1000 * request.number();
    const runs: number[][] = [];
    while (runs.length < maxRuns && (runs.length < minRuns || performance.now() < deadline)) {
      events = [];
      runStart = performance.now();
      await model.run(inputs, { seed });
      runs.push([(performance.now() - runStart) / 1000, events.length / EVENT_FIELDS, ...events]);
    }
    reply.numbers([runs.length]).numbers(runs.flat());
  },

  async release(request) {
    const handle = request.number();
    await modelAt(handle).model.release();
    models[handle] = undefined;
  },
};

export async function answer(request: MessageReader): Promise<MessageWriter> {
  try {
    const command = request.text();
    const handler = handlers[command];
    if (!handler) throw new Error(`unknown request ${command}`);
    const reply = new MessageWriter().text("ok");
    await handler(request, reply);
    return reply;
  } catch (thrown) {
    const { code, message } = thrown as Error & { code?: string };
    const modelIsAtFault = code === "run" || code === "memory";
    return new MessageWriter().text(modelIsAtFault ? "refused" : "bug").text(message);
  }
}
