import assert from "node:assert/strict";
import { test } from "node:test";
import { pathToFileURL } from "node:url";

await test("the C example, linked by emcc, runs in Node", async () => {
  const { href } = pathToFileURL(`${process.env.EMSCRIPTEN_EXAMPLE}/classify.mjs`);
  const program = (await import(href)) as { default: (settings: object) => Promise<unknown> };
  const lines: string[] = [];
  await program.default({ print: (line: string) => lines.push(line) });
  assert.deepEqual(lines, ["7"]);
});
