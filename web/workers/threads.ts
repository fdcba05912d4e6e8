// A model whose kernels are shared with helpers: instances of the same module over one memory.

import type { Description, Settings } from "../loader/description.ts";
import type { Engine } from "../loader/engine.ts";
import { fail } from "../loader/errors.ts";
import { PAGE_BYTES } from "../loader/heap.ts";
import { LocalModel } from "../loader/model.ts";
import { addToTable, I32, tableOf } from "../loader/snippets.ts";
import { startEngine } from "../loader/start.ts";
import { Transfers } from "../loader/transfers.ts";
import { type Child, spawn } from "./channel.ts";
import { dismiss, Jobs, newBoard } from "./jobs.ts";

const MAX_PAGES = 65536;
const POINTER_BYTES = 4;
const LARGEST_SIZE = 2 ** 32 - 1;

export interface HelpRequest {
  kind: "help";
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
  stackEnd: number;
  board: Int32Array;
  threads: number;
  worker: number;
}

interface Helper extends Child<HelpRequest, unknown> {
  /** Settles once the helper is at work, or cannot be. */
  settled: Promise<unknown>;
}

/** In a helper. */
export async function help(request: HelpRequest, onReady: () => void): Promise<void> {
  const { module, memory, stackEnd, board, threads, worker } = request;
  const refuse = (): never => fail("run", "a kernel cannot allocate");
  const env = { memory, malloc: refuse, free: refuse };
  const { exports } = await WebAssembly.instantiate(module, { env });
  (exports.__stack_pointer as WebAssembly.Global).value = stackEnd;
  onReady();
  new Jobs(board, tableOf({ exports }), threads).help(worker, memory);
}

/** Shared memory reserves its maximum, and phones may not have that much address space. */
function sharedMemory(bytes: number): WebAssembly.Memory {
  const initial = Math.ceil(bytes / PAGE_BYTES);
  for (let maximum = MAX_PAGES; ; maximum >>= 1) {
    try {
      return new WebAssembly.Memory({ initial, maximum, shared: true });
    } catch (error) {
      if (maximum < initial) fail("memory", "cannot reserve shared memory", error);
    }
  }
}

/** One that cannot start only costs time: the others take its items. */
function startHelper(board: Int32Array): Helper[] {
  let settle: (outcome: unknown) => void = () => undefined;
  const settled = new Promise((resolve) => (settle = resolve));
  try {
    const child = spawn<HelpRequest, unknown>(settle);
    child.listen(settle);
    const stop = (): Promise<unknown> => {
      dismiss(board);
      return child.stop();
    };
    return [{ ...child, stop, settled }];
  } catch {
    return [];
  }
}

const stopAll = (helpers: Helper[]): Promise<unknown> =>
  Promise.all(helpers.splice(0).map((helper) => helper.stop()));

function attach(
  engine: Engine,
  memory: WebAssembly.Memory,
  board: Int32Array,
  helpers: Helper[],
): void {
  const { heap, module, description } = engine;
  const { stackBytes, parallelForAt, threadsAt, seedAt } = description.layout;
  const threads = (engine.threads = engine.threadSlots = helpers.length + 1);
  const jobs = new Jobs(board, tableOf(engine), threads);
  const parallelFor = (_user: number, task: number, context: number, count: number): void => {
    jobs.run(task, context, count, heap.view.byteLength / PAGE_BYTES);
  };
  engine.setOption(parallelForAt, addToTable(tableOf(engine), [I32, I32, I32, I32], parallelFor));
  engine.setOption(threadsAt, threads);
  // This is workspace_size. Every frame's has room for all of the threads.
  engine.setOption(seedAt - POINTER_BYTES, LARGEST_SIZE);
  helpers.forEach((helper, k) => {
    const stackEnd = heap.allocate(stackBytes) + stackBytes;
    helper.send({ kind: "help", module, memory, stackEnd, board, threads, worker: k + 1 });
  });
}

/** Stops the helpers of a model that was dropped without a release. */
const dropped = new FinalizationRegistry((helpers: Helper[]) => void stopAll(helpers));

class ThreadedModel extends LocalModel {
  readonly #helpers: Helper[];

  constructor(engine: Engine, helpers: Helper[]) {
    super(engine);
    this.#helpers = helpers;
    dropped.register(engine, helpers);
  }

  override async release(): Promise<void> {
    await super.release();
    await stopAll(this.#helpers);
  }
}

export async function loadHere(description: Description, options: Settings): Promise<LocalModel> {
  if (options.threads === 1) return new LocalModel(await startEngine(description, options));
  const memory = sharedMemory(description.layout.staticBytes);
  const board = newBoard();
  // They start up while the files download.
  const helpers = Array.from({ length: options.threads - 1 }, () => startHelper(board)).flat();
  try {
    const engine = await startEngine(description, options, memory);
    // The caller's own `wasm` may not be one that is linked for threads.
    if (engine.exports.__stack_pointer) attach(engine, memory, board, helpers);
    else await stopAll(helpers);
    const outcomes = await Transfers.during(options, (transfers) =>
      Promise.all(helpers.map(({ settled }) => transfers.once(settled).catch((error: Error) => error))),
    );
    engine.threads -= outcomes.filter((outcome) => outcome instanceof Error).length;
    for (const helper of helpers) helper.setBusy(false);
    return new ThreadedModel(engine, helpers);
  } catch (error) {
    await stopAll(helpers);
    throw error;
  }
}
