import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { isMainThread, Worker, workerData } from "node:worker_threads";

import { dismiss, Jobs, newBoard } from "./jobs.ts";

const COUNT = 1000;
const [SUCCEED, FAIL] = [0, 1];

/** `items` counts the visits to each, and then the helper's calls. */
const { board, items } = (workerData ?? {
  board: newBoard(),
  items: new Int32Array(new SharedArrayBuffer(4 * (COUNT + 1))),
}) as Record<"board" | "items", Int32Array>;

function task(context: number, begin: number, end: number, worker: number): void {
  if (worker) {
    Atomics.add(items, COUNT, 1);
    Atomics.notify(items, COUNT);
    if (context === FAIL) throw new Error("a trap");
  } else {
    assert.notEqual(Atomics.wait(items, COUNT, 0, 30_000), "timed-out", "no help came");
  }
  for (let i = begin; i < end; i++) Atomics.add(items, i, 1);
}

const jobs = new Jobs(board, { get: () => task } as unknown as WebAssembly.Table, 2);

if (isMainThread) {
  await test("a helper takes part, its failure is reported, and it leaves when told", async (t) => {
    const helper = new Worker(new URL(import.meta.url), { workerData: { board, items } });
    t.after(() => helper.terminate());
    await once(helper, "online");
    assert.throws(() => jobs.run(0, FAIL, COUNT, 0), /a thread failed/);
    for (let round = 0; round < 5; round++) {
      items.fill(0);
      jobs.run(0, SUCCEED, COUNT, 0);
      assert.deepEqual(new Set(items.subarray(0, COUNT)), new Set([1]));
    }
    dismiss(board);
    assert.deepEqual(await once(helper, "exit"), [0]);
  });
} else {
  jobs.help(1, new WebAssembly.Memory({ initial: 0 }));
}
