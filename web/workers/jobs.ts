// How threads share the items of a parallel-for. The caller works too, and never waits for a
// helper that has not joined.

/** Odd while helpers may join a job. */
const EPOCH = 0;
const SLEEPERS = 1;
const TASK = 2;
const CONTEXT = 3;
const COUNT = 4;
const PAGES = 5;
const FAILED = 6;
const DISMISSED = 7;
// What changes during a job has cache lines of its own.
const JOINED = 32;
const NEXT = 64;
const WORDS = 96;

/** A millisecond or so: longer than the gaps between a run's kernels. */
const SPINS_BEFORE_SLEEP = 100_000;
const SMALLEST_PIECES_PER_THREAD = 16;

type Task = (context: number, begin: number, end: number, worker: number) => void;

export const newBoard = (): Int32Array => new Int32Array(new SharedArrayBuffer(4 * WORDS));

/** Browsers are slow to stop a worker that is still in a script, and it holds the memory. */
export function dismiss(board: Int32Array): void {
  Atomics.store(board, DISMISSED, 1);
  Atomics.add(board, EPOCH, 2);
  Atomics.notify(board, EPOCH);
}

/** One thread's end of the board. */
export class Jobs {
  readonly #board: Int32Array;
  readonly #table: WebAssembly.Table;
  readonly #threads: number;

  constructor(board: Int32Array, table: WebAssembly.Table, threads: number) {
    this.#board = board;
    this.#table = table;
    this.#threads = threads;
  }

  /** `pages` is the size of the memory. */
  run(task: number, context: number, count: number, pages: number): void {
    const board = this.#board;
    board[TASK] = task;
    board[CONTEXT] = context;
    board[COUNT] = count;
    board[PAGES] = pages;
    board[NEXT] = board[FAILED] = 0;
    Atomics.add(board, EPOCH, 1);
    if (Atomics.load(board, SLEEPERS)) Atomics.notify(board, EPOCH);
    try {
      this.#work(0);
    } finally {
      Atomics.add(board, EPOCH, 1);
      // A page's main thread may not sleep.
      while (Atomics.load(board, JOINED));
    }
    if (Atomics.load(board, FAILED)) throw new WebAssembly.RuntimeError("a thread failed");
  }

  /** Until `dismiss`. */
  help(worker: number, memory: WebAssembly.Memory): void {
    const board = this.#board;
    for (let epoch = 0, pages = 0; !Atomics.load(board, DISMISSED); ) {
      epoch = this.#nextEpoch(epoch);
      if (!(epoch & 1)) continue;
      Atomics.add(board, JOINED, 1);
      try {
        if (Atomics.load(board, EPOCH) !== epoch) continue;
        // An engine may be late in telling a thread that another has grown the memory.
        if (pages < board[PAGES]) pages = memory.grow(0);
        this.#work(worker);
      } catch {
        Atomics.store(board, FAILED, 1);
      } finally {
        Atomics.sub(board, JOINED, 1);
      }
    }
  }

  #nextEpoch(seen: number): number {
    const board = this.#board;
    for (let spins = 0; spins < SPINS_BEFORE_SLEEP; spins++) {
      const epoch = Atomics.load(board, EPOCH);
      if (epoch !== seen) return epoch;
    }
    Atomics.add(board, SLEEPERS, 1);
    Atomics.wait(board, EPOCH, seen);
    Atomics.sub(board, SLEEPERS, 1);
    return Atomics.load(board, EPOCH);
  }

  /** Pieces shrink towards the end, so that the threads finish together. */
  #work(worker: number): void {
    const board = this.#board;
    const task = this.#table.get(board[TASK]) as Task;
    const count = board[COUNT] >>> 0;
    const smallest = count / (SMALLEST_PIECES_PER_THREAD * this.#threads);
    for (let begin; (begin = Atomics.load(board, NEXT) >>> 0) < count; ) {
      const piece = Math.ceil(Math.max(smallest, (count - begin) / (2 * this.#threads)));
      const end = Math.min(count, begin + piece);
      if (Atomics.compareExchange(board, NEXT, begin, end) >>> 0 === begin) {
        task(board[CONTEXT], begin, end, worker);
      }
    }
  }
}
