// Weights that --max-file-size has split. compiler/bundle/weights_parts.cc writes them.

import type { FileSource } from "./api.ts";
import type { Part } from "./description.ts";
import { fail } from "./errors.ts";
import { ignore, isAddress } from "./sources.ts";
import type { WeightsFile } from "./weights.ts";

/** Every part starts with the weights' header. */
const HEADER_BYTES = 64;
/** Two models at once then stay within HTTP/1.1's six connections, and no request seems stalled. */
const AT_ONCE = 3;
const FIRST_ENDING = /\.weights\.bin(?=$|[?#])/;

/** The parts that are not given lie beside a first that has moved and kept its name, or else where the loader says. */
export function locateParts(given: FileSource[], others: (() => URL)[], hasMoved: boolean): FileSource[] {
  const first = hasMoved && isAddress(given[0]) ? String(given[0]) : "";
  const locate = (beside: () => URL, k: number): FileSource =>
    FIRST_ENDING.test(first) ? first.replace(FIRST_ENDING, `.weights.${k + 2}.bin`) : beside();
  return given.length === 1 ? [...given, ...others.map(locate)] : given;
}

/** It only has to tell which part is damaged: the module checks the whole with a stronger sum. */
function checksum(regions: Uint8Array[]): number {
  let sum = 0;
  for (const { buffer, byteOffset, length } of regions) {
    const words = new Int32Array(buffer, byteOffset, length / 4);
    for (let i = 0; i < words.length; i++) sum = (((sum << 5) | (sum >>> 27)) + words[i]) | 0;
  }
  return sum >>> 0;
}

/** Gives `read` each part of `whole`, several at a time. */
export async function readParts(
  whole: WeightsFile,
  sources: FileSource[],
  parts: Part[],
  read: (file: WeightsFile) => Promise<void>,
): Promise<void> {
  let offset = HEADER_BYTES;
  const queue = parts.map(({ bytes, sum }, k): WeightsFile => {
    const [start, end] = [offset, (offset += bytes - HEADER_BYTES)];
    const regions = whole.regions.then(([weights]) => [
      k ? new Uint8Array(HEADER_BYTES) : weights.subarray(0, HEADER_BYTES),
      weights.subarray(start, end),
    ]);
    regions.catch(ignore);
    const isIntact = async (): Promise<boolean> => checksum(await regions) === sum;
    return { ...whole, source: sources[k], size: bytes, regions, isIntact };
  });
  const work = async (): Promise<void> => {
    for (let file; (file = queue.shift()); ) await read(file);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  if (!(await whole.isIntact())) fail("download", "the weights are damaged");
}
