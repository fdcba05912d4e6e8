// The body of every NAME.mjs. The compiler puts the description and the files ahead of it.

import type { LoadOptions, Model } from "./api.ts";
import type { Description, Files } from "./description.ts";
import { Engine } from "./engine.ts";
import { LocalModel } from "./model.ts";
import { installOperators } from "./operators.ts";
import type { Values } from "./ports.ts";
import { watchKernels } from "./profiling.ts";
import { hasRelaxedSimd } from "./snippets.ts";
import { compile } from "./sources.ts";
import { ignore, openWeights } from "./weights.ts";

declare const KILN_DESCRIPTION: Description;
declare const KILN_FILES: Files;
/** See ../bundle.ts. */
declare const KILN_EXTRAS: boolean;

function bestCode({ deterministic }: LoadOptions): URL {
  const { wasm, relaxedWasm } = KILN_FILES;
  return relaxedWasm && !deterministic && hasRelaxedSimd() ? relaxedWasm() : wasm();
}

export async function load(options: LoadOptions = {}): Promise<Model<Values, Values>> {
  const { signal } = options;
  const description = KILN_DESCRIPTION;
  signal?.throwIfAborted();
  // Both requests go out at once.
  const compiling = compile(options.wasm ?? bestCode(options), signal);
  const opening = openWeights(options.weights ?? KILN_FILES.weights(), description, options);
  opening.catch(ignore);
  try {
    const engine = await Engine.create(description, await compiling);
    await (await opening).readInto(engine.heap.bytes(engine.weights, description.weightsBytes));
    signal?.throwIfAborted();
    engine.init();
    if (KILN_EXTRAS) {
      watchKernels(engine, options);
      installOperators(engine, options);
    }
    return new LocalModel(engine);
  } catch (error) {
    signal?.throwIfAborted();
    throw error;
  } finally {
    opening.then((download) => download.close()).catch(ignore);
  }
}
