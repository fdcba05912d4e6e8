// The body of every NAME.mjs. The compiler puts the description and the files ahead of it.

import type { LoadOptions, Model } from "./api.ts";
import type { Description, Files, Workers } from "./description.ts";
import { LocalModel } from "./model.ts";
import { locateParts } from "./parts.ts";
import type { Values } from "./ports.ts";
import { importScript } from "./scripts.ts";
import { hasRelaxedSimd } from "./snippets.ts";
import { startEngine } from "./start.ts";
import { threadCount } from "./thread_count.ts";

declare const KILN_DESCRIPTION: Description;
declare const KILN_FILES: Files;

function bestCode({ deterministic }: LoadOptions, threads: number): URL {
  const { wasm, relaxedWasm } = threads > 1 ? KILN_FILES.shared : KILN_FILES;
  return relaxedWasm && !deterministic && hasRelaxedSimd() ? relaxedWasm() : wasm();
}

export async function load(given: LoadOptions = {}): Promise<Model<Values, Values>> {
  given.signal?.throwIfAborted();
  const threads = threadCount(given, KILN_DESCRIPTION);
  const wasm = given.wasm ?? bestCode(given, threads);
  let weights = given.weights ?? KILN_FILES.weights();
  if (KILN_PARTS && KILN_FILES.parts) weights = locateParts([weights].flat(), KILN_FILES.parts, !!given.weights);
  const options = { ...given, threads, wasm, weights };
  if (threads > 1 || given.worker) {
    const workers = await importScript<Workers>(KILN_FILES.workers(), given);
    return workers.load(KILN_DESCRIPTION, options);
  }
  return new LocalModel(await startEngine(KILN_DESCRIPTION, options));
}
