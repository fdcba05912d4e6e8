// The worker's end of `worker: true`.

import type { KilnError } from "../loader/api.ts";
import type { LocalModel } from "../loader/model.ts";
import type { Values } from "../loader/ports.ts";
import type { Channel } from "./channel.ts";
import { buffersOf, type Reply, type Request } from "./messages.ts";
import { loadHere } from "./threads.ts";

type Parent = Pick<Channel<Reply, Request>, "send">;

let model: LocalModel;

async function perform(parent: Parent, request: Request): Promise<Values> {
  if (request.kind === "run") return model.runSync(request.inputs, request.options);
  if (request.kind === "release") {
    await model.release();
    return {};
  }
  const { description, options, watchKernels } = request;
  parent.send({ kind: "started" });
  options.onProgress = (progress) => parent.send({ kind: "progress", ...progress });
  if (watchKernels) {
    options.onKernel = (site, start, end, operations) =>
      parent.send({ kind: "kernel", site, start, end, operations, origin: performance.timeOrigin });
  }
  model = await loadHere(description, options);
  return {};
}

let previous = Promise.resolve();

export function serve(parent: Parent, request: Request): void {
  previous = previous.then(async () => {
    try {
      const outputs = await perform(parent, request);
      const { memoryBytes, threads } = model;
      parent.send({ kind: "done", outputs, memoryBytes, threads }, buffersOf(outputs));
    } catch (error) {
      const { code = "run", message } = error as Partial<KilnError> & Error;
      parent.send({ kind: "failed", code, message });
    }
  });
}
