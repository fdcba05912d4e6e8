// The plugins for Rollup and Vite.

import { readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { basename, isAbsolute, resolve } from "node:path";

import { compileModel, type PluginOptions, wantsModel } from "./models.ts";
import { hasFiles, relativeTo, relocate, SCRIPTS } from "./scripts.ts";

interface Context {
  addWatchFile(path: string): void;
  emitFile(file: { type: "asset"; name: string; source: Uint8Array }): string;
}

export interface RollupPlugin {
  name: string;
}

/** The references of the files that these plugins have emitted. */
const emitted = new Set<string>();

function emitter(context: Context): (file: string) => string {
  return (file) => {
    const id = context.emitFile({ type: "asset", name: basename(file), source: readFileSync(file) });
    emitted.add(id);
    return `new URL(import.meta.ROLLUP_FILE_URL_${id})`;
  };
}

/** With `emits`, the plugin itself puts the files in the output. */
async function load(context: Context, id: string, root: string, emits: boolean, options: PluginOptions): Promise<string | null> {
  const [name = "", query = ""] = id.split("?");
  if (!isAbsolute(name)) return null;
  const file = resolve(name);
  if (file.endsWith(".onnx") && wantsModel(query)) {
    context.addWatchFile(file);
    const { loader, sources } = await compileModel(file, query, root, options);
    for (const source of sources) context.addWatchFile(source);
    return relocate(loader, emits ? emitter(context) : relativeTo(file));
  }
  const isOurs = emits && !query && SCRIPTS.test(file) && hasFiles(await readFile(file, "utf8").catch(() => ""));
  return isOurs ? relocate(file, emitter(context)) : null;
}

export function rollup(options: PluginOptions = {}): RollupPlugin {
  const plugin = {
    name: "kiln",
    // Rollup itself knows no queries.
    resolveId: (source: string, importer?: string): string | null =>
      importer && /^\.{0,2}\/.*\.onnx\?/.test(source) ? resolve(importer, "..", source) : null,
    load(this: Context, id: string) {
      return load(this, id, process.cwd(), true, options);
    },
  };
  return plugin;
}

export function vite(options: PluginOptions = {}): RollupPlugin {
  let config = { root: "", command: "" };
  const plugin = {
    name: "kiln",
    enforce: "pre",
    // Otherwise a build for a server would drop the files.
    config: () => ({ build: { ssrEmitAssets: true } }),
    configResolved(resolved: typeof config) {
      config = resolved;
    },
    // Vite would give the address that a browser has for the file.
    resolveFileUrl: ({ referenceId, relativePath }: Record<string, string>) =>
      emitted.has(referenceId) ? `new URL(${JSON.stringify(relativePath)}, import.meta.url).href` : null,
    load(this: Context, id: string, { ssr = false } = {}) {
      return load(this, id, config.root, ssr && config.command === "build", options);
    },
  };
  return plugin;
}
