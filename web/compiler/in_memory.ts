// Runs the compiler on files that are in memory.

import type { FileSystem } from "kiln-module";

import type { Bytes } from "../loader/sources.ts";
import { type Host, type Outcome, startProgram } from "./program.ts";

/** By their paths. */
export type Files = Record<string, Bytes>;

const OUTPUT_FOLDER = "/out";
const INPUT_FOLDER = "/in";
const SMALL_FILE_BYTES = 1 << 21;

const HOST: Host = { ask: () => undefined, setDeadline: () => undefined, lock: () => true };

/** Emscripten lets a file grow by an eighth, and so would copy the weights nine times over. */
function expectLargeFile({ filesystems: { MEMFS } }: FileSystem, bytes: number): void {
  const expand = MEMFS.expandFileStorage;
  MEMFS.expandFileStorage = (node, needed) => {
    if (needed <= (node.contents?.length ?? 0)) return;
    expand(node, needed < SMALL_FILE_BYTES ? needed : Math.ceil(1.25 * Math.max(needed, bytes)));
  };
}

/** Resolves once it is ready for its one run. */
export async function prepareInMemory(
  code: WebAssembly.Module,
): Promise<(args: string[], inputs: Files) => Outcome & { files: Files }> {
  const program = await startProgram(code, { host: HOST });
  program.warmUp();
  const { FS } = program;
  return (args, inputs) => {
    FS.mkdirTree(OUTPUT_FOLDER);
    let total = 0;
    for (const [name, bytes] of Object.entries(inputs)) {
      const path = `${INPUT_FOLDER}/${name}`;
      FS.mkdirTree(path.slice(0, path.lastIndexOf("/")));
      FS.writeFile(path, bytes, { canOwn: true });
      total += bytes.length;
    }
    FS.chdir(INPUT_FOLDER);
    expectLargeFile(FS, total);
    const outcome = program.run(args);
    const files: Files = {};
    for (const name of FS.readdir(OUTPUT_FOLDER).filter((name) => !name.startsWith("."))) {
      const { contents, usedBytes } = FS.lookupPath(`${OUTPUT_FOLDER}/${name}`).node;
      files[name] = (contents?.subarray(0, usedBytes) ?? new Uint8Array()) as Bytes;
    }
    return { ...outcome, files };
  };
}
