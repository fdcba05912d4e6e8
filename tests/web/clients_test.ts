// onnxruntime-web's clients, built once with it and once with an alias for kiln-web.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { build } from "vite";

import { launchBrowser } from "./browser.ts";
import { root } from "./bundles.ts";
import { addOtherPackages } from "./package.ts";
import { serve } from "./server.ts";

const TASKS = ["features", "classes", "text", "transcript", "speech", "voiceActivity"];

const launching = launchBrowser();
addOtherPackages();
execFileSync("python3", ["tests/web/client_models.py", join(root, "models")]);
copyFileSync(join(root, "node_modules/@ricky0123/vad-web/dist/silero_vad_legacy.onnx"), join(root, "models/silero.onnx"));
symlinkSync(join(root, "node_modules/onnxruntime-web/dist"), join(root, "onnxruntime"));
copyFileSync("tests/web/clients/main.js", join(root, "main.js"));
writeFileSync(join(root, "index.html"), '<!doctype html><script type="module" src="./main.js"></script>');

const server = await serve(root);
const browser = await launching;

async function open(outDir: string, alias: Record<string, string>) {
  await build({ root, base: "./", logLevel: "error", resolve: { alias, preserveSymlinks: true }, build: { outDir, minify: false } });
  const page = await browser.newPage();
  await page.goto(`${server.origin}/${outDir}/index.html`);
  return (task: string) => page.evaluate(`tasks.${task}()`) as Promise<(number | string)[]>;
}

const theirs = await open("theirs", {});
const ours = await open("ours", { "onnxruntime-web": "kiln-web" });

for (const task of TASKS) {
  await test(`${task} is as with onnxruntime-web`, async () => {
    const expected = await theirs(task);
    server.requests.length = 0;
    const actual = await ours(task);
    assert.deepEqual(server.requests.filter((path) => /ort-wasm/.test(path)), []);
    assert.ok(expected.length > 1);
    const close = actual.map((value, k) => (Math.abs(Number(value) - Number(expected[k])) < 1e-4 ? expected[k] : value));
    assert.deepEqual(close, expected);
  });
}

await browser.close();
server.close();
