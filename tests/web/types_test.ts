import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import ts from "typescript";

import { compile } from "./bundles.ts";

const PROGRAM = `
import { load } from "./model.mjs";

const model = await load({ onProgress: ({ loaded, total }) => loaded / total });
const half = { type: "float16", data: new Uint16Array(1), dims: [1] } as const;
const outputs = await model.run({ "*/ x": half, list: [half] });
export const where: BigInt64Array = outputs.where.data;
export const list: readonly number[] | undefined = outputs.list[0]?.dims;
// @ts-expect-error: there is no such output
outputs.logits;
// @ts-expect-error: an input is missing
model.runSync({ list: [] });
// @ts-expect-error: the type is wrong
model.runSync({ "*/ x": { type: "float32", data: new Float32Array(1), dims: [1] }, list: [] });
`;

await test("TypeScript knows the model's inputs and outputs", () => {
  const folder = compile(
    "typed",
    `g (float16[N] "*/ x", seq(float16[?]) list, optional(float[1]) maybe)
      => (int64[1,?] where, int64[1,?] where, seq(float16[?]) list) { where = NonZero("*/ x") }`,
  );
  const file = join(folder, "program.mts");
  writeFileSync(file, PROGRAM);
  const options = { strict: true, module: ts.ModuleKind.NodeNext, types: [], skipDefaultLibCheck: true };
  const messages = ts
    .getPreEmitDiagnostics(ts.createProgram([file], options))
    .map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, "\n"));
  assert.deepEqual(messages, []);
});
