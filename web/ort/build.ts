// Compiles an .onnx file for a session, with the compiler that lies beside this script.

import { type Facts, metadataOf } from "../compiler/facts.ts";
import type * as Script from "../compiler/main.ts";
import type { LoadOptions, PortMetadata } from "../loader/api.ts";
import type { Description } from "../loader/description.ts";
import { fail } from "../loader/errors.ts";
import { importScript } from "../loader/scripts.ts";
import { type Bytes, ignore } from "../loader/sources.ts";
import type { Source } from "./source.ts";

export const MODEL = "model.onnx";

/** A model, under the name MODEL, and its external data. */
export type Sources = Map<string, Source>;

export interface Ports {
  inputs: PortMetadata[];
  outputs: PortMetadata[];
}

/** The ports alone, if an input's rank is not known yet. */
export type Build = { description: Description; files: Script.Files } | { ports: Ports };

let compiler: Script.Compiler | undefined;

async function theCompiler(options: LoadOptions): Promise<Script.Compiler> {
  const { Compiler } = await importScript<typeof Script>(new URL("./compiler.js", import.meta.url), options);
  return (compiler ??= new Compiler(new URL("./kiln.wasm", import.meta.url)));
}

export function wakeCompiler(options: LoadOptions): void {
  theCompiler(options)
    .then((loaded) => loaded.wake())
    .catch(ignore);
}

/** The paths in a model's entries for external data, each of which has a key and a value. */
function locationsIn(model: Bytes): string[] {
  const key = new TextEncoder().encode("\x0a\x08location\x12");
  const paths = new Set<string>();
  for (let at = 0; (at = model.indexOf(key[0], at) + 1); ) {
    if (!key.every((byte, k) => model[at - 1 + k] === byte)) continue;
    at += key.length;
    const length = model[at - 1] < 128 ? model[at - 1] : model[at - 1] - 128 + 128 * model[at++];
    paths.add(new TextDecoder().decode(model.subarray(at, at + length)));
  }
  return [...paths];
}

export interface Job {
  sources: Sources;
  flags: string[];
  /** Gives the file at a path relative to the model, if there can be one. */
  beside(path: string): Source | undefined;
}

/** Adds the external data that it finds beside the model to the job's sources. */
export async function build(job: Job, options: LoadOptions): Promise<Build> {
  const { sources, flags } = job;
  const run = async (...args: string[]): Promise<Script.MemoryOutcome> => {
    const inputs = await Promise.all([...sources].map(async ([name, source]) => [name, await source.bytes()] as const));
    return (await theCompiler(options)).runInMemory(args, Object.fromEntries(inputs), options.signal);
  };
  const compile = (): Promise<Script.MemoryOutcome> =>
    run("compile", MODEL, "--output=/out", "--name=model", "--max-file-size=4G", "--quiet", ...flags);

  let outcome = await compile();
  if (outcome.stderr.includes("cannot find its external data")) {
    for (const path of locationsIn(await (sources.get(MODEL) as Source).bytes())) {
      const source = sources.get(path) ?? job.beside(path);
      if (source) sources.set(path, source);
    }
    outcome = await compile();
  }
  const { status, stderr, files } = outcome;
  if (stderr.includes("the model does not give its rank")) {
    const { inputs, outputs } = JSON.parse((await run("inspect", MODEL, "--json")).stdout) as Facts;
    return { ports: { inputs: inputs.map(metadataOf), outputs: outputs.map(metadataOf) } };
  }
  if (status !== 0) fail("compile", stderr.replace(/^error: /m, "").trim());
  if (stderr) console.warn(stderr.trim());
  const [, description] = /^const KILN_DESCRIPTION = (.*);$/m.exec(new TextDecoder().decode(files["model.mjs"])) ?? [];
  return { description: JSON.parse(description) as Description, files };
}
