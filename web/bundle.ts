// Bundles one script into a file: bundle.ts ENTRY OUTPUT [--lean]
// A lean build leaves out what KILN_EXTRAS guards, which most models do not need.

import { build } from "esbuild";

/** Minifying would drop the comments, which tell users' bundlers to leave the import alone. */
const IMPORT =
  "const KILN_IMPORT = (address) => import(/* @vite-ignore */ /* webpackIgnore: true */ address);";

const [entry = "", outfile, option] = process.argv.slice(2);
await build({
  entryPoints: [entry],
  outfile,
  define: { KILN_EXTRAS: String(option !== "--lean") },
  banner: { js: IMPORT },
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  external: ["node:*"],
  preserveSymlinks: true,
});
