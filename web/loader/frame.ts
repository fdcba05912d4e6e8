import type { OutputSlot, Slot } from "./description.ts";
import { byteLength, bytesOf, type Data, elementCount, type Flat, normaliseBools } from "./elements.ts";
import { type Engine, writeStrings } from "./engine.ts";
import { fail } from "./errors.ts";
import type { Sizes } from "./sizes.ts";
import { reserveState, type State } from "./state.ts";

/** The structs, tensors and workspace of runs at one set of sizes, in the module's memory. */
export class Frame {
  readonly #engine: Engine;
  readonly #sizes: Sizes;
  #blocks: number[] = [];
  #inputs = 0;
  #outputs = 0;
  #workspace = 0;
  #holdsResults = false;

  /** A binding has `state`: outputs that may overwrite an input do so, and inputs start as zeros. */
  constructor(engine: Engine, sizes: Sizes, state?: State) {
    this.#engine = engine;
    this.#sizes = sizes;
    try {
      this.#layOut(state);
    } catch (error) {
      this.release();
      throw error;
    }
  }

  #layOut(state?: State): void {
    const engine = this.#engine;
    const { heap, description } = engine;
    const { inputsBytes, outputsBytes } = description.layout;
    const inputs = (this.#inputs = this.#allocate(inputsBytes + outputsBytes));
    const outputs = (this.#outputs = inputs + inputsBytes);
    heap.bytes(inputs, inputsBytes + outputsBytes).fill(0);
    description.symbols.forEach(({ name }, k) => {
      heap.view.setBigInt64(inputs + 8 * k, BigInt(this.#sizeOf(name)), true);
    });

    const workspaceBytes = engine.workspaceSize(inputs, engine.threadSlots) >>> 0;
    if (!workspaceBytes || engine.outputShapes(inputs, outputs)) {
      engine.run(inputs, outputs, 0); // throws the reason
      fail("run", "the sizes do not fit the model");
    }
    this.#workspace = this.#allocate(workspaceBytes);
    const shared = new Set<Slot>();
    for (const { slots } of description.outputs) {
      for (const slot of slots) {
        if (slot.allocatedByRun) continue;
        const bytes = byteLength(slot, elementCount(this.#outputDims(slot)));
        if (KILN_EXTRAS && state && slot.stateInput !== undefined) {
          const [input] = description.inputs[slot.stateInput].slots;
          const most = Math.max(bytes, this.#inputBytes(input));
          const block = reserveState(state, heap, input.pointerAt, most);
          this.#point(outputs, slot, block);
          this.#point(inputs, input, block);
          shared.add(input);
        } else {
          this.#point(outputs, slot, this.#allocate(bytes));
        }
      }
    }
    for (const { slots } of description.inputs) {
      for (const slot of slots) {
        if (KILN_EXTRAS && shared.has(slot)) continue;
        this.#point(inputs, slot, this.#allocate(this.#inputBytes(slot)));
        if (state) this.write(slot);
      }
    }
  }

  /** A view of an input's numbers. */
  input(slot: Slot): Flat {
    return this.#tensor(this.#inputs, slot, this.#inputDims(slot));
  }

  /** A view of an output's numbers, or a copy of its strings. */
  output(slot: OutputSlot): Flat {
    const exists = this.#holdsResults || !slot.allocatedByRun;
    return this.#tensor(this.#outputs, slot, exists ? this.#outputDims(slot) : [0]);
  }

  /** Without data, the input is zeros or empty strings. */
  write(slot: Slot, data?: Data): void {
    const { heap } = this.#engine;
    const start = this.#engine.pointer(this.#inputs + slot.pointerAt);
    const count = elementCount(this.#inputDims(slot));
    if (KILN_EXTRAS && slot.type === "string") {
      const strings = (data ?? Array(count).fill("")) as string[];
      writeStrings(this.#engine, start, strings, (bytes) => this.#allocate(bytes));
      return;
    }
    const target = heap.bytes(start, byteLength(slot, count));
    if (data) target.set(bytesOf(data));
    else target.fill(0);
    if (KILN_EXTRAS && slot.type === "bool") normaliseBools(target);
  }

  run(seed?: number | bigint): void {
    this.#dropResults();
    this.#engine.run(this.#inputs, this.#outputs, this.#workspace, seed);
    this.#holdsResults = true;
  }

  release(): void {
    this.#dropResults();
    for (const block of this.#blocks) this.#engine.heap.free(block);
    this.#blocks = [];
  }

  #dropResults(): void {
    if (this.#holdsResults) this.#engine.releaseOutputs(this.#outputs);
    this.#holdsResults = false;
  }

  #allocate(bytes: number): number {
    const block = this.#engine.heap.allocate(bytes);
    this.#blocks.push(block);
    return block;
  }

  #point(struct: number, slot: Slot, block: number): void {
    this.#engine.heap.view.setUint32(struct + slot.pointerAt, block, true);
  }

  #inputBytes(slot: Slot): number {
    return byteLength(slot, elementCount(this.#inputDims(slot)));
  }

  #sizeOf(dim: number | string): number {
    return typeof dim === "string" ? (this.#sizes.get(dim) ?? 0) : dim;
  }

  #inputDims(slot: Slot): number[] {
    return ((KILN_EXTRAS && slot.splitShape) || slot.shape).map((dim) => this.#sizeOf(dim));
  }

  #outputDims(slot: OutputSlot): number[] {
    const { view } = this.#engine.heap;
    const field = (k: number): number =>
      Number(view.getBigInt64(this.#outputs + slot.shapeAt + 8 * k, true));
    const dims = slot.shape.map((_, axis) => field(axis));
    if (!KILN_EXTRAS || !slot.rankVaries) return dims;
    const rank = field(dims.length);
    return rank < 0 ? dims : dims.slice(0, rank);
  }

  #tensor(struct: number, slot: Slot, dims: number[]): Flat {
    const engine = this.#engine;
    return engine.tensor(slot, engine.pointer(struct + slot.pointerAt), dims);
  }
}
