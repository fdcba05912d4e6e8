// Operators that the caller supplies.

import assert from "node:assert/strict";
import { test } from "node:test";

import type { Operator } from "../../web/loader/api.ts";
import { compileFile, floats, loaderOf } from "./bundles.ts";

const load = await loaderOf(
  compileFile(
    "supplied",
    "tests/native/models/supplied.onnxtxt",
    "--operator=example.RowSums=row_sums",
    "--operator=Label=label",
  ),
);
const x = floats([-1, -2, -3, -4, -5, -6], [2, 3]);

const rowSums: Operator = ({ inputs: [input], outputs: [output], attributes }) => {
  assert.deepEqual(attributes, { scale: 0.5, unused: [1, 2] });
  const { data, dims } = input as ReturnType<typeof floats>;
  const sums = output?.data as Float32Array;
  sums.fill(0);
  data.forEach((value, i) => {
    const row = Math.floor(i / (dims[1] ?? 1));
    sums[row] = (sums[row] ?? 0) + value * attributes.scale;
  });
};

const label: Operator = ({ inputs: [input], outputs: [output], attributes }) => {
  (input?.data as Float32Array).forEach((value, i) => {
    (output?.data as string[])[i] = (attributes.names as string[])[Number(value > 5)] ?? "";
  });
};

await test("an operator gets its tensors, their shapes and its attributes", async () => {
  const model = await load({ operators: { row_sums: rowSums, label } });
  assert.deepEqual(await model.run({ x }), {
    y: floats([-3, -7.5]),
    labels: { type: "string", data: ["low", "eight ch"], dims: [2] },
  });
  assert.deepEqual((await model.run({ x: floats([], [0, 3]) })).y, floats([]));
});

await test("a missing operator fails the load", async () => {
  await assert.rejects(load({ operators: { label } }), { code: "input", message: /"row_sums"/ });
});

await test("an operator's failure names its node, and the model stays usable", async () => {
  let current = rowSums;
  const model = await load({ operators: { row_sums: (call) => current(call), label } });
  const cause = new Error("no");
  current = () => {
    throw cause;
  };
  await assert.rejects(model.run({ x }), { code: "run", message: /node "sums"/, cause });
  current = () => Promise.resolve();
  await assert.rejects(model.run({ x }), { code: "run" });
  current = ({ outputs }) => (outputs[0] = floats([1, 2]));
  await assert.rejects(model.run({ x }), { code: "run" });
  current = rowSums;
  assert.deepEqual((await model.run({ x })).y, floats([-3, -7.5]));
});
