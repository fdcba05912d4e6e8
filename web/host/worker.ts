// The worker that the compiler as WebAssembly starts, to run models. It waits on `answered`.

import { type MessagePort, workerData } from "node:worker_threads";

import { answer } from "./requests.ts";
import { MessageReader } from "./wire.ts";

const { port, answered } = workerData as { port: MessagePort; answered: Int32Array };

port.on("message", (request: Uint8Array) => {
  void answer(new MessageReader(Buffer.from(request))).then((reply) => {
    port.postMessage(reply.body());
    Atomics.store(answered, 0, 1);
    Atomics.notify(answered, 0);
  });
});
