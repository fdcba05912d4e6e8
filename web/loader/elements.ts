// The arrays that hold a slot's elements.

import type { Tensor } from "./api.ts";
import type { Elements, Slot } from "./description.ts";

export type Element = number | bigint | string;

/** A typed array of any kind, or an array of strings. */
export interface Data extends ArrayLike<Element>, Iterable<Element> {
  slice(start?: number, end?: number): Data;
}

export type Flat = Tensor<string, Data>;

interface DataConstructor {
  new (buffer: ArrayBufferLike, offset: number, length: number): Data;
  new (length: number): Data;
  from(elements: Iterable<unknown>): Data;
}

const constructors = globalThis as unknown as Record<string, DataConstructor | undefined>;

/** As in onnxruntime-web, float16 is Float16Array where there is one, and otherwise bits. */
export function arrayOf(slot: Elements): DataConstructor {
  const native = KILN_EXTRAS && slot.type === "float16" ? constructors.Float16Array : undefined;
  return native ?? (constructors[slot.array] as DataConstructor);
}

export function elementCount(dims: readonly number[]): number {
  return dims.reduce((count, size) => count * size, 1);
}

export function byteLength(slot: Elements, count: number): number {
  return Math.ceil((count * slot.bits) / 8);
}

/** The length of the array that holds `count` elements: narrow ones share bytes. */
export function arrayLength(slot: Elements, count: number): number {
  return KILN_EXTRAS && slot.bits < 8 ? byteLength(slot, count) : count;
}

export function bytesOf(data: Data): Uint8Array {
  const view = data as unknown as ArrayBufferView;
  return new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
}

export function zeros(slot: Elements, dims: readonly number[]): Flat {
  const data = new (arrayOf(slot))(arrayLength(slot, elementCount(dims)));
  if (Array.isArray(data)) data.fill("");
  return { type: slot.type, data, dims };
}

/** Copies `count` elements into an array of zeros. */
export function copyElements(
  slot: Slot,
  source: Data,
  from: number,
  target: Data,
  to: number,
  count: number,
): void {
  if (Array.isArray(target)) {
    for (let i = 0; i < count; i++) target[to + i] = source[from + i];
    return;
  }
  const input = bytesOf(source);
  const output = bytesOf(target);
  const { bits } = slot;
  if (bits >= 8) {
    output.set(input.subarray((from * bits) / 8, ((from + count) * bits) / 8), (to * bits) / 8);
    return;
  }
  for (let i = 0; i < count; i++) {
    const read = (from + i) * bits;
    const write = (to + i) * bits;
    // A 6-bit element may lie across two bytes.
    const pair = (input[read >>> 3] ?? 0) | ((input[(read >>> 3) + 1] ?? 0) << 8);
    let rest = ((pair >> (read & 7)) & ((1 << bits) - 1)) << (write & 7);
    for (let at = write >>> 3; rest; at++, rest >>= 8) output[at] = (output[at] ?? 0) | rest;
  }
}

/** Makes any byte but 0 a 1. It takes four at once, or it would outlast most runs. */
export function normaliseBools(aligned: Uint8Array): void {
  const words = new Int32Array(aligned.buffer, aligned.byteOffset, aligned.length >>> 2);
  for (let i = 0; i < words.length; i++) {
    words[i] = ((((words[i] & 0x7f7f7f7f) + 0x7f7f7f7f) | words[i]) >> 7) & 0x01010101;
  }
  for (let i = 4 * words.length; i < aligned.length; i++) aligned[i] &&= 1;
}
