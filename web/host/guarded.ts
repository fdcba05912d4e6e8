// WebAssembly has no guard pages, so these runs put canaries around every buffer instead.

import { existsSync, readFileSync } from "node:fs";

import type { Description } from "../loader/description.ts";
import { bytesOf, type Flat } from "../loader/elements.ts";
import { Engine } from "../loader/engine.ts";
import { Frame } from "../loader/frame.ts";
import { Heap } from "../loader/heap.ts";
import { flatten, type Values } from "../loader/ports.ts";
import { sizesOfInputs } from "../loader/sizes.ts";
import { hasRelaxedSimd } from "../loader/snippets.ts";

const CANARY_BYTES = 256;

/** Each word is a NaN that depends on its address, so copying one canary over another shows. */
function canaryAt(address: number): number {
  const word = 0x7ffc0000 | (Math.imul(address >>> 2, 0x9e3779b1) >>> 16);
  return (word >>> (8 * (address & 3))) & 0xff;
}

/** Blocks start as NaN, between canaries. */
class GuardedHeap extends Heap {
  readonly #lengths = new Map<number, number>();
  readonly #damage: string[] = [];

  override tryAllocate(bytes: number): number {
    const outer = super.tryAllocate(bytes + 2 * CANARY_BYTES);
    if (!outer) return 0;
    const start = outer + CANARY_BYTES;
    this.bytes(start, bytes).fill(0xff);
    for (let i = 0; i < CANARY_BYTES; i++) {
      for (const at of [outer + i, start + bytes + i]) this.view.setUint8(at, canaryAt(at));
    }
    this.#lengths.set(start, bytes);
    return start;
  }

  override free(start: number): void {
    const bytes = this.#lengths.get(start);
    if (bytes === undefined) return;
    this.#inspect(start, bytes);
    this.#lengths.delete(start);
    super.free(start - CANARY_BYTES);
  }

  /** Throws if any block's canaries have changed, freed ones included. */
  check(): void {
    for (const [start, bytes] of this.#lengths) this.#inspect(start, bytes);
    const [first] = this.#damage.splice(0);
    if (first) throw new Error(first);
  }

  #inspect(start: number, bytes: number): void {
    for (let i = 0; i < CANARY_BYTES; i++) {
      for (const at of [start + bytes + i, start - 1 - i]) {
        if (this.view.getUint8(at) === canaryAt(at)) continue;
        this.#damage.push(`the code wrote at offset ${at - start} of a buffer of ${bytes} bytes`);
        return;
      }
    }
  }
}

/** A second instance of the module whose files start with `stem`. */
export async function loadGuarded(stem: string, description: Description): Promise<GuardedRun> {
  const relaxed = `${stem}.relaxed.wasm`;
  const code = readFileSync(hasRelaxedSimd() && existsSync(relaxed) ? relaxed : `${stem}.wasm`);
  const module = await WebAssembly.compile(code);
  const engine = await Engine.create(description, module, undefined, GuardedHeap);
  const weights = readFileSync(`${stem}.weights.bin`);
  const heap = engine.heap as GuardedHeap;
  heap.bytes(engine.weights).set(weights);
  engine.init();

  return (values, seed) => {
    const given = description.inputs.map((port) => flatten(port, values[port.name]));
    const slots = description.inputs.flatMap((port) => port.slots);
    const frame = new Frame(engine, sizesOfInputs(description, given));
    const inputBytes = (): Buffer =>
      Buffer.concat(
        slots.flatMap((slot) => (slot.type === "string" ? [] : bytesOf(frame.input(slot).data))),
      );
    try {
      const tensors = given.flat();
      slots.forEach((slot, i) => {
        frame.write(slot, tensors[i]?.data);
      });
      const before = inputBytes();
      frame.run(seed);
      if (!before.equals(inputBytes())) throw new Error("the code wrote to an input");
      if (!weights.equals(heap.bytes(engine.weights, weights.length))) {
        throw new Error("the code wrote to the weights");
      }
      const outputs = description.outputs.flatMap((port) => port.slots.map((s) => frame.output(s)));
      return outputs.map((tensor) => ({ ...tensor, data: tensor.data.slice() }));
    } finally {
      frame.release();
      heap.check();
    }
  };
}

/** Gives the tensors of all outputs. */
export type GuardedRun = (inputs: Values, seed: bigint) => Flat[];
