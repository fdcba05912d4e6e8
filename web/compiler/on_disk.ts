// Runs the compiler on Node's own files.

import type * as Threads from "node:worker_threads";

import type { FileSystem } from "kiln-module";

import { newLocker } from "./locks.ts";
import { compilerPath, hostPath } from "./paths.ts";
import { type Host, type Outcome, startProgram } from "./program.ts";

export interface DiskJob {
  args: string[];
  /** Whether to write to the process's own stdout and stderr. */
  prints: boolean;
  /** For temporary files. It is the job's alone. */
  scratch: string;
}

export interface DiskOutcome extends Outcome {
  /** The files and folders that it opened to read. */
  read: string[];
}

const ACCESS_MODE = 3;

/** The worker in which `run`, `test` and `bench` run models. */
class ModelHost implements Host {
  readonly #threads = process.getBuiltinModule("worker_threads");
  readonly #lock = newLocker(process.getBuiltinModule("fs"));
  #link: { worker: Threads.Worker; port: Threads.MessagePort; answered: Int32Array } | undefined;
  #deadline = Infinity;

  ask(request: Uint8Array): Uint8Array | undefined {
    if (performance.now() > this.#deadline) return undefined;
    const { port, answered } = (this.#link ??= this.#start());
    Atomics.store(answered, 0, 0);
    port.postMessage(request);
    if (Atomics.wait(answered, 0, 0, this.#deadline - performance.now()) === "timed-out") this.stop();
    return this.#threads.receiveMessageOnPort(port)?.message as Uint8Array | undefined;
  }

  setDeadline(seconds: number): void {
    this.#deadline = performance.now() + 1000 * seconds;
  }

  lock(path: string): boolean {
    return this.#lock(hostPath(path));
  }

  stop(): void {
    void this.#link?.worker.terminate();
    this.#link = undefined;
  }

  #start(): { worker: Threads.Worker; port: Threads.MessagePort; answered: Int32Array } {
    const { port1, port2 } = new this.#threads.MessageChannel();
    const answered = new Int32Array(new SharedArrayBuffer(4));
    const worker = new this.#threads.Worker(new URL("./host.js", import.meta.url), {
      workerData: { port: port2, answered },
      transferList: [port2],
      execArgv: [],
    });
    return { worker, port: port1, answered };
  }
}

/** Makes the whole of the compiler's file system that of the host. */
function mountDisk(FS: FileSystem, onRead: (path: string) => void): void {
  const { NODEFS } = FS.filesystems;
  const { open } = NODEFS.stream_ops;
  const { readlink } = NODEFS.node_ops;
  NODEFS.realPath = (node) => hostPath(FS.getPath(node));
  NODEFS.node_ops.readlink = (node) => compilerPath(readlink(node));
  NODEFS.stream_ops.open = (stream) => {
    open(stream);
    if ((stream.flags & ACCESS_MODE) === 0) onRead(NODEFS.realPath(stream.node));
  };
  FS.root = null;
  FS.mount(NODEFS, { root: hostPath("/") }, "/");
  FS.ignorePermissions = true; // the host judges those
  FS.chdir(compilerPath(process.cwd()));
}

/** A worker's own streams would wait for its event loop. */
function printNow(descriptor: number, text: string): void {
  const { writeSync } = process.getBuiltinModule("fs");
  for (let rest = Buffer.from(text); rest.length > 0; ) {
    try {
      rest = rest.subarray(writeSync(descriptor, rest));
    } catch (error) {
      const { code } = error as NodeJS.ErrnoException;
      if (code === "EPIPE") return; // the reader has all that it wants
      if (code !== "EAGAIN") throw error;
    }
  }
}

export async function runOnDisk(code: WebAssembly.Module, job: DiskJob): Promise<DiskOutcome> {
  const host = new ModelHost();
  const program = await startProgram(code, {
    host,
    environment: { TMPDIR: compilerPath(job.scratch) },
    print: job.prints ? printNow : undefined,
  });
  const read = new Set<string>();
  mountDisk(program.FS, (path) => read.add(path));
  const outcome = program.run(job.args.map((argument) => compilerPath(argument)));
  host.stop();
  return { ...outcome, read: [...read] };
}
