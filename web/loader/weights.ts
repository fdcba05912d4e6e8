// Getting one weights file into the module's memory.

import { MAGIC_BYTES } from "./abi.ts";
import type { FileSource } from "./api.ts";
import { cacheEntry, store } from "./cache.ts";
import type { Description, Settings } from "./description.ts";
import { fail } from "./errors.ts";
import { ignore, isAddress, nameOf, rejectContents } from "./sources.ts";
import type { Receiver, Transfers } from "./transfers.ts";

export interface WeightsFile {
  source: FileSource;
  size: number;
  /** The places of its bytes, in order. They exist once the code has been compiled. */
  regions: Promise<Uint8Array[]>;
  isIntact(): Promise<boolean>;
  /** With the count of bytes that had not arrived before. */
  advance(bytes: number): void;
}

function checkHeader(name: string, received: Uint8Array, header: number[]): void {
  const wrong = header.findIndex((byte, i) => i < received.length && byte !== received[i]);
  if (wrong < 0) return;
  if (wrong < MAGIC_BYTES) rejectContents(name, received, "a weights file");
  fail("mismatch", `${name} is from another build of the model`);
}

function scatter(piece: Uint8Array, at: number, regions: Uint8Array[]): void {
  for (const region of regions) {
    const room = region.subarray(at);
    room.set(piece.subarray(0, room.length));
    piece = piece.subarray(room.length);
    at -= region.length - room.length;
  }
}

export async function readWeights(
  file: WeightsFile,
  description: Description,
  { cache, signal }: Settings,
  transfers: Transfers,
): Promise<void> {
  const { source, size } = file;
  const name = nameOf(source, "the weights file");
  let furthest = 0;
  const receiver: Receiver = {
    size,
    async take(piece, at) {
      const regions = await file.regions;
      const end = at + piece.length;
      scatter(piece, at, regions);
      checkHeader(name, regions[0].subarray(0, end), description.weightsHeader);
      if (end > size) fail("download", `${name} is longer than its ${size} bytes`);
      if (end <= furthest) return;
      file.advance(end - furthest);
      furthest = end;
    },
    check: async () => (await file.isIntact()) || fail("download", `${name} is damaged`),
  };

  // A cache that is missing, forbidden or full only costs a download.
  const entry =
    cache && isAddress(source) ? await cacheEntry(source, description, cache).catch(ignore) : undefined;
  const cached = await entry?.cache.match(entry.key).catch(ignore);
  if (cached) {
    try {
      return await transfers.read(cached, name, receiver);
    } catch {
      // The stored copy has decayed, unless the load has failed for another reason.
      signal?.throwIfAborted();
      await file.regions;
    }
  }
  await transfers.read(source, name, receiver);
  if (entry) await store(entry, await file.regions).catch(ignore);
}
