// Bundles one script into a file: bundle.ts ENTRY OUTPUT

import { build } from "esbuild";

const [entry = "", outfile] = process.argv.slice(2);
await build({
  entryPoints: [entry],
  outfile,
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2022",
  external: ["node:*"],
  preserveSymlinks: true,
});
