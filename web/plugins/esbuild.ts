import { readFile } from "node:fs/promises";
import { dirname } from "node:path";

import type { OnLoadResult, PluginBuild } from "esbuild";

import { compileModel, type PluginOptions, wantsModel } from "./models.ts";
import { hasFiles, relocate, SCRIPTS } from "./scripts.ts";

export interface EsbuildPlugin {
  name: string;
  setup(build: unknown): void;
}

const FILE_PREFIX = "kiln-file:";

/** The code for the address of the output, against which esbuild gives those of files. */
function outputAddress({ format, platform }: PluginBuild["initialOptions"]): string {
  if (format === "esm" || (!format && platform === "neutral")) return "import.meta.url";
  if (platform === "node") return 'require("node:url").pathToFileURL(__filename)';
  return "globalThis.document?.currentScript?.src || location.href";
}

export function esbuild(options: PluginOptions = {}): EsbuildPlugin {
  const setup = (build: PluginBuild): void => {
    const withFiles = async (script: string): Promise<OnLoadResult> => {
      const head = [`const KILN_OUTPUT = ${outputAddress(build.initialOptions)};`];
      const code = await relocate(script, (file) => {
        const name = `KILN_FILE_${head.length}`;
        head.push(`import ${name} from ${JSON.stringify(FILE_PREFIX + file)};`);
        return `new URL(${name}, new URL(KILN_OUTPUT))`;
      });
      return { contents: `${head.join("\n")}\n${code}`, resolveDir: dirname(script) };
    };
    build.onResolve({ filter: new RegExp(`^${FILE_PREFIX}`) }, ({ path }) => ({
      path: path.slice(FILE_PREFIX.length),
      namespace: "kiln",
    }));
    build.onLoad({ filter: /./, namespace: "kiln" }, async ({ path }) => ({
      contents: await readFile(path),
      loader: "file",
    }));
    build.onLoad({ filter: /\.onnx$/, namespace: "file" }, async ({ path, suffix }) => {
      if (!wantsModel(suffix)) return undefined;
      const root = build.initialOptions.absWorkingDir ?? process.cwd();
      try {
        const { loader, sources } = await compileModel(path, suffix, root, options);
        return { ...(await withFiles(loader)), watchFiles: sources };
      } catch (error) {
        return { errors: [{ text: (error as Error).message }], watchFiles: [path] };
      }
    });
    build.onLoad({ filter: SCRIPTS, namespace: "file" }, async ({ path }) =>
      hasFiles(await readFile(path, "utf8")) ? withFiles(path) : undefined,
    );
  };
  return { name: "kiln", setup };
}
