import assert from "node:assert/strict";
import { test } from "node:test";

import { Heap } from "./heap.ts";

await test("blocks never overlap, and freeing them all leaves one gap", () => {
  const heap = new Heap(new WebAssembly.Memory({ initial: 1 }));
  const live = new Map<number, number>();
  let state = 1;
  const random = (limit: number): number => (state = (state * 48271) % 0x7fffffff) % limit;
  for (let step = 0; step < 3000; step++) {
    const victim = [...live.keys()][random(40)];
    if (victim) {
      heap.free(victim);
      live.delete(victim);
      continue;
    }
    const size = random(9000);
    const start = heap.allocate(size);
    assert.ok(start % 16 === 0 && start + size <= heap.view.byteLength);
    for (const [other, length] of live) assert.ok(start + size <= other || other + length <= start);
    live.set(start, size);
  }
  for (const start of live.keys()) heap.free(start);
  assert.equal(heap.allocate(heap.view.byteLength), 65536);
});

await test("running out of memory spoils nothing", () => {
  const heap = new Heap(new WebAssembly.Memory({ initial: 1, maximum: 2 }));
  assert.equal(heap.tryAllocate(65537), 0);
  assert.throws(() => heap.allocate(2 ** 40), { code: "memory" });
  assert.equal(heap.allocate(65536), 65536);
});
