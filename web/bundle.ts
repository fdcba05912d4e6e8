// Bundles one script into a file: bundle.ts ENTRY OUTPUT [OPTION...]
//
//   --no-extras, --no-parts  Leave out what loader/features.ts describes, which most models do not need.
//   --compiler=FILE          For the npm package: kiln.wasm, with Emscripten's script beside it.

import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";

import { build } from "esbuild";
import { minifySync } from "vite";

const TARGET = "es2022";

/** Minifying would drop the comments, which tell users' bundlers to leave the import alone. */
const IMPORT =
  "const KILN_IMPORT = (address) => import(/* @vite-ignore */ /* webpackIgnore: true */ address);";

const OWN_URL = 'const KILN_URL = require("node:url").pathToFileURL(__filename).href;';

/** Properties of the loader that no caller, description or built-in object has, so they can be short. */
const INTERNAL = `advance allocate check description during end engine frame heap init input isIntact
  output outputShapes pointer regions releaseOutputs see setOption source start state take tensor
  threadSlots thrown tryAllocate view workspaceSize write`.split(/\s+/);

const [entry = "", outfile = "", ...options] = process.argv.slice(2);
const extras = !options.includes("--no-extras");
const compiler = options.find((option) => option.startsWith("--compiler="))?.split("=")[1];
const isCommonJs = outfile.endsWith(".cjs");
const { outputFiles } = await build({
  entryPoints: [entry],
  write: false,
  define: {
    KILN_EXTRAS: String(extras),
    KILN_PARTS: String(!options.includes("--no-parts")),
    KILN_COMPILER: String(Boolean(compiler)),
    ...(compiler && { KILN_BUILD: `"${createHash("sha256").update(readFileSync(compiler)).digest("hex")}"` }),
    ...(isCommonJs && { "import.meta.url": "KILN_URL" }),
  },
  alias: compiler ? { "kiln-module": resolve(compiler.replace(/wasm$/, "mjs")) } : {},
  mangleProps: extras ? undefined : new RegExp(`^(${INTERNAL.join("|")})$`),
  bundle: true,
  minify: true,
  format: isCommonJs ? "cjs" : "esm",
  platform: isCommonJs ? "node" : "browser",
  target: TARGET,
  external: ["node:*", "module"],
  preserveSymlinks: true,
});
// Vite's minifier saves another twentieth.
const { code, errors } = minifySync(outfile, outputFiles?.[0].text ?? "", {
  module: !isCommonJs,
  compress: { target: TARGET },
});
if (errors.length > 0) throw new Error(errors[0].message);
const head = isCommonJs ? [IMPORT, OWN_URL] : [IMPORT];
writeFileSync(outfile, [...head, code, ""].join("\n"));
