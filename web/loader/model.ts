import type { Binding, Model, PortMetadata, RunOptions } from "./api.ts";
import type { Description, Port, Slot } from "./description.ts";
import type { Data, Flat } from "./elements.ts";
import type { Engine } from "./engine.ts";
import { fail, quote } from "./errors.ts";
import { Frame } from "./frame.ts";
import { assemble, flatten } from "./ports.ts";
import { checkNames, givenSizes, lookUp, sizesOfInputs } from "./sizes.ts";

export type Values = Record<string, unknown>;

function metadata({ name, kind, optional, slots }: Port): PortMetadata {
  const { type, shape } = slots.at(kind === "sequence" ? Number(optional) : -1) as Slot;
  const isTensor = kind === "tensor";
  return { name, isTensor, type, ...(isTensor && { shape: [...shape] }) };
}

/** Object.fromEntries keeps even "__proto__" an ordinary key. */
function byName<P extends Port>(ports: P[], valueOf: (port: P) => unknown): Values {
  return Object.fromEntries(ports.map((port) => [port.name, valueOf(port)]));
}

function onlySlot<S extends Slot>({ name, slots }: Port<S>): S {
  const [slot] = slots;
  if (!slot || slots.length > 1 || slot.type === "string") {
    fail("input", `bind needs tensors of numbers, and ${quote(name)} is not one; use run`);
  }
  return slot;
}

/** A tensor that follows its elements when the memory grows. */
function liveTensor(type: string, current: () => Flat): Flat {
  return {
    type,
    get data(): Data {
      return current().data;
    },
    get dims(): readonly number[] {
      return current().dims;
    },
  };
}

/** Runs on the calling thread, so overlapping calls take turns by themselves. */
export class LocalModel implements Model<Values, Values> {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly PortMetadata[];
  readonly outputMetadata: readonly PortMetadata[];
  readonly #description: Description;
  /** What holds the memory. Emptying them lets it go, whatever the caller keeps. */
  #engine: Engine | undefined;
  readonly #boundFrames = new Map<object, Frame>();

  constructor(engine: Engine) {
    const { inputs, outputs } = (this.#description = engine.description);
    this.#engine = engine;
    this.inputNames = inputs.map(({ name }) => name);
    this.outputNames = outputs.map(({ name }) => name);
    this.inputMetadata = inputs.map(metadata);
    this.outputMetadata = outputs.map(metadata);
  }

  get memoryBytes(): number {
    return this.#engine?.heap.view.byteLength ?? 0;
  }

  run(inputs: Values, options?: RunOptions): Promise<Values> {
    return new Promise((resolve) => {
      resolve(this.runSync(inputs, options));
    });
  }

  runSync(inputs?: Values | null, options?: RunOptions): Values {
    const engine = this.#liveEngine();
    const description = this.#description;
    const given = inputs ?? {};
    checkNames(given, this.inputNames, "input");
    const flat = description.inputs.map((port) =>
      flatten(port, lookUp(given, port.name)).map((tensor) => this.#outsideMemory(tensor)),
    );
    const frame = new Frame(engine, sizesOfInputs(description, flat));
    try {
      description.inputs.forEach(({ slots }, k) => {
        slots.forEach((slot, i) => {
          frame.write(slot, flat[k]?.[i]?.data);
        });
      });
      frame.run(options?.seed);
      return byName(description.outputs, (port) => {
        const tensors = port.slots.map((slot) => this.#outsideMemory(frame.output(slot)));
        return assemble(port, tensors);
      });
    } finally {
      frame.release();
    }
  }

  bind(sizes: object = {}): Binding<Values, Values> {
    const description = this.#description;
    const frames = this.#boundFrames;
    const frame = (): Frame => frames.get(binding) ?? fail("released", "the binding was released");
    const binding: Binding<Values, Values> = {
      inputs: byName(description.inputs, (port) => {
        const slot = onlySlot(port);
        return liveTensor(slot.type, () => frame().input(slot));
      }),
      outputs: byName(description.outputs, (port) => {
        const slot = onlySlot(port);
        return liveTensor(slot.type, () => frame().output(slot));
      }),
      run(options) {
        frame().run(options?.seed);
      },
      release() {
        frames.get(binding)?.release();
        frames.delete(binding);
      },
    };
    frames.set(binding, new Frame(this.#liveEngine(), givenSizes(description, sizes)));
    for (const port of description.inputs) frame().write(onlySlot(port));
    return binding;
  }

  release(): Promise<void> {
    this.#engine = undefined;
    this.#boundFrames.clear();
    return Promise.resolve();
  }

  #liveEngine(): Engine {
    return this.#engine ?? fail("released", "the model was released");
  }

  /** A view of the module's memory would die when that grows. */
  #outsideMemory(tensor: Flat): Flat {
    const { buffer } = tensor.data as Partial<ArrayBufferView>;
    if (buffer !== this.#engine?.heap.view.buffer) return tensor;
    return { ...tensor, data: tensor.data.slice() };
  }
}
