// The loader behind the plugin for webpack.

import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { basename } from "node:path";

import type { LoaderContext } from "webpack";

import { compileModel, type PluginOptions } from "./models.ts";
import { hasFiles, relativeTo, relocate } from "./scripts.ts";

type Context = LoaderContext<PluginOptions & { forNode?: boolean }>;

/** Next.js would give a server's code the addresses that a browser has for the files. */
function emitter(context: Context): (file: string) => string {
  return (file) => {
    const bytes = readFileSync(file);
    const name = `kiln/${createHash("sha256").update(bytes).digest("hex").slice(0, 16)}.${basename(file)}`;
    context.emitFile(name, bytes);
    return `new URL(${JSON.stringify(name)}, __webpack_base_uri__)`;
  };
}

/** Turbopack takes it too, as "kiln-web/loader". */
export async function loader(this: Context, source: Buffer): Promise<string | Buffer> {
  const { resourcePath: file, resourceQuery, rootContext } = this;
  const options = this.getOptions();
  if (!file.endsWith(".onnx")) return hasFiles(source.toString()) ? relocate(file, emitter(this)) : source;
  const compiled = await compileModel(file, resourceQuery, rootContext, options);
  for (const path of compiled.sources) this.addDependency(path);
  return relocate(compiled.loader, options.forNode ? emitter(this) : relativeTo(file));
}
