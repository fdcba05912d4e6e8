// Times a page from its first script to its first result, with kiln-web and with onnxruntime-web:
// first_result.ts MODEL.onnx [MEGABITS_A_SECOND]
//
// Each round has a new profile. Its first visit finds the browser's caches empty, and its second
// finds all that the first left there. Files are gzipped, but for the model.

import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";

import { launchBrowser } from "./browser.ts";
import { root } from "./bundles.ts";
import { addOtherPackages, installed } from "./package.ts";
import { serve } from "./server.ts";

const ROUNDS = 5;
const SCRIPTS = { Kiln: "node_modules/kiln-web/index.js", "onnxruntime-web": "node_modules/onnxruntime-web/dist/ort.wasm.bundle.min.mjs" };

const [model = "", megabits = "Infinity"] = process.argv.slice(2);
addOtherPackages();
symlinkSync(resolve(model), join(root, "model.onnx"));
writeFileSync(join(root, "index.html"), "<!doctype html>");

const server = await serve(root);
const code = [join(installed, "kiln.wasm"), join(root, "node_modules/onnxruntime-web/dist/ort-wasm-simd-threaded.wasm")];
const zipped = new Map(code.map((file) => readFileSync(file)).map((bytes) => [bytes.length, gzipSync(bytes)]));
let linkFreeAt = 0;
server.answers.set("", (response, contents) => {
  const body = zipped.get(contents.length) ?? contents;
  response.writeHead(200, {
    "cache-control": "max-age=3600",
    "content-length": body.length,
    etag: '"1"',
    ...(body !== contents && { "content-encoding": "gzip" }),
  });
  // All downloads share one link.
  const send = async (): Promise<void> => {
    for (let at = 0; response.req.method === "GET" && at < body.length; at += 1 << 20) {
      const piece = body.subarray(at, at + (1 << 20));
      linkFreeAt = Math.max(linkFreeAt, performance.now()) + (8e-3 * piece.length) / Number(megabits);
      if (linkFreeAt > performance.now()) await sleep(linkFreeAt - performance.now());
      response.write(piece);
    }
    response.end();
  };
  void send();
});

const visit = (script: string): string => `(async () => {
  const start = performance.now();
  const ort = await import("./${script}");
  const session = await ort.InferenceSession.create("model.onnx");
  await session.run(Object.fromEntries(session.inputMetadata.map(({ name, type, shape }) => {
    const dims = shape.map((size, axis) => (typeof size === "number" ? size : axis ? 16 : 1));
    return [name, new ort.Tensor(type, Array(dims.reduce((a, b) => a * b, 1)).fill(1), dims)];
  })));
  return performance.now() - start;
})()`;

const times = Object.keys(SCRIPTS).map((): number[][] => [[], []]);
for (let round = 0; round < ROUNDS; round++) {
  for (const [engine, script] of Object.values(SCRIPTS).entries()) {
    const browser = await launchBrowser();
    const page = await browser.newPage();
    for (const samples of times[engine]) {
      await page.goto(`${server.origin}/index.html`);
      await sleep(1000);
      samples.push(Number(await page.evaluate(visit(script))));
      await sleep(2000);
    }
    await browser.close();
  }
}
for (const [engine, name] of Object.keys(SCRIPTS).entries()) {
  const [first, second] = times[engine].map((samples) => samples.sort((a, b) => a - b)[ROUNDS >> 1].toFixed());
  console.log(`${name}: ${first} ms on a first visit, ${second} ms on a second`);
}
server.close();
