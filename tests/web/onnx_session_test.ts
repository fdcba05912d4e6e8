// Sessions of .onnx files, in Node and in a browser.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";

import type * as Adapter from "../../web/ort/main.ts";
import { launchBrowser } from "./browser.ts";
import { compile, root } from "./bundles.ts";
import { installed } from "./package.ts";
import { serve, withFlippedBit } from "./server.ts";

const POLICY = "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'";

/** Saves a graph as a binary model. With `external`, its weights go into that file. */
function save(name: string, graph: string, external = ""): string {
  const script = `import onnx, sys
path, text, external = sys.argv[1:]
model = onnx.parser.parse_model(text)
for tensor in model.graph.initializer:
    tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name))
onnx.save(model, path, save_as_external_data=bool(external), location=external, size_threshold=0)`;
  if (external) rmSync(join(root, external), { force: true });
  execFileSync("python3", ["-c", script, join(root, name), `<ir_version: 10, opset_import: ["": 21]> ${graph}`, external]);
  return join(root, name);
}

const scaling = (factor: number): string => `g (float[2] x) => (float[2] y) <float[2] w = {${factor}, 1}> { y = Mul(x, w) }`;

const launching = launchBrowser();
const { InferenceSession, Tensor } = (await import(pathToFileURL(join(installed, "index.js")).href)) as typeof Adapter;

async function first(creating: Promise<Adapter.InferenceSession>): Promise<unknown> {
  return (await (await creating).run({ x: new Tensor("float32", [2, 2]) })).y.data[0];
}

await test("takes a path, bytes, part of a buffer or a Blob, and leaves the bytes alone", async () => {
  const bytes = new Uint8Array(readFileSync(save("three.onnx", scaling(3))));
  const padded = Uint8Array.of(9, 9, ...bytes, 9);
  assert.equal(await first(InferenceSession.create(join(root, "three.onnx"))), 6);
  assert.equal(await first(InferenceSession.create(bytes, { threads: 2 })), 6);
  assert.equal(await first(InferenceSession.create(bytes.buffer, { worker: true, compile: { precision: "half" } })), 6);
  assert.equal(await first(InferenceSession.create(padded.buffer, 2, bytes.length)), 6);
  assert.equal(await first(InferenceSession.create(new Blob([bytes]))), 6);
  assert.deepEqual(bytes, padded.slice(2, -1));
  assert.ok(readdirSync(join(root, "sessions/web")).length > 0);
});

await test("takes external data as given, or from beside the model", async () => {
  for (const factor of [4, 5]) {
    const path = save("split.onnx", scaling(factor), "split data.bin");
    const externalData = [{ path: "./split data.bin", data: readFileSync(join(root, "split data.bin")) }];
    assert.equal(await first(InferenceSession.create(path)), 2 * factor);
    assert.equal(await first(InferenceSession.create(readFileSync(path), { externalData })), 2 * factor);
    await assert.rejects(InferenceSession.create(readFileSync(path)), { code: "compile", message: /external data/ });
  }
});

await test("compiles inputs of unknown rank as it meets them", async () => {
  const path = save("any.onnx", "g (float[] x, int64[] axes) => (float[] y) { y = Unsqueeze(x, axes) }");
  const session = await InferenceSession.create(path);
  assert.deepEqual(session.inputMetadata[0], { name: "x", isTensor: true, type: "float32" });
  const dimsOf = async (dims: number[], axes: number[]) => {
    const x = new Tensor("float32", new Float32Array(dims.reduce((a, b) => a * b, 1)), dims);
    return (await session.run({ x, axes: new Tensor("int64", axes) })).y.dims;
  };
  const shapes = await Promise.all([dimsOf([], [0]), dimsOf([2, 3], [1]), dimsOf([4, 5], [0, 3])]);
  assert.deepEqual(shapes, [[1], [2, 1, 3], [1, 4, 5, 1]]);
  await session.release();
  await assert.rejects(dimsOf([], [0]), { code: "released" });
});

await test("gives the compiler's diagnostics, and can be cancelled", async () => {
  const cut = readFileSync("examples/digits/model.onnx").subarray(0, 5000);
  await assert.rejects(InferenceSession.create(cut), { code: "compile", message: /^model\.onnx: the file is truncated/ });
  await assert.rejects(InferenceSession.create(join(root, "absent.onnx")), { code: "download" });
  await assert.rejects(InferenceSession.create(7 as never), { code: "input" });
  await assert.rejects(InferenceSession.create(cut, { signal: AbortSignal.abort("enough") }), /enough/);
});

cpSync(installed, join(root, "kiln"), { recursive: true });
writeFileSync(join(root, "index.html"), '<!doctype html><script type="module" src="page.js"></script>');
writeFileSync(
  join(root, "page.js"),
  `import * as ort from "./kiln/index.js";
  globalThis.first = async (address, asBytes) => {
    const session = await ort.InferenceSession.create(asBytes ? await (await fetch(address)).arrayBuffer() : address);
    const { y } = await session.run({ x: new ort.Tensor("float32", [2, 2]) });
    return y.data[0];
  };`,
);
const server = await serve(root, { "content-security-policy": POLICY });
const browser = await launching;
const page = await browser.newPage();

/** The result on a new visit, and whether that fetched the compiler. */
async function visit(address: string, asBytes = false, origin = server): Promise<[unknown, boolean]> {
  await page.goto(`${origin.origin}/index.html`);
  origin.requests.length = 0;
  const result = await page.evaluate(`first(${JSON.stringify(address)}, ${asBytes})`);
  // What was compiled is stored once the caller has had its turn.
  await page.evaluate(() => new Promise((resume) => setTimeout(resume, 100)));
  await page.evaluate(() => navigator.locks.request("kiln-compiled", () => undefined));
  return [result, origin.requests.some((path) => /kiln\.wasm|compiler\.js/.test(path))];
}

await test("a second visit needs no compiler, until the model or its data changes", async () => {
  for (const factor of [3, 4]) {
    save("site.onnx", scaling(factor), "site.bin");
    save("whole.onnx", scaling(factor));
    for (const compiles of [true, false]) {
      assert.deepEqual(await visit("site.onnx"), [2 * factor, compiles]);
      assert.deepEqual(await visit("whole.onnx", true), [2 * factor, compiles]);
    }
  }
});

await test("nor the model, if its server names the version", async () => {
  const methods: unknown[] = [];
  for (const factor of [5, 6]) {
    save("tagged.onnx", scaling(factor));
    server.answers.set("tagged.onnx", (response, contents) => {
      methods.push(response.req.method);
      response.setHeader("etag", `"${factor}"`).end(contents);
    });
    for (const compiles of [true, false]) assert.deepEqual(await visit("tagged.onnx"), [2 * factor, compiles]);
  }
  assert.deepEqual(methods, ["GET", "HEAD", "HEAD", "GET", "HEAD"]);
});

await test("stored weights that have decayed are compiled again", async () => {
  await page.evaluate(`(async () => {
    const cache = await caches.open("kiln-compiled");
    for (const key of await cache.keys()) {
      if (!key.url.endsWith(".bin")) continue;
      const bytes = new Uint8Array(await (await cache.match(key)).arrayBuffer());
      await cache.put(key, new Response((${String(withFlippedBit)})(bytes, bytes.length - 1)));
    }
  })()`);
  assert.deepEqual(await visit("tagged.onnx"), [12, true]);
});

await test("a model that was compiled ahead of time never needs the compiler, also through a stand-in", async () => {
  compile("ahead", scaling(7));
  writeFileSync(join(root, "ahead/model.onnx"), '\ufeff{ "kiln": "./model.mjs" }\r\n');
  writeFileSync(join(root, "stand-in.onnx"), '{"kiln": "/ahead/model.mjs"}');
  assert.deepEqual(await visit("ahead/model.mjs"), [14, false]);
  assert.deepEqual(await visit("ahead/model.onnx"), [14, false]);
  assert.deepEqual(await visit("stand-in.onnx", true), [14, false]);
});

await test("a page that forbids workers compiles on its own thread", async () => {
  const strict = await serve(root, { "content-security-policy": `${POLICY}; worker-src 'none'` });
  assert.deepEqual(await visit("three.onnx", false, strict), [6, true]);
  strict.close();
});

await test("a script that never arrives ends the wait", async () => {
  async function outcome(address: string, script: string, answered = 0): Promise<string> {
    // A server of its own, as a browser would queue this page's request behind the last one's.
    const stalling = await serve(root);
    stalling.answers.set(script, (response, contents) => answered-- > 0 && response.end(contents));
    await page.goto(`${stalling.origin}/index.html`);
    // Five seconds stand for the 50 of all the attempts.
    await page.evaluate(`{
      const wait = setTimeout;
      globalThis.setTimeout = (resume, delay) => wait(resume, delay === 50000 ? 5000 : delay);
    }`);
    return String(await page.evaluate(`first("${address}").catch(String)`).finally(() => stalling.close()));
  }
  assert.match(await outcome("ahead/model.mjs", "model.mjs"), /cannot read .*model.mjs: nothing arrived/);
  assert.match(await outcome("three.onnx", "compiler.js"), /cannot read .*compiler.js: nothing arrived/);
  assert.match(await outcome("three.onnx", "workers.js"), /cannot read .*workers.js: nothing arrived/);
  // The page has the compiler's script and its worker does not, so the page compiles.
  assert.equal(await outcome("three.onnx", "compiler.js", 1), "6");
});

await browser.close();
server.close();
