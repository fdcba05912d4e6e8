// `npx kiln`, against the native compiler.

import assert from "node:assert/strict";
import { execFile, execFileSync } from "node:child_process";
import { hash } from "node:crypto";
import { closeSync, ftruncateSync, mkdirSync, openSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";

import { compilerPath, hostPath } from "../../web/compiler/paths.ts";
import { KILN, root, table } from "./bundles.ts";
import { installed, NPM } from "./package.ts";

const DIGITS = resolve("examples/digits/model.onnx");
const CASES = readdirSync("tests/cases/field").map((name) => resolve("tests/cases/field", name));

function run(program: string, args: string[]): Promise<{ status: unknown; stdout: string; stderr: string }> {
  return new Promise((done) => {
    execFile(program, args, { cwd: root }, (error, stdout, stderr) => done({ status: error?.code ?? 0, stdout, stderr }));
  });
}
const npx = (...args: string[]) => run(process.execPath, [join(installed, "bin.js"), ...args]);
const native = (...args: string[]) => run(KILN, args);

function contents(folder: string): Record<string, string> {
  const names = readdirSync(join(root, folder));
  return Object.fromEntries(names.map((name) => [name, hash("sha256", readFileSync(join(root, folder, name)))]));
}

function writeModel(name: string, graph: string): string {
  writeFileSync(join(root, name), `<ir_version: 10, opset_import: ["": 21]>\n${graph}`);
  return name;
}

await test("npm finds the command, whose default target is wasm", () => {
  execFileSync(process.execPath, [NPM, "exec", "--offline", "--cache=cache", "--", "kiln", "compile", DIGITS, "-o", "mes modèles"], {
    cwd: root,
  });
  assert.ok("model.relaxed.wasm" in contents("mes modèles"));
});

await test("the package holds no machine code, and its compiler is at most 3 MB gzipped", () => {
  const kinds = new Set(readdirSync(installed, { recursive: true, encoding: "utf8" }).map((name) => /\.\w+$/.exec(name)?.[0]));
  assert.deepEqual([...kinds].filter(Boolean).sort(), [".cjs", ".cts", ".js", ".json", ".ts", ".txt", ".wasm"]);
  const sizes = ["kiln.wasm", "compiler.js"].map((name) => gzipSync(readFileSync(join(installed, name))).length);
  assert.ok(sizes[0] + sizes[1] <= 3e6, String(sizes));
});

await test("both compilers write the same bytes", async () => {
  const words = writeModel(
    "words.onnxtxt",
    `g (string[N] x) => (string[M] y, bool[N] z) {
      y = StringNormalizer<case_change_action = "UPPER">(x) z = RegexFullMatch<pattern = "(?i)\\\\p{Greek}k+">(x) }`,
  );
  const jobs = [
    [DIGITS],
    [DIGITS, "--precision=half", "--instrument"],
    [DIGITS, "--weights=int4", "--max-file-size=8K"],
    [words],
    ...CASES.filter((_, k) => k % 4 === 0).map((folder) => [join(folder, "model.onnx")]),
  ];
  for (const [k, job] of jobs.entries()) {
    const [ours, theirs] = await Promise.all(
      [npx, native].map((kiln, side) => kiln("compile", ...job, "--target=wasm", "-q", "-o", `same/${k}/${side}`)),
    );
    assert.deepEqual(ours, theirs);
    if (k < 4) assert.equal(ours.status, 0, ours.stderr);
    if (ours.status === 0) assert.deepEqual(contents(`same/${k}/0`), contents(`same/${k}/1`), job.join(" "));
  }
});

await test("both give the same diagnostics", async () => {
  writeFileSync(join(root, "cut.onnx"), readFileSync(DIGITS).subarray(0, 5000));
  writeFileSync(join(root, "page.onnx"), "<!doctype html><title>Not found</title>");
  mkdirSync(join(root, "mine"));
  writeFileSync(join(root, "mine/model.mjs"), "export const mine = 1;");
  const nested = (depth: number): string =>
    depth === 0 ? "y = Identity(x)" : `y = If(c) <then_branch = t () => (y) { ${nested(depth - 1)} }, else_branch = e () => (y) { y = Neg(x) }>`;
  for (const args of [
    ["cut.onnx", "-o", "out"],
    ["page.onnx", "-o", "out"],
    ["absent.onnx", "-o", "out", "--json-diagnostics"],
    [writeModel("odd.onnxtxt", "g (float[2] x) => (float[2] y) { y = Rellu(x) }"), "-o", "out"],
    [writeModel("deep.onnxtxt", `g (bool c, float[2] x) => (float[2] y) { ${nested(2000)} }`), "-o", "out"],
    [DIGITS, "-o", "mine"],
    [DIGITS, "-o", "out", "--precison=half"],
  ]) {
    const [ours, theirs] = await Promise.all([npx, native].map((kiln) => kiln("compile", "--target=wasm", ...args)));
    assert.deepEqual(ours, theirs);
    assert.notEqual(ours.status, 0);
  }
});

await test("refuses another target, and a model of more than 1.5 GB", async () => {
  assert.match((await npx("compile", DIGITS, "-o", "out", "--target=native")).stderr, /only WebAssembly/);
  const file = openSync(join(root, "huge.onnx"), "w");
  ftruncateSync(file, 1.6e9);
  closeSync(file);
  assert.match((await npx("compile", "huge.onnx", "-o", "out")).stderr, /takes 1600 MB, but .* at most 1500 MB/);
});

await test("two compiles into one folder leave one whole bundle", async () => {
  const models = [1, 2].map((first) => writeModel(`table${first}.onnxtxt`, table(first)));
  const compile = (model: string, folder: string) => npx("compile", model, "--name=model", "-o", folder);
  await Promise.all(models.map((model, k) => compile(model, `alone${k}`)));
  // As a compile that was killed leaves it.
  mkdirSync(join(root, "both"));
  writeFileSync(join(root, "both/.kiln-lock"), `${2 ** 30} 0 ${Date.now()} 0.5\n`);
  await Promise.all(models.map((model) => compile(model, "both")));
  assert.ok([0, 1].some((k) => JSON.stringify(contents(`alone${k}`)) === JSON.stringify(contents("both"))));
});

await test("inspect, run, test and bench work", async () => {
  assert.match((await npx("inspect", DIGITS)).stdout, /Conv x\d[^]*compiles +yes/);
  const input = ["--target=wasm", `--input=image=${resolve("examples/digits/seven.npy")}`];
  assert.deepEqual(await npx("run", DIGITS, ...input), await native("run", DIGITS, ...input));
  assert.match((await npx("bench", DIGITS, "--threads=2", "--profile")).stdout, /Conv/);
  const { status, stdout } = await npx("test", ...CASES, "absent");
  assert.equal(status, 1);
  assert.deepEqual(stdout.split("\n").filter((line) => !line.startsWith("ok")).map((line) => basename(line)), [
    "FAIL absent: expected a folder with model.onnx and test_data_set_0",
    `${CASES.length} passed, 1 failed`,
    "",
  ]);
});

await test("Windows' paths reach the compiler as POSIX ones, and come back", () => {
  for (const [windows, posix] of [
    ["C:\\models\\a b.onnx", "/C:/models/a b.onnx"],
    ["d:\\", "/d:/"],
    ["\\\\server\\share\\a.onnx", "/UNC/server/share/a.onnx"],
    ["..\\a.onnx", "../a.onnx"],
  ]) {
    assert.equal(compilerPath(windows, true), posix);
    assert.equal(hostPath(posix, true), windows);
  }
  assert.equal(compilerPath("--input=x=C:\\x.npy", true), "--input=x=/C:/x.npy");
  assert.equal(compilerPath("\\\\?\\C:\\a", true), "/C:/a");
  assert.equal(hostPath("/C:", true), "C:\\");
  assert.equal(compilerPath("a\\b", false), "a\\b");
});
