// One run of the compiler's command line, in an instance of its own.

import create, { type Program } from "kiln-module";

/** What library.js calls. */
export interface Host {
  /** Gives the reply of web/host, or nothing if it is too late. */
  ask(request: Uint8Array): Uint8Array | undefined;
  setDeadline(secondsFromNow: number): void;
  lock(path: string): boolean;
}

export interface Outcome {
  status: number;
  stdout: string;
  stderr: string;
}

export interface Surroundings {
  host: Host;
  environment?: Record<string, string>;
  /** Takes each line as it ends, in place of the outcome. */
  print?: (descriptor: 1 | 2, text: string) => void;
}

const NEWLINE = 10;
const BUG_STATUS = 70;

function describeCrash(error: unknown): [status: number, message: string] {
  if (/call stack|recursion/.test(String(error))) {
    return [1, "the model is too deeply nested for this JavaScript engine's stack; compile it with npx kiln"];
  }
  if (error instanceof RangeError) return [1, "out of memory"];
  return [BUG_STATUS, `this is a bug in Kiln, not in your model: ${String(error)}`];
}

export async function startProgram(
  code: WebAssembly.Module,
  { host, environment, print }: Surroundings,
): Promise<{ FS: Program["FS"]; warmUp(): void; run(args: string[]): Outcome }> {
  const outcome = { status: 0, stdout: "", stderr: "" };
  print ??= (descriptor, text) => (outcome[descriptor === 1 ? "stdout" : "stderr"] += text);
  const printer = (descriptor: 1 | 2) => {
    const line: number[] = [];
    return (byte: number): void => {
      line.push(byte);
      if (byte === NEWLINE) print(descriptor, new TextDecoder().decode(Uint8Array.from(line.splice(0))));
    };
  };
  let refuse: (error: Error) => void;
  const refused = new Promise<never>((_, reject) => (refuse = reject));
  const creating = create({
    host,
    thisProgram: "kiln",
    stdout: printer(1),
    stderr: printer(2),
    printErr: () => undefined,
    preRun: [({ ENV }: Program) => Object.assign(ENV, environment)],
    instantiateWasm(imports: WebAssembly.Imports, receive: (instance: WebAssembly.Instance) => void) {
      WebAssembly.instantiate(code, imports).then(receive, refuse);
    },
  });
  const program = await Promise.race([creating, refused]);
  return {
    FS: program.FS,
    warmUp: () => program._kiln_warm_up_importer(),
    run(args) {
      try {
        outcome.status = program.callMain([...args]);
      } catch (error) {
        const [status, message] = describeCrash(error);
        outcome.status = status;
        print(2, `error: ${message}\n`);
      }
      return outcome;
    },
  };
}
