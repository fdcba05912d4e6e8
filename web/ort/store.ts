// Where sessions keep what they have compiled: in Cache Storage, or in Node in a folder.

import type { FileSource } from "../loader/api.ts";
import { type Bytes, fs } from "../loader/sources.ts";

/** A slot holds the files of one build of a model. The names of both are safe in a path. */
export interface Store {
  read(slot: string, name: string): Promise<FileSource | undefined>;
  /** Replaces the slot's files, in the order given. */
  write(slot: string, files: [name: string, bytes: Bytes][]): Promise<void>;
}

/** The slots that were written longest ago make room. */
const MOST_SLOTS = 32;
const CACHE = "kiln-compiled";

async function openCache(): Promise<Store> {
  const cache = await caches.open(CACHE);
  const keyOf = (slot: string, name: string): string => `${location.origin}/kiln/${slot}/${name}`;
  const slotOf = ({ url }: Request): string | undefined => url.split("/").at(-2);
  return {
    read: (slot, name) => cache.match(keyOf(slot, name)),
    // Two tabs take turns, so that a slot never mixes their builds.
    async write(slot, files) {
      await navigator.locks.request(CACHE, async () => {
        const keys = await cache.keys();
        const kept = [...new Set(keys.map(slotOf))].filter((other) => other !== slot).slice(1 - MOST_SLOTS);
        for (const key of keys) if (!kept.includes(slotOf(key))) await cache.delete(key);
        for (const [name, bytes] of files) await cache.put(keyOf(slot, name), new Response(bytes));
      });
    },
  };
}

function openFolder(disk: NonNullable<typeof fs>): Store {
  const join = (...parts: string[]): string => process.getBuiltinModule("path").join(...parts);
  const { KILN_CACHE_DIR, XDG_CACHE_HOME } = process.env;
  const caches = XDG_CACHE_HOME || join(process.getBuiltinModule("os").homedir(), ".cache");
  const root = join(KILN_CACHE_DIR || join(caches, "kiln"), "web");
  const remove = (name: string): Promise<void> => disk.rm(join(root, name), { recursive: true, force: true });
  return {
    async read(slot, name) {
      const path = join(root, slot, name);
      await disk.access(path);
      return path;
    },
    async write(slot, files) {
      await disk.mkdir(root, { recursive: true, mode: 0o700 });
      const staged = await disk.mkdtemp(join(root, `${slot}-`));
      try {
        for (const [name, bytes] of files) await disk.writeFile(join(staged, name), bytes);
        await remove(slot);
        await disk.rename(staged, join(root, slot));
      } finally {
        await disk.rm(staged, { recursive: true, force: true });
      }
      const names = (await disk.readdir(root)).filter((name) => /^[0-9a-f]{64}/.test(name));
      const ages = await Promise.all(
        names.map(async (name) => ({ name, time: (await disk.stat(join(root, name))).mtimeMs })),
      );
      for (const { name } of ages.sort((a, b) => b.time - a.time).slice(MOST_SLOTS)) await remove(name);
    },
  };
}

export async function openStore(): Promise<Store> {
  return fs ? openFolder(fs) : openCache();
}
