// Between the values that callers see and the flat tensors of a port's slots.

import type { Port, Slot } from "./description.ts";
import {
  arrayLength,
  arrayOf,
  copyElements,
  type Data,
  type Element,
  elementCount,
  type Flat,
  zeros,
} from "./elements.ts";
import { fail, quote } from "./errors.ts";

/** By the names of ports. */
export type Values = Record<string, unknown>;

/** Arrays that hold the same bytes as a type's own. */
const ALSO_ACCEPTED: Record<string, string | undefined> = {
  float16: "Float16Array",
  uint8: "Uint8ClampedArray",
  int4: "Int8Array",
  int2: "Int8Array",
};

function reject(what: string, problem: string): never {
  fail("input", `${what} ${problem}`);
}

/** By name, because arrays of another realm fail instanceof. */
function kindOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice(8, -1);
}

function checkTensor(slot: Slot, value: unknown, what: string): Flat {
  const { type, data, dims } = Object(value) as Partial<Flat>;
  if (!type || !data || !Array.isArray(dims)) reject(what, "must be a tensor: {type, data, dims}");
  const sizes = dims as number[];
  if (type !== slot.type) reject(what, `must have type ${slot.type}, but has ${type}`);
  const kind = kindOf(data);
  if (kind !== slot.array && kind !== ALSO_ACCEPTED[type]) {
    reject(what, `must have data of kind ${slot.array}, but has ${kind}`);
  }
  if (!sizes.every((size) => Number.isSafeInteger(size) && size >= 0)) {
    reject(what, `has dims [${sizes.join()}], which are not all sizes`);
  }
  const length = arrayLength(slot, elementCount(sizes));
  if (data.length !== length) {
    reject(what, `has data of length ${data.length}, but dims [${sizes.join()}] need ${length}`);
  }
  if (Array.isArray(data)) {
    for (const text of data) {
      if (typeof text !== "string" || text.includes("\0")) {
        reject(what, "must hold only strings, without NUL characters");
      }
    }
  }
  return { type, data, dims: sizes };
}

function fromElements(slot: Slot, elements: unknown[], dims: number[], what: string): Flat {
  const isBig = slot.array.startsWith("Big");
  for (const element of elements) {
    const fits = isBig
      ? typeof element === "bigint" || Number.isInteger(element)
      : typeof element === (slot.type === "string" ? "string" : "number");
    if (!fits) reject(what, `holds ${String(element)}, which is not of type ${slot.type}`);
  }
  const data = arrayOf(slot).from(isBig ? (elements as number[]).map(BigInt) : elements);
  return checkTensor(slot, { type: slot.type, data, dims }, what);
}

function flattenSequence(dataSlot: Slot, shapesSlot: Slot, list: unknown[], what: string): Flat[] {
  const tensors = Array.from(list, (item, i) => checkTensor(dataSlot, item, `${what}[${i}]`));
  const fixedWidth = shapesSlot.shape[1];
  const width =
    typeof fixedWidth === "number"
      ? fixedWidth
      : tensors.reduce((widest, { dims }) => Math.max(widest, dims.length + 1), 1);
  const total = tensors.reduce((sum, { dims }) => sum + elementCount(dims), 0);
  const joined = zeros(dataSlot, [total]);
  let offset = 0;
  const rows = tensors.flatMap(({ data, dims }, i) => {
    if (dims.length >= width) reject(`${what}[${i}]`, `must have at most ${width - 1} dims`);
    const count = elementCount(dims);
    copyElements(dataSlot, data, 0, joined.data, offset, count);
    offset += count;
    return Array.from({ length: width }, (_, k) => (k ? (dims[k - 1] ?? 1) : dims.length));
  });
  return [joined, fromElements(shapesSlot, rows, [tensors.length, width], what)];
}

function flattenMaps(keySlot: Slot, valueSlot: Slot, list: unknown[], what: string): Flat[] {
  if (!list.every((map) => kindOf(map) === "Map")) reject(what, "must be made of Map objects");
  const maps = list as Map<unknown, unknown>[];
  const keys = [...(maps[0]?.keys() ?? [])];
  const values = maps.flatMap((map) => {
    if (map.size !== keys.length || !keys.every((key) => map.has(key))) {
      reject(what, "must have the same keys in every map");
    }
    return keys.map((key) => map.get(key));
  });
  const dims = [maps.length, keys.length].slice(-valueSlot.shape.length);
  return [
    fromElements(keySlot, keys, [keys.length], what),
    fromElements(valueSlot, values, dims, what),
  ];
}

function flattenPresent(port: Port, value: unknown): Flat[] {
  const what = `input ${quote(port.name)}`;
  const [first, second] = port.slots.slice(Number(port.optional)) as [Slot, Slot];
  if (port.kind === "tensor") return [checkTensor(first, value, what)];
  if (port.kind === "map") return flattenMaps(first, second, [value], what);
  if (!Array.isArray(value)) reject(what, "must be an array");
  return (port.kind === "maps" ? flattenMaps : flattenSequence)(first, second, value, what);
}

/** Checks all but the shapes. An absent optional has no tensors. */
export function flatten(port: Port, value: unknown): Flat[] {
  if (value === undefined || value === null) {
    return port.optional ? [] : fail("input", `input ${quote(port.name)} is missing`);
  }
  const tensors = flattenPresent(port, value);
  return port.optional ? [{ type: "bool", data: Uint8Array.of(1), dims: [] }, ...tensors] : tensors;
}

function splitSequence(slot: Slot, joined: Data, shapes: Flat): Flat[] {
  const [length = 0, width = 0] = shapes.dims;
  let offset = 0;
  return Array.from({ length }, (_, i) => {
    const [rank, ...sizes] = Array.from(shapes.data.slice(i * width, (i + 1) * width), Number);
    const tensor = zeros(slot, sizes.slice(0, rank));
    const count = elementCount(tensor.dims);
    copyElements(slot, joined, offset, tensor.data, 0, count);
    offset += count;
    return tensor;
  });
}

/** The inverse of `flatten`. */
export function assemble(port: Port, tensors: Flat[]): unknown {
  const start = Number(port.optional);
  if (start && !tensors[0]?.data[0]) return null;
  const [first, second] = tensors.slice(start) as [Flat, Flat];
  if (port.kind === "tensor") return first;
  if (port.kind === "sequence") return splitSequence(port.slots[start], first.data, second);
  const keys = [...first.data];
  const mapAt = (row: number): Map<Element, Element | undefined> =>
    new Map(keys.map((key, k) => [key, second.data[row * keys.length + k]]));
  if (port.kind === "map") return mapAt(0);
  return Array.from({ length: second.dims[0] ?? 0 }, (_, row) => mapAt(row));
}

/** Object.fromEntries keeps even "__proto__" an ordinary key. */
export function byName<P extends Port>(ports: P[], valueOf: (port: P) => unknown): Values {
  return Object.fromEntries(ports.map((port) => [port.name, valueOf(port)]));
}
