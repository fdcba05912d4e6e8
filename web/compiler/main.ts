// compiler.js, in the npm package. It runs the compiler in a worker, whose script is this same one.

import { compile } from "../loader/code.ts";
import { cannotRead, fs, ignore } from "../loader/sources.ts";
import { Transfers } from "../loader/transfers.ts";
import { type Child, parentChannel, spawn } from "../workers/channel.ts";
import { type Files, prepareInMemory } from "./in_memory.ts";
import { type DiskJob, type DiskOutcome, runOnDisk } from "./on_disk.ts";
import type { Outcome } from "./program.ts";

export type { Files };
export type MemoryOutcome = Outcome & { files: Files };

type Job = { args: string[]; inputs: Files } | DiskJob;
/** The address of the compiler's code comes first, so that it loads while a model does. */
type Request = { code: string } | Job;
type Reply = { outcome: MemoryOutcome | DiskOutcome } | { failure: string };
type Worker = Child<Request, Reply | "ready">;

/** As much as lets the compiler reach its own limits on nesting. */
const STACK = { stackSizeMb: 256 };
/** Models often come in groups, and the engine has optimised the compiler by the second. */
const IDLE_MILLISECONDS = 10_000;

function buffersOf(files: Files): ArrayBuffer[] {
  return [...new Set(Object.values(files).map(({ buffer }) => buffer))];
}

/** Does jobs on the thread that calls it. */
function newServer(address: string): (job: Job) => Promise<Reply> {
  const code = Transfers.during({}, (transfers) => compile(address, transfers));
  let ready: ReturnType<typeof prepareInMemory> | undefined = fs ? undefined : code.then(prepareInMemory);
  (ready ?? code).catch(ignore);
  return async (job) => {
    try {
      if (!("inputs" in job)) return { outcome: await runOnDisk(await code, job) };
      const run = await (ready ?? code.then(prepareInMemory));
      ready = undefined;
      return { outcome: run(job.args, job.inputs) };
    } catch (error) {
      return { failure: (error as Error).message };
    }
  };
}

/** Jobs take turns. */
export class Compiler {
  readonly #address: string;
  #worker: Promise<Worker | undefined> | undefined;
  #receive: (reply: Reply) => void = ignore;
  #last: Promise<unknown> = Promise.resolve();
  #idle: ReturnType<typeof setTimeout> | undefined;

  /** Takes the address of kiln.wasm. */
  constructor(address: URL) {
    this.#address = address.href;
  }

  /** Starts to load the compiler. Gives nothing where there can be no worker. */
  wake(): Promise<Worker | undefined> {
    return (this.#worker ??= this.#start());
  }

  /** The inputs' paths are relative to where the command runs. What it writes in /out comes back. */
  runInMemory(args: string[], inputs: Files, signal?: AbortSignal): Promise<MemoryOutcome> {
    return this.#enqueue({ args, inputs }, signal) as Promise<MemoryOutcome>;
  }

  runOnDisk(job: DiskJob): Promise<DiskOutcome> {
    return this.#enqueue(job) as Promise<DiskOutcome>;
  }

  async #start(): Promise<Worker | undefined> {
    let child: Worker | undefined;
    const ready = new Promise((resolve, reject) => {
      child = spawn((error) => {
        reject(error);
        this.#receive({ failure: error.message });
      }, STACK);
      child.listen((reply) => (reply === "ready" ? resolve(reply) : this.#receive(reply)));
      child.send({ code: this.#address });
    });
    try {
      await Transfers.during({}, (transfers) => transfers.once(ready));
      child?.setBusy(false);
      return child;
    } catch {
      void child?.stop();
      return undefined;
    }
  }

  #enqueue(job: Job, signal?: AbortSignal): Promise<Outcome> {
    const outcome = this.#last.then(() => this.#run(job, signal));
    this.#last = outcome.catch(ignore);
    return outcome;
  }

  async #run(job: Job, signal?: AbortSignal): Promise<Outcome> {
    clearTimeout(this.#idle);
    const worker = await this.wake();
    signal?.throwIfAborted();
    const abort = (): void => this.#receive({ failure: "cancelled" });
    signal?.addEventListener("abort", abort);
    worker?.setBusy(true);
    const reply = await new Promise<Reply>((resolve) => {
      this.#receive = resolve;
      if (worker) worker.send(job);
      else resolve(newServer(this.#address)(job));
    });
    worker?.setBusy(false);
    signal?.removeEventListener("abort", abort);
    const stop = (): void => {
      this.#worker = undefined;
      void worker?.stop();
    };
    if ("failure" in reply) {
      stop();
      signal?.throwIfAborted();
      return cannotRead("the compiler", new Error(reply.failure));
    }
    this.#idle = setTimeout(stop, IDLE_MILLISECONDS);
    (this.#idle as Partial<NodeJS.Timeout>).unref?.();
    return reply.outcome;
  }
}

const parent = parentChannel<Reply | "ready", Request>();
let serve: ReturnType<typeof newServer>;
parent?.listen((request) => {
  if ("code" in request) {
    serve = newServer(request.code);
    parent.send("ready");
    return;
  }
  void serve(request).then((reply) => {
    parent.send(reply, "outcome" in reply && "files" in reply.outcome ? buffersOf(reply.outcome.files) : []);
  });
});
