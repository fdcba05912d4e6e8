import type { Heap } from "./heap.ts";

/** The buffers that a binding's state inputs share with their outputs, whatever the sizes. */
export class State {
  readonly #heap: Heap;
  readonly #buffers = new Map<number, { start: number; capacity: number }>();

  constructor(heap: Heap) {
    this.#heap = heap;
  }

  /** Keeps the contents; a new buffer is zeros. Doubling makes steady growth take linear time. */
  reserve(key: number, bytes: number): number {
    const heap = this.#heap;
    const old = this.#buffers.get(key);
    if (old && old.capacity >= bytes) return old.start;
    const capacity = Math.max(bytes, 2 * (old?.capacity ?? 0));
    const start = heap.allocate(capacity);
    heap.bytes(start, capacity).fill(0);
    if (old) {
      heap.bytes(start).set(heap.bytes(old.start, old.capacity));
      heap.free(old.start);
    }
    this.#buffers.set(key, { start, capacity });
    return start;
  }

  release(): void {
    for (const { start } of this.#buffers.values()) this.#heap.free(start);
  }
}
