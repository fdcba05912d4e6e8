import { fileURLToPath } from "node:url";

import type { Compiler } from "webpack";

import { type PluginOptions, wantsModel } from "./models.ts";
import { SCRIPTS } from "./scripts.ts";

export interface WebpackPlugin {
  apply(compiler: unknown): void;
}

/** A function, so that it works with `new` and without. */
export function webpack(options: PluginOptions = {}): WebpackPlugin {
  const apply = (compiler: Compiler): void => {
    const forNode = [compiler.options.target].flat().some((target) => /^(async-)?node/.test(String(target)));
    const use = [{ loader: fileURLToPath(new URL("./loader.cjs", import.meta.url)), options: { ...options, forNode } }];
    // `new URL("./model.onnx", import.meta.url)` asks for the file itself.
    const dependency = { not: ["url"] };
    const { rules } = compiler.options.module;
    rules.push({ test: /\.onnx$/, resourceQuery: wantsModel, dependency, type: "javascript/auto", use });
    if (forNode) rules.push({ test: SCRIPTS, dependency, enforce: "pre", use });
  };
  return { apply };
}
