import type { LoadOptions } from "./api.ts";
import type { Description } from "./description.ts";
import { fail } from "./errors.ts";
import { fs } from "./sources.ts";

export function threadCount({ threads, wasm }: LoadOptions, description: Description): number {
  // WebKit on Linux isolates a page without giving it shared memory.
  const isolated = globalThis.crossOriginIsolated && globalThis.SharedArrayBuffer;
  threads ??= isolated && !wasm ? Math.min(description.threads, navigator.hardwareConcurrency) : 1;
  if (!Number.isInteger(threads) || threads < 1 || threads > 1024) {
    fail("input", `threads must be from 1 to 1024, but is ${threads}`);
  }
  return isolated || fs ? threads : 1;
}
