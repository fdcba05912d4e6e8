import type { Slot } from "./description.ts";
import { arrayLength, elementCount, type Flat } from "./elements.ts";
import { fail } from "./errors.ts";

/** Arrays that hold the same bytes as a type's own. */
const ALSO_ACCEPTED: Record<string, string | undefined> = {
  float16: "Float16Array",
  uint8: "Uint8ClampedArray",
  int4: "Int8Array",
  int2: "Int8Array",
};

export function reject(what: string, problem: string): never {
  fail("input", `${what} ${problem}`);
}

/** By name, because arrays of another realm fail instanceof. */
export function kindOf(value: unknown): string {
  return Object.prototype.toString.call(value).slice(8, -1);
}

export function checkTensor(slot: Slot, value: unknown, what: string): Flat {
  const { type, data, dims } = Object(value) as Partial<Flat>;
  if (!type || !data || !Array.isArray(dims)) reject(what, "must be a tensor: {type, data, dims}");
  const sizes = dims as number[];
  if (type !== slot.type) reject(what, `must have type ${slot.type}, but has ${type}`);
  const kind = kindOf(data);
  if (kind !== slot.array && !(KILN_EXTRAS && kind === ALSO_ACCEPTED[type])) {
    reject(what, `must have data of kind ${slot.array}, but has ${kind}`);
  }
  if (!sizes.every((size) => Number.isSafeInteger(size) && size >= 0)) {
    reject(what, `has dims [${sizes.join()}], which are not all sizes`);
  }
  const length = arrayLength(slot, elementCount(sizes));
  if (data.length !== length) {
    reject(what, `has data of length ${data.length}, but dims [${sizes.join()}] need ${length}`);
  }
  if (KILN_EXTRAS && Array.isArray(data)) {
    for (const text of data) {
      if (typeof text !== "string" || text.includes("\0")) {
        reject(what, "must hold only strings, without NUL characters");
      }
    }
  }
  return { type, data, dims: sizes };
}
