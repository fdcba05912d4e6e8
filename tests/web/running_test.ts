// What crosses the JavaScript API, and what a loaded model promises.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Tensor as OrtTensor } from "onnxruntime-web";

import type { Tensor } from "../../web/loader/api.ts";
import { compile, floats, loaderOf, loadGraph, longs } from "./bundles.ts";

type Floats = Tensor<"float32", Float32Array>;

const loadAdd = await loaderOf(
  compile("add", "g (float[N,2] a, float[N,2] b) => (float[N,2] sum) { sum = Add(a, b) }"),
);
const row = floats([1, 2], [1, 2]);
const doubled = { sum: floats([2, 4], [1, 2]) };

function rows(count: number): Floats {
  return { type: "float32", data: new Float32Array(2 * count).fill(1), dims: [count, 2] };
}

await test("describes itself, and takes onnxruntime-web's tensors", async () => {
  const model = await loadAdd();
  assert.deepEqual([model.inputNames, model.outputNames], [["a", "b"], ["sum"]]);
  assert.deepEqual(model.outputMetadata, [
    { name: "sum", isTensor: true, type: "float32", shape: ["N", 2] },
  ]);
  const theirs = new OrtTensor("float32", [1, 2], [1, 2]);
  assert.deepEqual(await model.run({ a: theirs, b: theirs }), doubled);
});

await test("says what is wrong with an input, and stays usable", async () => {
  const model = await loadAdd();
  const wrong: [Record<string, unknown>, RegExp][] = [
    [{ a: row }, /input "b" is missing/],
    [{ a: row, b: row, c: row }, /no input "c"; the model has \["a","b"\]/],
    [{ a: row, b: [1, 2] }, /"b" must be a tensor/],
    [{ a: row, b: longs([1n, 2n], [1, 2]) }, /type float32, but has int64/],
    [{ a: row, b: { ...row, data: [1, 2] } }, /Float32Array, but has Array/],
    [{ a: row, b: floats([1, 2, 3], [1, 2]) }, /length 3, but dims \[1,2\] need 2/],
    [{ a: row, b: floats([1, 2], [-1, -2]) }, /not all sizes/],
    [{ a: row, b: floats([1, 2]) }, /must have dims \[N,2\], but has \[2\]/],
    [{ a: row, b: floats([1, 2, 3], [1, 3]) }, /must have dims \[N,2\], but has \[1,3\]/],
  ];
  for (const [inputs, message] of wrong) {
    await assert.rejects(model.run(inputs), { name: "KilnError", code: "input", message });
    assert.deepEqual(await model.run({ a: row, b: row }), doubled);
  }
});

await test("takes one name for different sizes, unless the model cannot", async () => {
  const add = await loadAdd();
  assert.deepEqual(add.inputMetadata[1]?.shape, ["N", 2]);
  assert.deepEqual(await add.run({ a: row, b: rows(2) }), { sum: floats([2, 3, 2, 3], [2, 2]) });
  const dot = await loadGraph("dot", "g (float[N] a, float[N] b) => (float y) { y = MatMul(a, b) }");
  await assert.rejects(dot.run({ a: floats([1]), b: floats([1, 2]) }), /with N = 1, but has \[2\]/);
});

await test("takes one element for a scalar, and gives each run's own rank", async () => {
  const graph = "g (float[B,1] x, float k) => (float[B] y) { p = Mul(x, k) y = Squeeze(p) }";
  const model = await loadGraph("squeeze", graph);
  const k = floats([2]);
  assert.deepEqual(await model.run({ x: floats([1, 2], [2, 1]), k }), { y: floats([2, 4]) });
  assert.deepEqual(await model.run({ x: floats([3], [1, 1]), k }), { y: floats([6], []) });
  await assert.rejects(model.run({ x: floats([3], [1, 1]), k: row }), /must have dims \[\]/);
});

await test("outputs survive growth and overlapping runs", async () => {
  const model = await loadAdd();
  const counts = [1, 300_000, 0, 2];
  const results = await Promise.all(counts.map((n) => model.run({ a: rows(n), b: rows(n) })));
  counts.forEach((n, i) => {
    assert.deepEqual(results[i], { sum: { ...rows(n), data: rows(n).data.fill(2) } });
  });
});

await test("a binding runs in place, follows growth and ends with its model", async () => {
  const model = await loadAdd();
  assert.throws(() => model.bind(), /"N" needs a size/);
  assert.throws(() => model.bind({ N: 0.5 }), { code: "input" });
  assert.throws(() => model.bind({ N: 2 ** 29 }), { name: "KilnError" });
  const binding = model.bind({ N: 1 });
  const { a, b } = binding.inputs as Record<"a" | "b", Floats>;
  a.data.set([1, 2]);
  await model.run({ a: rows(300_000), b: rows(300_000) });
  b.data.set([10, 20]);
  binding.run();
  assert.deepEqual({ ...(binding.outputs.sum as Floats) }, floats([11, 22], [1, 2]));
  assert.deepEqual(model.runSync({ a, b: a }), doubled);

  await model.release();
  assert.throws(() => a.data, { code: "released" });
  await assert.rejects(model.run({ a: row, b: row }), { code: "released" });
});

await test("a binding carries state from run to run, also as it grows", async () => {
  const graph = `g (float[1] x, float[1] sum, float[T] log) => (float[1] total, float[?] longer) {
    total = Add(sum, x)
    longer = Concat<axis = 0>(log, total)
  }`;
  const load = await loaderOf(compile("state", graph, "--state=sum=total", "--state=log=longer"));
  const binding = (await load()).bind({ T: 0 });
  const { x, sum } = binding.inputs as Record<"x" | "sum", Floats>;
  const { total, longer } = binding.outputs as Record<"total" | "longer", Floats>;
  const expected = [];
  for (let T = 0; T < 100; T++) {
    binding.resize({ T });
    x.data[0] = T;
    binding.run();
    expected.push((T * (T + 1)) / 2);
  }
  assert.throws(() => {
    binding.resize({ T: -1 });
  }, /"T" must be from 0/);
  assert.deepEqual({ ...longer }, floats(expected));
  assert.equal(sum.data.byteOffset, total.data.byteOffset);
});

await test("sizes that depend on data, and failed runs, leak nothing", async () => {
  const model = await loadGraph(
    "search",
    `g (float[N] x, int64[1] i) => (int64[1,?] where, int64[1,1] chosen) {
      where = NonZero(x)
      [choose] chosen = Gather<axis = 1>(where, i)
    }`,
  );
  const x = floats([0, 3, 0, 5]);
  const both = (): void => {
    assert.deepEqual(model.runSync({ x, i: longs([1n]) }), {
      where: longs([1n, 3n], [1, 2]),
      chosen: longs([3n], [1, 1]),
    });
    assert.throws(() => model.runSync({ x, i: longs([2n]) }), {
      code: "run",
      message: /node "choose" \(Gather/,
    });
  };
  both();
  const { memoryBytes } = model;
  for (let i = 0; i < 10_000; i++) both();
  assert.equal(model.memoryBytes, memoryBytes);
});

await test("element types follow onnxruntime-web's conventions", async () => {
  const model = await loadGraph(
    "types",
    `g (float16[1] h, bool[6] b, int4[3] n, uint64[1] u, string[N] s)
      => (float[1] hf, int32[6] bi, int8[3] nb, uint4[3] nu, uint64[1] uu, string[N] ss) {
      hf = Cast<to = 1>(h)
      bi = Cast<to = 6>(b)
      nb = Cast<to = 3>(n)
      magnitude = Abs(nb)
      nu = Cast<to = 21>(magnitude)
      uu = Identity(u)
      ss = Identity(s)
    }`,
  );
  const u = { type: "uint64", data: BigUint64Array.of(2n ** 64n - 1n), dims: [1] };
  const s = { type: "string", data: ["\ufeffa", "", "é🔥"], dims: [3] };
  const inputs = {
    h: { type: "float16", data: Uint16Array.of(0xc100), dims: [1] },
    b: { type: "bool", data: Uint8Array.of(255, 0, 2, 128, 0, 2), dims: [6] },
    n: { type: "int4", data: Uint8Array.of(0xe1, 0x07), dims: [3] },
    u,
    s,
  };
  assert.deepEqual(await model.run(inputs), {
    hf: floats([-2.5]),
    bi: { type: "int32", data: Int32Array.of(1, 0, 1, 1, 0, 1), dims: [6] },
    nb: { type: "int8", data: Int8Array.of(1, -2, 7), dims: [3] },
    nu: { type: "uint4", data: Uint8Array.of(0x21, 0x07), dims: [3] },
    uu: u,
    ss: s,
  });
  await assert.rejects(model.run({ ...inputs, s: { ...s, data: ["a\0b", "", ""] } }), /NUL/);
});

await test("a sequence is an array, and an absent optional is null", async () => {
  const model = await loadGraph(
    "containers",
    `g (seq(float[?]) list, float[N] last, optional(float[N]) maybe)
      => (seq(float[?]) longer, optional(float[N]) same) {
      longer = SequenceInsert(list, last)
      same = Identity(maybe)
    }`,
  );
  const [one, two] = [floats([1]), floats([2, 3])];
  assert.deepEqual(await model.run({ list: [one, floats([])], last: two }), {
    longer: [one, floats([]), two],
    same: null,
  });
  assert.deepEqual(await model.run({ list: [], last: one, maybe: one }), {
    longer: [one],
    same: one,
  });
});

await test("a map is a Map", async () => {
  const model = await loadGraph(
    "maps",
    `g (map(string, float) counts) => (seq(map(int64, float)) classes) {
      vector = ai.onnx.ml.DictVectorizer<string_vocabulary = ["x", "y"]>(counts)
      classes = ai.onnx.ml.ZipMap<classlabels_int64s = [7, 8]>(vector)
    }`,
  );
  const { classes } = await model.run({ counts: new Map([["y", 2]]) });
  assert.deepEqual(classes, [new Map().set(7n, 0).set(8n, 2)]);
  await assert.rejects(model.run({ counts: new Map([[1, 2]]) }), /not of type string/);
});

await test("names stay text", async () => {
  const odd = '*/ </script> "é\\';
  const model = await loadGraph(
    "names",
    `g (float[1] __proto__, float[1] constructor) => (float[1] __proto__, float[1] ${JSON.stringify(odd)}) {
      ${JSON.stringify(odd)} = Neg(constructor)
    }`,
  );
  const outputs = await model.run({ ["__proto__"]: floats([1]), constructor: floats([2]) });
  assert.deepEqual(Object.entries(outputs), [
    ["__proto__", floats([1])],
    [odd, floats([-2])],
  ]);
  await assert.rejects(model.run({ ["__proto__"]: floats([1]) }), /"constructor" is missing/);
});

await test("random numbers differ between runs unless they are seeded", async () => {
  const model = await loadGraph("noise", "g () => (float[8] y) { y = RandomUniform<shape = [8]>() }");
  assert.notDeepEqual(model.runSync({}), model.runSync({}));
  assert.deepEqual(model.runSync({}, { seed: 5 }), model.runSync({}, { seed: 5n }));
  const graph = "g () => (float[8] y) { y = RandomUniform<shape = [8], seed = 3.0>() }";
  const seeded = await loadGraph("seeded", graph);
  assert.deepEqual(seeded.runSync({}), seeded.runSync({}));
  assert.notDeepEqual(seeded.runSync({}), seeded.runSync({}, { seed: 5 }));
});
