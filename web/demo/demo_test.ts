// The exported site in a real browser, built while the model hub is down.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, renameSync, rmSync, statSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";

import { launchBrowser } from "../../tests/web/browser.ts";
import { formatBytes } from "./pages/view.ts";
import { serve } from "./server.ts";
import { visitorOf } from "./visitor.ts";

const root = mkdtempSync(join(tmpdir(), "kiln demo "));
const site = join(root, "site");
const hub = createServer((_, response) => response.writeHead(503).end());
await once(hub.listen(0, "127.0.0.1"), "listening");

function demo(...options: string[]) {
  const HF_ENDPOINT = `http://127.0.0.1:${(hub.address() as AddressInfo).port}`;
  const env = { ...process.env, HF_ENDPOINT, XDG_CACHE_HOME: root };
  const command = [...process.execArgv, "web/demo/main.ts", ...options];
  return promisify(execFile)(process.execPath, command, { env });
}

const { stderr } = await demo("--export", site);
const server = await serve(site, 0);
const browser = await launchBrowser();
const page = await browser.newPage();
const { press, settled, tabTo, text, texts, visit } = visitorOf(page, server.origin);

/** The points are shares of the pad's side. */
async function draw(...points: [number, number][]) {
  const box = await (await page.$("#pad"))?.boundingBox();
  assert.ok(box);
  for (const [index, [x, y]] of points.entries()) {
    await page.mouse.move(box.x + x * box.width, box.y + y * box.height);
    if (index === 0) await page.mouse.down();
  }
  await page.mouse.up();
}

async function without(file: string, check: () => Promise<void>) {
  renameSync(join(site, file), join(root, "aside"));
  await check().finally(() => renameSync(join(root, "aside"), join(site, file)));
}

await page.setViewport({ width: 1000, height: 900 });

await test("reads what a pointer draws, wherever and however small", async () => {
  assert.match(await visit(""), /^ready/);
  assert.equal(await page.evaluate(() => crossOriginIsolated), true);
  assert.equal(await text("#answer"), "3");
  await draw([0.25, 0.2], [0.75, 0.2], [0.45, 0.85]);
  assert.equal(await text("#answer"), "7");
  const percents = (await texts("#results .value")).map(parseFloat);
  assert.ok(percents[7] > 80 && Math.abs(percents.reduce((a, b) => a + b) - 100) < 1);

  await page.click("#clear");
  assert.equal(await text("#answer"), "–");
  await draw([0.84, 0.75], [0.78, 0.87], [0.94, 0.87]);
  await draw([0.9, 0.76], [0.89, 0.96]);
  assert.equal(await text("#answer"), "4");
});

await test("draws, clears and shows examples by keyboard alone", async () => {
  await visit("");
  await tabTo("pad");
  await press("Space");
  await press("ArrowRight", 6);
  for (let i = 0; i < 4; i++) {
    await press("ArrowDown", 3);
    await press("ArrowLeft");
  }
  assert.equal(await text("#answer"), "7");
  await press("Escape");
  assert.equal(await text("#answer"), "–");
  await tabTo("example");
  for (const digit of "582") {
    await press("Enter");
    assert.equal(await text("#answer"), digit);
  }
});

await test("says when weights are missing, and recovers", async () => {
  await without("models/digits/kiln/model.weights.bin", async () => {
    assert.match(await visit(""), /^failed: .*could not be loaded.*model\.weights\.bin/);
    assert.ok(await page.$("#clear:disabled"));
  });
  await page.click("#status button");
  assert.match(await settled(), /^ready/);
});

await test("says why a model was left out, and what to do", async () => {
  assert.match(stderr, /leaving out resnet18.*\n.*leaving out minilm/);
  const advice = "is not part of this site.*HTTP 503.*tools/bazel run //web:demo";
  assert.match(await visit("images.html"), new RegExp(`^failed: ResNet-18 ${advice}`));
  assert.match(await visit("search.html"), new RegExp(`^failed: MiniLM ${advice}`));
  assert.match(await visit("chat.html"), new RegExp(`^failed: SmolLM2 ${advice}`));
  await visit("race.html");
  await page.select("#model", "minilm");
  assert.match(await settled(), new RegExp(`^failed: MiniLM ${advice}`));
  assert.ok(await page.$("#start:disabled"));
});

await test("races the digit classifier, after a failed attempt", async () => {
  await visit("race.html");
  await tabTo("start");
  await without("models/digits/kiln/model.weights.bin", async () => {
    await press("Enter");
    assert.match(await settled(), /^failed: Kiln did not finish.*model\.weights\.bin/);
  });
  await press("Enter");
  assert.match(await settled(), /^ready: Finished\. The results agree/);

  const size = (file: string) => formatBytes(statSync(join(site, "models/digits", file)).size);
  const gzipped = (...files: string[]) =>
    formatBytes(files.reduce((sum, f) => sum + gzipSync(readFileSync(join(site, f))).length, 0));
  assert.deepEqual(await texts("#modelSize .value"), [
    size("kiln/model.weights.bin"),
    size("model.onnx"),
  ]);
  assert.deepEqual(await texts("#codeSize .value"), [
    gzipped("models/digits/kiln/model.mjs", "models/digits/kiln/model.relaxed.wasm"),
    gzipped("onnxruntime/ort.wasm.bundle.min.mjs", "onnxruntime/ort-wasm-simd-threaded.wasm"),
  ]);
  const times = await texts("#firstResult .value, #latency .value");
  assert.equal(times.filter((time) => /^[\d.]+ m?s$/.test(time)).length, 4);
});

await test("fits a phone's width", async () => {
  await page.setViewport({ width: 340, height: 700 });
  for (const path of ["", "images.html", "search.html", "chat.html", "race.html", "own.html"]) {
    await visit(path);
    const overflow = await page.$eval("html", (html) => html.scrollWidth - html.offsetWidth);
    assert.equal(overflow, 0, path);
  }
});

await test("rejects a bad port, and does not export over other files", async () => {
  await assert.rejects(demo("--port", "http"), /--port takes a number/);
  await assert.rejects(demo("--export", site), /is not empty/);
});

await browser.close();
server.close();
hub.close();
rmSync(root, { recursive: true });
