// The digit classifier in a real browser, under a strict Content-Security-Policy.

import assert from "node:assert/strict";
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { afterEach, test } from "node:test";
import { promisify } from "node:util";

import { build as vite } from "vite";
import webpack from "webpack";

import { openTab } from "./browser.ts";
import { compile, compileFile } from "./bundles.ts";
import { dropping, restOf, serve, type Server, withFlippedBit } from "./server.ts";

const PAGES = "tests/web/pages";
const POLICY = {
  "content-security-policy": "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'",
};
const ISOLATION = {
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-embedder-policy": "require-corp",
};

/** WebKit has no relaxed SIMD. */
const BEST = process.env.WEBKIT ? "wasm" : "relaxed.wasm";

const launching = openTab();
const folder = compileFile("digits", "examples/digits/model.onnx");

function copyIn(path: string): void {
  writeFileSync(join(folder, basename(path)), readFileSync(path));
}

function addPage(name: string, script: string): void {
  const html = `<!doctype html><script type="module" src="./${script}"></script>`;
  writeFileSync(join(folder, `${name}.html`), html);
}

copyIn("examples/digits/seven.npy");
for (const script of readdirSync(PAGES)) {
  copyIn(join(PAGES, script));
  addPage(basename(script, ".js"), script);
}

const ordinary = await serve(folder, POLICY);
const isolated = await serve(folder, { ...POLICY, ...ISOLATION });
const page = await launching;

afterEach(() => {
  ordinary.answers.clear();
  isolated.answers.clear();
});

/** What the page shows. */
async function visit(server: Server, name: string, options: object = {}): Promise<string> {
  server.requests.length = 0;
  await page.goto(`${server.origin}/${name}.html?options=${JSON.stringify(options)}`);
  return page.evaluate(async () => {
    while (!document.querySelector("output")) await new Promise((resume) => setTimeout(resume, 10));
    return String(document.querySelector("output")?.textContent);
  });
}

/** Which of the model's files, but for the loader, the last visit asked for. */
function fetched({ requests }: Server): string[] {
  const endings = requests.flatMap((path) => /^\/model\.(?!mjs)(.*)/.exec(path)?.[1] ?? []);
  return [...new Set(endings)].sort();
}

await test("picks relaxed SIMD, unless results must be the same everywhere", async () => {
  assert.equal(await visit(ordinary, "plain"), "7 on 1");
  assert.deepEqual(fetched(ordinary), [BEST, "weights.bin"]);
  assert.equal(await visit(ordinary, "plain", { deterministic: true }), "7 on 1");
  assert.deepEqual(fetched(ordinary), ["wasm", "weights.bin"]);
});

await test("copes with a wrong MIME type, and names an error page", async () => {
  ordinary.answers.set(".wasm", (response, contents) =>
    response.setHeader("content-type", "text/plain").end(contents),
  );
  assert.equal(await visit(ordinary, "plain"), "7 on 1");
  ordinary.answers.set(".bin", (response) => response.end("<!doctype html>"));
  assert.match(await visit(ordinary, "plain", { worker: true }), /KilnError: .*bin is an HTML page/);
});

await test("caches whole weights across visits, and never damaged ones", async () => {
  ordinary.answers.set(".bin", (response, contents) => response.end(contents.subarray(0, 99)));
  assert.match(await visit(ordinary, "plain", { cache: true, retries: 0 }), /KilnError: .* is truncated/);
  ordinary.answers.set(".bin", (response, contents) => response.end(withFlippedBit(contents, 999)));
  assert.match(await visit(ordinary, "plain", { cache: true }), /KilnError: .* is damaged/);
  assert.equal(await page.evaluate(async () => (await (await caches.open("kiln")).keys()).length), 0);
  ordinary.answers.clear();
  assert.equal(await visit(ordinary, "plain", { cache: true }), "7 on 1");
  assert.deepEqual(fetched(ordinary), [BEST, "weights.bin"]);
  assert.equal(await visit(ordinary, "plain", { cache: true }), "7 on 1");
  assert.deepEqual(fetched(ordinary), [BEST]);
});

await test("replaces cached weights that have decayed", async () => {
  assert.equal(await visit(ordinary, "plain", { cache: true }), "7 on 1");
  await page.evaluate(async () => {
    const cache = await caches.open("kiln");
    for (const key of await cache.keys()) {
      const bytes = new Uint8Array(await ((await cache.match(key)) as Response).arrayBuffer());
      await cache.put(key, new Response(bytes.fill(0, bytes.length / 2)));
    }
  });
  for (const files of [[BEST, "weights.bin"], [BEST]]) {
    assert.equal(await visit(ordinary, "plain", { cache: true }), "7 on 1");
    assert.deepEqual(fetched(ordinary), files);
  }
});

await test("resumes weights that were cut short", async () => {
  const ranges: unknown[] = [];
  ordinary.answers.set(".bin", (response, contents) => {
    if (ranges.push(response.req.headers.range) === 1) dropping(100_000)(response, contents);
    else response.end(restOf(response, contents));
  });
  assert.equal(await visit(ordinary, "plain"), "7 on 1");
  assert.equal(ranges.length, 2);
  assert.match(String(ranges[1]), /^bytes=\d+-$/);
});

await test("takes a Response, a Blob or a stream", async () => {
  assert.equal(await visit(ordinary, "contents"), "7 on 1,7 on 1,7 on 1");
  assert.equal(await visit(ordinary, "contents", { worker: true }), "7 on 1,7 on 1,7 on 1");
});

await test("under a bundler's names, a deployment's cached parts replace the last one's", async () => {
  const stored = (): Promise<string[]> =>
    page.evaluate(async () => (await (await caches.open("kiln")).keys()).map(({ url }) => url));
  assert.equal(await visit(ordinary, "plain", { cache: true }), "7 on 1");
  const others = await stored();
  for (const options of [["--max-file-size=50K"], ["--max-file-size=45K", "--disable-pass=winograd"]]) {
    const root = compileFile("digits/deployed", "examples/digits/model.onnx", ...options);
    for (const file of ["plain.html", "plain.js", "report.js"]) copyFileSync(join(folder, file), join(root, file));
    const input = join(root, "plain.html");
    await vite({ root, base: "./", logLevel: "error", build: { rollupOptions: { input } } });
    const parts = readdirSync(root).filter((file) => file.endsWith(".bin")).length;
    assert.ok(parts > 1);
    for (const downloads of [parts, 0]) {
      assert.equal(await visit(ordinary, "deployed/dist/plain", { cache: true }), "7 on 1");
      assert.equal(ordinary.requests.filter((path) => path.endsWith(".bin")).length, downloads);
    }
    const now = await stored();
    assert.equal(now.length, others.length + parts);
    assert.ok(others.every((key) => now.includes(key)));
  }
});

await test("uses threads only where the page is isolated", async () => {
  assert.equal(await visit(ordinary, "plain", { threads: 2 }), "7 on 1");
  assert.deepEqual(fetched(ordinary), [BEST, "weights.bin"]);
  assert.equal(await visit(isolated, "plain", { threads: 2, cache: true }), "7 on 2");
  assert.deepEqual(fetched(isolated), [`threads.${BEST}`, "weights.bin", "workers.mjs"]);
});

await test("an isolated page without shared memory gets one thread", async () => {
  isolated.answers.set("plain.js", (response, contents) =>
    response.end(`delete globalThis.SharedArrayBuffer; ${String(contents)}`),
  );
  assert.equal(await visit(isolated, "plain", { threads: 2 }), "7 on 1");
});

await test("uses threads unasked, if the model is large", async () => {
  assert.equal(await visit(isolated, "plain"), "7 on 1");
  compile("digits/heavy", "g (float[512,512] x) => (float[512,512] y) { y = MatMul(x, x) }");
  const threads = await visit(isolated, "heavy");
  assert.equal(Number(threads), Math.min(4, await page.evaluate(() => navigator.hardwareConcurrency)));
});

await test("runs in Kiln's worker or the page's own, with threads too", async () => {
  const options = { worker: true, weights: "model.weights.bin" };
  assert.equal(await visit(ordinary, "plain", options), "7 on 1");
  assert.equal(await visit(isolated, "plain", { worker: true, threads: 2 }), "7 on 2");
  assert.equal(await visit(isolated, "own_worker", { threads: 2 }), "7 on 2");
});

await test("where workers are forbidden, threads fall back and a worker is refused", async () => {
  isolated.answers.set(".html", (response, contents) =>
    response.setHeader("content-security-policy", "worker-src 'none'").end(contents),
  );
  assert.equal(await visit(isolated, "plain", { threads: 2 }), "7 on 1");
  assert.match(await visit(isolated, "plain", { worker: true }), /KilnError: cannot run .* worker/);
});

await test("a workers' script that never arrives ends the wait", async () => {
  // The page imports the script, and then each worker asks for it.
  async function visitAnswering(count: number, options: object): Promise<string> {
    // A server of its own, as a browser would queue this page's request behind the last one's.
    const server = await serve(folder, { ...POLICY, ...ISOLATION });
    server.answers.set("workers.mjs", (response, contents) => count-- > 0 && response.end(contents));
    return visit(server, "late", { ...options, retries: 0, stallTimeout: 5000 }).finally(() => server.close());
  }
  assert.equal(await visitAnswering(1, { threads: 2 }), "7 on 1");
  assert.match(await visitAnswering(1, { worker: true }), /cannot run .* worker: nothing arrived/);
  assert.match(await visitAnswering(0, { worker: true }), /cannot read .*workers.mjs: nothing arrived/);
});

await test("loads and releases over and over", async () => {
  assert.equal(await visit(ordinary, "repeat", { times: 100 }), "7 on 1");
  assert.equal(await visit(isolated, "repeat", { times: 5, threads: 2 }), "7 on 2");
});

await test("the folder may be on another origin", async (t) => {
  const site = await serve(folder, ISOLATION);
  const store = await serve(folder, { "access-control-allow-origin": "*" });
  t.after(() => [site, store].forEach((server) => server.close()));
  const options = { from: `${store.origin}/model.mjs`, worker: true, threads: 2 };
  assert.equal(await visit(site, "elsewhere", options), "7 on 2");
});

await test("a binding runs in an audio worklet", async () => {
  assert.equal(await visit(ordinary, "worklet"), "7");
});

await test("code for onnxruntime-web runs", async () => {
  assert.equal(await visit(ordinary, "session"), "7");
});

await test("a Vite production build needs no configuration", async () => {
  const input = ["plain.html", "session.html"].map((name) => join(folder, name));
  await vite({ root: folder, base: "./", logLevel: "error", build: { rollupOptions: { input } } });
  assert.equal(await visit(ordinary, "dist/plain"), "7 on 1");
  assert.equal(await visit(isolated, "dist/plain", { worker: true, threads: 2 }), "7 on 2");
  assert.deepEqual(fetched(isolated), []);
  assert.equal(await visit(ordinary, "dist/session"), "7");
});

await test("nor does webpack", async () => {
  const compiler = webpack({
    mode: "production",
    context: folder,
    entry: { plain: "./plain.js", session: "./session.js" },
    output: { path: join(folder, "packed") },
  });
  const stats = await promisify(compiler.run.bind(compiler))();
  assert.ok(!stats?.hasErrors() && !stats?.hasWarnings(), stats?.toString());
  addPage("packed/plain", "plain.js");
  addPage("packed/session", "session.js");
  assert.equal(await visit(ordinary, "packed/plain"), "7 on 1");
  assert.equal(await visit(isolated, "packed/plain", { worker: true, threads: 2 }), "7 on 2");
  assert.deepEqual(fetched(isolated), []);
  assert.equal(await visit(ordinary, "packed/session"), "7");
});

await test("the C example, linked by emcc, runs", async () => {
  copyIn(`${process.env.EMSCRIPTEN_EXAMPLE}/classify.mjs`);
  copyIn(`${process.env.EMSCRIPTEN_EXAMPLE}/classify.wasm`);
  assert.equal(await visit(ordinary, "emscripten"), "7");
});

await page.close();
ordinary.close();
isolated.close();
