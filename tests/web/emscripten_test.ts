import assert from "node:assert/strict";
import { test } from "node:test";
import { pathToFileURL } from "node:url";

import { compile } from "./bundles.ts";

await test("the C example, linked by emcc, runs in Node", async () => {
  const { href } = pathToFileURL(`${process.env.EMSCRIPTEN_EXAMPLE}/classify.mjs`);
  const program = (await import(href)) as { default: (settings: object) => Promise<unknown> };
  const lines: string[] = [];
  await program.default({ print: (line: string) => lines.push(line) });
  assert.deepEqual(lines, ["7"]);
});

await test("there is a static library, but no shared one", () => {
  const graph = "g (float[1] x) => (float[1] y) { y = Neg(x) }";
  compile("static", graph, "--target=wasm32-emscripten", "--static-library");
  assert.throws(() => compile("shared", graph, "--target=wasm32-emscripten", "--shared-library"), {
    status: 2,
    message: /only for ELF targets/,
  });
});
