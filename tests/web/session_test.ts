// onnxruntime-web's API, from a bundle's folder and from the npm tarball.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";

import { env as ortEnv, Tensor as OrtTensor } from "onnxruntime-web";
import ts from "typescript";

import type * as Adapter from "../../web/ort/main.ts";
import { compile, root } from "./bundles.ts";
import "./package.ts";

const PROGRAM = `
import * as ort from "kiln-web";

ort.env.wasm.wasmPaths = "ignored/";
ort.env.wasm.numThreads = 2;
ort.env.webgpu.powerPreference = "low-power";
ort.env.webgpu.profiling.mode = "off";
const options: ort.InferenceSession.SessionOptions = {
  executionProviders: [{ name: "webgpu", preferredLayout: "NHWC" }, "wasm"],
  graphOptimizationLevel: "all",
};
const session: ort.InferenceSession = await ort.InferenceSession.create("pair/model.mjs", options);
const x: ort.TypedTensor<"float32"> = new ort.Tensor("float32", [1, -2], [2]);
export const type: ort.Tensor.Type = x.type;
const feeds: ort.InferenceSession.FeedsType = { x };
const first: number = x.data[0];
const { negated }: ort.InferenceSession.ReturnType = await session.run(feeds);
const model = await ort.load("pair/model.mjs");
console.log(first, negated.data.join(), model.outputNames.join());
`;

const RELEASED_PROGRAM = `
import * as ort from "kiln-web";

for (const worker of [false, true]) {
  const session = await ort.InferenceSession.create("released/model.mjs", { worker });
  console.log((await session.run({ x: new ort.Tensor("float32", [2]) })).y.data.join());
}
`;

const folder = compile(
  "pair",
  "g (float[N] x) => (float[N] negated, int64[1] shape) { negated = Neg(x) shape = Shape(x) }",
);
const { env, InferenceSession, Tensor } = (await import(
  pathToFileURL(join(folder, "model.ort.mjs")).href
)) as typeof Adapter;

await test("a Tensor is made as onnxruntime-web's is", () => {
  const forms = [
    ["float32", [1, 2], [2, 1]],
    ["int64", [1, 2n]],
    ["bool", [true], []],
    ["uint4", Uint8Array.of(0x21, 3), [3]],
    [Int16Array.of(4, 5), [1, 2]],
    [["a", "b"]],
    [[true, false]],
  ];
  for (const form of forms) {
    const [ours, theirs] = [Tensor, OrtTensor].map((type) => {
      const tensor = Reflect.construct(type, form) as Adapter.Tensor;
      return [tensor.type, tensor.data, tensor.dims, tensor.size, tensor.location];
    });
    assert.deepEqual(ours, theirs);
  }
  assert.throws(() => new Tensor("float32", [1], [2]), /does not fit/);
});

await test("a session gives the outputs that are asked for", async () => {
  const session = await InferenceSession.create(join(folder, "model.mjs"));
  const feeds = { x: new OrtTensor("float32", [1, -2]) };
  const negated = new Tensor("float32", [-1, 2]);
  const shape = new Tensor("int64", [2]);
  assert.deepEqual(await session.run(feeds, { logSeverityLevel: 3 }), { negated, shape });
  assert.deepEqual(await session.run(feeds, ["shape"]), { shape });
  const target = new Tensor("float32", [0, 0]);
  assert.deepEqual(await session.run(feeds, { negated: target }), { negated });
  assert.deepEqual(target, negated);
  await assert.rejects(session.run(feeds, { shape: target }), /"shape" needs a tensor of type int64/);
  await assert.rejects(session.run(feeds, ["sum"]), /no output "sum"/);
  await session.release();
  await assert.rejects(session.run(feeds), { code: "released" });
});

await test("a session that asks only for a GPU is told that it runs on the CPU", async (t) => {
  const { mock } = t.mock.method(console, "warn", () => undefined);
  for (const executionProviders of [["webgpu", "wasm"], [], [{ name: "webgpu" }, "webnn"]]) {
    await InferenceSession.create(join(folder, "model.mjs"), { executionProviders });
  }
  const warnings = mock.calls.map((call) => String(call.arguments[0]));
  assert.deepEqual(warnings, ["Kiln has no webgpu or webnn provider, so this session runs on the CPU."]);
});

await test("the versions are those of the onnxruntime-web that it is compared with", () => {
  assert.equal(env.versions.web, ortEnv.versions.web);
});

await test("a bundle's own copy says that a model must be compiled", async () => {
  await assert.rejects(InferenceSession.create("examples/digits/model.onnx"), /kiln compile/);
  await assert.rejects(InferenceSession.create(join(folder, "absent.mjs")), { code: "download" });
});

const node = (...command: string[]): string =>
  String(execFileSync(process.execPath, command, { cwd: root }));

await test("a released bundle loads through the tarball, and its description in today's workers", () => {
  const released = join(root, "released");
  mkdirSync(released);
  for (const [from, to] of [["loader", "mjs"], ["wasm", "wasm"], ["weights.bin", "weights.bin"]]) {
    copyFileSync(`tests/formats/released/version1.${from}`, join(released, `model.${to}`));
  }
  copyFileSync(join(folder, "model.workers.mjs"), join(released, "model.workers.mjs"));
  writeFileSync(join(root, "released.mjs"), RELEASED_PROGRAM);
  assert.equal(node("released.mjs"), "2,6,10\n2,6,10\n");
});

await test("the tarball type-checks and runs outside the checkout", () => {
  const file = join(root, "program.mts");
  writeFileSync(file, PROGRAM);
  const options = { strict: true, module: ts.ModuleKind.NodeNext, types: [], skipDefaultLibCheck: true };
  const program = ts.createProgram([file], options);
  assert.deepEqual(ts.getPreEmitDiagnostics(program).map(({ messageText }) => messageText), []);
  program.emit();
  assert.equal(node("program.mjs"), "1 -1,2 negated,shape\n");
});
