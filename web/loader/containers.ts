// Sequences and maps, to and from the two flat tensors that hold each.

import { checkTensor, kindOf, reject } from "./checks.ts";
import type { Port, Slot } from "./description.ts";
import {
  arrayOf,
  copyElements,
  type Data,
  type Element,
  elementCount,
  type Flat,
  zeros,
} from "./elements.ts";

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

export function flattenContainer(port: Port, value: unknown, what: string): Flat[] {
  const [first, second] = port.slots.slice(-2) as [Slot, Slot];
  if (port.kind === "map") return flattenMaps(first, second, [value], what);
  if (!Array.isArray(value)) reject(what, "must be an array");
  return (port.kind === "maps" ? flattenMaps : flattenSequence)(first, second, value, what);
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

export function assembleContainer(port: Port, tensors: Flat[]): unknown {
  const [first, second] = tensors.slice(-2) as [Flat, Flat];
  if (port.kind === "sequence") return splitSequence(port.slots.at(-2) as Slot, first.data, second);
  const keys = [...first.data];
  const mapAt = (row: number): Map<Element, Element | undefined> =>
    new Map(keys.map((key, k) => [key, second.data[row * keys.length + k]]));
  if (port.kind === "map") return mapAt(0);
  return Array.from({ length: second.dims[0] ?? 0 }, (_, row) => mapAt(row));
}
