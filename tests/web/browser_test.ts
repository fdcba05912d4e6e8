// The digit classifier in a real browser, under a strict Content-Security-Policy.

import assert from "node:assert/strict";
import { copyFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { launch } from "puppeteer-core";

import type { LoadOptions } from "../../web/loader/api.ts";
import { compileFile } from "./bundles.ts";
import { serve } from "./server.ts";

const PAGE = '<!doctype html><script type="module" src="page.js"></script>';
const SCRIPT = `
import { load } from "./model.mjs";

let answer;
try {
  const model = await load(JSON.parse(new URLSearchParams(location.search).get("options")));
  const file = await (await fetch("seven.npy")).arrayBuffer();
  const image = { type: "float32", data: new Float32Array(file.slice(-4 * 28 * 28)), dims: [1, 1, 28, 28] };
  const [{ data }] = Object.values(await model.run({ image }));
  answer = data.indexOf(Math.max(...data));
} catch (error) {
  answer = error;
}
document.body.append(Object.assign(document.createElement("output"), { textContent: answer }));
`;

const folder = compileFile("digits", "examples/digits/model.onnx");
copyFileSync("examples/digits/seven.npy", join(folder, "seven.npy"));
writeFileSync(join(folder, "index.html"), PAGE);
writeFileSync(join(folder, "page.js"), SCRIPT);

const server = await serve(folder, {
  "content-security-policy": "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'",
});
const executablePath = process.env.FIREFOX;
const browser = await launch({ browser: "firefox", executablePath, timeout: 120_000 });
const page = await browser.newPage();

/** What the page shows, and which of the model's binary files it asked for. */
async function visit(options: LoadOptions): Promise<[unknown, string[]]> {
  server.requests.length = 0;
  await page.goto(`${server.origin}/index.html?options=${JSON.stringify(options)}`);
  const output = await page.waitForSelector("output");
  const shown = await output?.evaluate((element) => element.textContent);
  return [shown, server.requests.filter((path) => /\.(wasm|bin)$/.test(path)).sort()];
}

await test("picks relaxed SIMD, unless results must be the same everywhere", async () => {
  assert.deepEqual(await visit({}), ["7", ["/model.relaxed.wasm", "/model.weights.bin"]]);
  assert.deepEqual(await visit({ deterministic: true }), [
    "7",
    ["/model.wasm", "/model.weights.bin"],
  ]);
});

await test("caches whole weights across visits, and never damaged ones", async () => {
  server.answers.set(".bin", (response, contents) => response.end(contents.subarray(0, 99)));
  assert.match(String((await visit({ cache: true }))[0]), /KilnError: .* is truncated/);
  server.answers.clear();
  assert.deepEqual(await visit({ cache: true }), [
    "7",
    ["/model.relaxed.wasm", "/model.weights.bin"],
  ]);
  assert.deepEqual(await visit({ cache: true }), ["7", ["/model.relaxed.wasm"]]);
});

await browser.close();
server.close();
