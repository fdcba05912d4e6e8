// What passes between a model in a worker and its stand-in. Requests are answered in order.

import type { KilnError, RunOptions } from "../loader/api.ts";
import type { Description, Settings } from "../loader/description.ts";
import type { Values } from "../loader/ports.ts";

export type Request =
  | { kind: "load"; description: Description; options: Settings; watchKernels: boolean }
  | { kind: "run"; inputs: Values; options: RunOptions }
  | { kind: "release" };

export type Reply =
  | { kind: "started" }
  | { kind: "done"; outputs: Values; memoryBytes: number; threads: number }
  | { kind: "failed"; code: KilnError["code"]; message: string }
  | { kind: "progress"; loaded: number; total: number }
  | { kind: "kernel"; site: number; start: number; end: number; operations: number; origin: number };

/** The buffers of all tensors, to be moved rather than copied. */
export function buffersOf(values: Values): ArrayBuffer[] {
  const tensors = Object.values(values).flat() as ({ data?: { buffer?: ArrayBuffer } } | null)[];
  return [...new Set(tensors.flatMap((tensor) => tensor?.data?.buffer ?? []))];
}
