// The compiler, as "Your model" uses it.

import type { Facts } from "../../compiler/facts.ts";
import type * as Script from "../../compiler/main.ts";
import { importAfresh } from "./catalogue.ts";

export type Files = Script.Files;

/** A visitor's files, by name, and the one of them that is the model. */
export interface Upload {
  name: string;
  files: Files;
}

let compiler: Script.Compiler | undefined;

async function run(command: string, { name, files }: Upload, flags: string[], signal: AbortSignal): Promise<Script.MemoryOutcome> {
  const script = new URL("compiler/compiler.js", import.meta.url);
  compiler ??= new (await importAfresh<typeof Script>(script.href, signal)).Compiler(new URL("kiln.wasm", script));
  const outcome = await compiler.runInMemory([command, `./${name}`, ...flags], files, signal);
  if (outcome.status !== 0) throw new Error(outcome.stderr.replace(/^error: (\.\/)?/m, "").trim());
  return outcome;
}

export async function inspect(upload: Upload, flags: string[], signal: AbortSignal): Promise<Facts> {
  return JSON.parse((await run("inspect", upload, ["--json", ...flags], signal)).stdout) as Facts;
}

export async function compile(upload: Upload, flags: string[], signal: AbortSignal): Promise<Files> {
  return (await run("compile", upload, ["--output=/out", "--quiet", ...flags], signal)).files;
}
