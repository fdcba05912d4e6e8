import { fail } from "./errors.ts";

export const PAGE_BYTES = 65536;
const ALIGNMENT = 16;

/**
 * Hands out the memory past what the module starts with. It serves the loader's buffers and,
 * as the module's malloc and free, sizes that depend on data.
 */
export class Heap {
  readonly #memory: WebAssembly.Memory;
  /** Free ranges in order, never touching. The last has no end. */
  readonly #gaps: { start: number; end: number }[];
  readonly #sizes = new Map<number, number>();
  #view: DataView;

  constructor(memory: WebAssembly.Memory) {
    this.#memory = memory;
    this.#view = new DataView(memory.buffer);
    this.#gaps = [{ start: memory.buffer.byteLength, end: Infinity }];
  }

  /** All of the memory. It is good until the next allocation. */
  get view(): DataView {
    return this.#view;
  }

  bytes(start: number, length?: number): Uint8Array {
    return new Uint8Array(this.#view.buffer, start, length);
  }

  /** Gives 0 if there is no room. */
  tryAllocate(bytes: number): number {
    const size = Math.ceil((bytes || 1) / ALIGNMENT) * ALIGNMENT;
    const index = this.#gaps.findIndex((gap) => gap.end - gap.start >= size);
    const gap = this.#gaps[index];
    if (!gap) return 0;
    const { start } = gap;
    const lacking = start + size - this.#view.byteLength;
    if (lacking > 0) {
      try {
        this.#memory.grow(Math.ceil(lacking / PAGE_BYTES));
      } catch {
        return 0;
      }
      this.#view = new DataView(this.#memory.buffer);
    }
    gap.start += size;
    if (gap.start === gap.end) this.#gaps.splice(index, 1);
    this.#sizes.set(start, size);
    return start;
  }

  allocate(bytes: number): number {
    return this.tryAllocate(bytes) || fail("memory", `cannot allocate ${bytes} more bytes`);
  }

  free(start: number): void {
    const size = this.#sizes.get(start);
    if (!size) return;
    this.#sizes.delete(start);
    let end = start + size;
    let index = this.#gaps.findIndex((gap) => gap.start >= end);
    const before = this.#gaps[index - 1];
    const after = this.#gaps[index];
    let merged = 0;
    if (after?.start === end) {
      end = after.end;
      merged++;
    }
    if (before?.end === start) {
      start = before.start;
      index--;
      merged++;
    }
    this.#gaps.splice(index, merged, { start, end });
  }
}
