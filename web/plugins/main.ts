// plugins.cjs, in the npm package. ../pack.ts writes an entry for each bundler.

export { esbuild } from "./esbuild.ts";
export { loader } from "./loader.ts";
export { rollup, vite } from "./rollup.ts";
export { webpack } from "./webpack.ts";
