// Runs the compiler's command line from a script of the npm package.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import type * as Script from "./main.ts";
import type { DiskOutcome } from "./on_disk.ts";

/** See ../bundle.ts. */
declare const KILN_IMPORT: (address: string) => Promise<typeof Script>;

let compiler: Promise<Script.Compiler> | undefined;

export async function kiln(args: string[], prints = false): Promise<DiskOutcome> {
  compiler ??= KILN_IMPORT(new URL("./compiler.js", import.meta.url).href).then(
    ({ Compiler }) => new Compiler(new URL("./kiln.wasm", import.meta.url)),
  );
  // The native compiler's temporary folders have locks that this one cannot see.
  const scratch = mkdtempSync(join(tmpdir(), "kiln-web-"));
  const clear = (): void => rmSync(scratch, { recursive: true, force: true });
  process.on("exit", clear);
  try {
    return await (await compiler).runOnDisk({ args, prints, scratch });
  } finally {
    process.off("exit", clear);
    clear();
  }
}
