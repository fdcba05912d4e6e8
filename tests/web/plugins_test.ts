// `import { load } from "./model.onnx"`, in each bundler, for a browser and for Node.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import * as esbuild from "esbuild";
import { rollup } from "rollup";
import ts from "typescript";
import * as vite from "vite";
import webpack, { type Configuration } from "webpack";

import { launchBrowser } from "./browser.ts";
import { root, table } from "./bundles.ts";
import "./package.ts";
import { serve } from "./server.ts";

// Small parts make more files to find.
const OPTIONS = { compile: { maxFileSize: "150K" } };

const launching = launchBrowser();
const require = createRequire(join(root, "config.cjs"));
const plugin = <Plugin>(name: string): Plugin => (require(`kiln-web/${name}`) as (options: object) => Plugin)(OPTIONS);
const write = (name: string, text: string): void => writeFileSync(join(root, name), text);
const writeModel = (first: number): void => write("model.onnx", `<ir_version: 10, opset_import: ["": 21]> ${table(first)}`);

writeModel(1);
write(
  "main.js",
  `import { load } from "./model.onnx";
  const x = { type: "float32", data: Float32Array.of(2), dims: [1] };
  globalThis.result = Promise.all([false, true].map(async (worker) => (await (await load({ worker })).run({ x })).y.data.at(-1)));
  if (!globalThis.document) result.then((values) => console.log(values.join()));`,
);
write("index.html", '<!doctype html><script type="module" src="./main.js"></script>');
process.chdir(root);
const server = await serve(root);
const browser = await launching;
const page = await browser.newPage();

async function resultAt(address: string): Promise<string> {
  await page.goto(address);
  return String(await page.evaluate("result"));
}

function inBrowser(folder: string, type = "module"): Promise<string> {
  write(`${folder}.html`, `<!doctype html><script type="${type}" src="${folder}/main.js"></script>`);
  return resultAt(`${server.origin}/${folder}.html`);
}

const inNode = (file: string): string => String(execFileSync(process.execPath, [join(root, file)], { cwd: "/" })).trim();
const EXPECTED = "100000,100000";

await test("Vite, for a browser and for a server", async () => {
  const config = { root, base: "./", logLevel: "error" as const, plugins: [plugin<vite.Plugin>("vite")] };
  await vite.build({ ...config, build: { outDir: "vite" } });
  assert.equal(await resultAt(`${server.origin}/vite/index.html`), EXPECTED);
  await vite.build({ ...config, build: { outDir: "vite-ssr", ssr: "main.js" } });
  assert.equal(inNode("vite-ssr/main.js"), EXPECTED);
});

await test("Rollup", async () => {
  const bundle = await rollup({ input: "main.js", plugins: [plugin("rollup")] });
  await bundle.write({ dir: "rollup" });
  assert.equal(await inBrowser("rollup"), EXPECTED);
  assert.equal(inNode("rollup/main.js"), EXPECTED);
});

await test("esbuild, in each format", async () => {
  const common = { absWorkingDir: root, entryPoints: ["main.js"], bundle: true, plugins: [plugin<esbuild.Plugin>("esbuild")] };
  await esbuild.build({ ...common, outdir: "esm", format: "esm" });
  assert.equal(await inBrowser("esm"), EXPECTED);
  assert.equal(inNode("esm/main.js"), EXPECTED);
  await esbuild.build({ ...common, outdir: "iife" });
  assert.equal(await inBrowser("iife", "text/javascript"), EXPECTED);
  await esbuild.build({ ...common, outfile: "cjs/main.cjs", platform: "node" });
  assert.equal(inNode("cjs/main.cjs"), EXPECTED);
});

await test("webpack, also as Next.js sets it up for a server", async () => {
  const pack = async (config: Configuration): Promise<void> => {
    const compiler = webpack({ context: root, entry: "./main.js", plugins: [plugin("webpack")], ...config });
    const stats = await promisify(compiler.run.bind(compiler))();
    assert.ok(!stats?.hasErrors() && !stats?.hasWarnings(), stats?.toString());
  };
  for (const mode of ["development", "production"] as const) {
    await pack({ mode, output: { path: join(root, mode) } });
    assert.equal(await inBrowser(mode, "text/javascript"), EXPECTED);
  }
  await pack({
    mode: "production",
    target: "node20",
    module: { parser: { javascript: { url: "relative" } } },
    output: { path: join(root, "next"), filename: "api/route.cjs", publicPath: "/_next/" },
  });
  assert.equal(inNode("next/api/route.cjs"), EXPECTED);
});

await test("all of those compiled the model once, and wrote its types", () => {
  const cache = join(root, "node_modules/.cache/kiln");
  const [folder, ...others] = readdirSync(cache);
  assert.deepEqual(others, []);
  assert.ok(statSync(join(cache, folder, "model.mjs")).mtimeMs <= statSync(join(root, "vite/index.html")).mtimeMs);

  write(
    "typed.ts",
    `import kiln from "kiln-web/vite"; import { load } from "./model.onnx";
    kiln({ compile: { precision: "half" } });
    const y: Float32Array = (await (await load()).run({ x: { type: "float32", data: Float32Array.of(2), dims: [1] } })).y.data;
    (await load()).run({ z: y });`,
  );
  const options = { strict: true, module: ts.ModuleKind.Preserve, target: ts.ScriptTarget.ES2022, types: [], skipDefaultLibCheck: true };
  const faults = ts.getPreEmitDiagnostics(ts.createProgram([join(root, "typed.ts")], options));
  assert.match(faults.map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, "")).join("\n"), /^[^\n]*'z' does not exist[^\n]*$/);
});

await test("Vite's development server follows a change of the model", async () => {
  const development = await vite.createServer({
    root,
    logLevel: "error",
    plugins: [plugin<vite.Plugin>("vite")],
    optimizeDeps: { entries: ["index.html"] },
    server: { host: "127.0.0.1", port: 0 },
  });
  try {
    await development.listen();
    assert.equal(await resultAt(development.resolvedUrls?.local[0] ?? ""), EXPECTED);
    const reloading = page.waitForNavigation();
    writeModel(2);
    await reloading;
    assert.equal(String(await page.evaluate("result")), "100002,100002");
  } finally {
    await development.close();
  }
});

await test("a bad model fails the build with the compiler's diagnostic, and types that are not Kiln's stay", async () => {
  const build = (file: string) =>
    esbuild.build({
      stdin: { contents: `export * from "./${file}"`, resolveDir: root },
      bundle: true,
      outdir: "other",
      format: "esm",
      logLevel: "silent",
      plugins: [plugin<esbuild.Plugin>("esbuild")],
    });
  write("bad.onnx", "<!doctype html>");
  await assert.rejects(build("bad.onnx"), /bad\.onnx: .*(HTML|web page)/);
  await assert.rejects(build("model.onnx?precision=some"), /--precision/);
  write("model.onnx.d.ts", "// Mine.");
  await build("model.onnx");
  assert.equal(readFileSync(join(root, "model.onnx.d.ts"), "utf8"), "// Mine.");
});

await browser.close();
server.close();
