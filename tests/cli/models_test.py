"""What real exports need, on the target that KILN_OPTIONS selects."""

import json
import os
import subprocess
import unittest

import numpy as np
import onnx

from tests.cli.workspace import ADD, IS_WASM, KILN, OPTIONS, TargetWorkspace

CHAIN = """g (float[N,2] x, float[N,2] z) => (float[N,2] y) {
  a = Neg(x)
  b = example.Unknown(a)
  c = Add(b, z)
  y = Relu(c)
}"""

MERGED = """g (float[B,S] source, float[B,S] past, float[B,T] log, bool[1] cached)
    => (float[B,S] keys, float[B,"T + S"] longer) {
  keys, longer = If(cached) <
    then_branch = a () => (k, l) { k = Identity(past) l = Concat<axis = 1>(log, past) },
    else_branch = b () => (k, l) { k = Neg(source) l = Identity(k) }
  >
}"""

ATTENTION = """g (float[2,S,64] x, float[2,P,64] past) => (float[2,S,64] y, float[2,?,64] present) {
  present = Concat<axis = 1>(past, x)
  keys = Transpose<perm = [0, 2, 1]>(present)
  scores = MatMul(x, keys)
  weights = Softmax(scores)
  y = MatMul(weights, present)
}"""

GIB = 1 << 30
ROWS = np.float32([[1, -2], [3, 4]])


class ModelsTest(TargetWorkspace):
    def outputs(self, model, inputs, *options):
        for k, values in enumerate(inputs):
            self.save_tensor(f"in/input_{k}.pb", values)
        self.succeeds("run", model, "--inputs=in", "--outputs=out", *options)
        return [self.load_tensor(f"out/{name}").tolist() for name in sorted(self.contents("out"))]

    def hub_model(self, graph, tensors):
        """Lays a model out as a hub's cache does. Its data is a sparse file of u8 tensors."""
        model = onnx.load(self.folder / self.model(graph, "blobs/1"), format="protobuf")
        with (self.folder / "blobs/2").open("wb") as data:
            for name, offset, size, start in tensors:
                tensor = model.graph.initializer.add(name=name, data_type=2, dims=[size])
                tensor.data_location = onnx.TensorProto.EXTERNAL
                for key, value in {"location": "data", "offset": offset, "length": size}.items():
                    tensor.external_data.add(key=key, value=str(value))
                data.seek(offset)
                data.write(start)
                data.truncate(offset + size)
        (self.folder / "blobs/1").write_bytes(model.SerializeToString())
        snapshot = self.folder / "snapshots/abc"
        snapshot.mkdir(parents=True)
        (snapshot / "model.onnx").symlink_to("../../blobs/1")
        (snapshot / "data").symlink_to("../../blobs/2")
        return "snapshots/abc/model.onnx"

    def test_outputs_only_ends_before_an_unknown_operator(self):
        outputs = self.outputs(self.model(CHAIN), [ROWS], "--outputs-only=a,x")
        self.assertEqual(outputs, [(-ROWS).tolist(), ROWS.tolist()])

    def test_inputs_only_starts_after_an_unknown_operator(self):
        model = self.model(CHAIN.replace(") {", ") <float[N,2] b> {", 1))
        self.assertEqual(self.outputs(model, [ROWS, ROWS], "--inputs-only=b"), [[[2, 0], [6, 8]]])

    def test_a_merged_decoder_takes_placeholders(self):
        model, empty = self.model(MERGED), ROWS[:, :0]
        first = self.outputs(model, [ROWS, empty, empty, np.array([False])])
        self.assertEqual(first, [(-ROWS).tolist()] * 2)
        later = self.outputs(model, [empty, ROWS, ROWS[:, :1], np.array([True])])
        self.assertEqual(later, [ROWS.tolist(), [[1, 1, -2], [3, 3, 4]]])

    def test_attention_over_a_cache_is_right_for_any_number_of_rows(self):
        cache = np.random.default_rng(0).normal(size=(2, 40, 64)).astype(np.float32) / 4
        for rows in (1, 2, 3, 40):
            x, past = cache[:, -rows:], cache[:, :-rows].swapaxes(0, 1)
            y, present = self.outputs(self.model(ATTENTION), [x, past], "--cache=past=present")
            weights = np.exp(x @ cache.swapaxes(1, 2))
            expected = weights / weights.sum(-1, keepdims=True) @ cache
            np.testing.assert_allclose(y, expected, atol=1e-6)
            np.testing.assert_array_equal(present, cache.swapaxes(0, 1))

    def test_a_decoding_step_does_not_repack_the_cache(self):
        def packed(rows):
            sizes = ["--at=P=100", f"--at=S={rows}", "--runs=1", "--seconds=0"]
            command = ["bench", self.model(ATTENTION), "--cache=past=present", *sizes]
            kernels = json.loads(self.succeeds(*command, "--profile", "--json"))["kernels"]
            return [k for k in kernels if k["kernel"] == "map" and "P" in k["output"]]

        self.assertFalse(packed(1))
        self.assertTrue(packed(8))

    def test_external_data_lies_past_4_gib_behind_links(self):
        graph = "g (int64[N] i) => (uint8[N] y) { y = Gather(w, i) }"
        model = self.hub_model(graph, [("w", 5 * GIB + 1, 1 << 17, b"\x07\x09")])
        self.assertEqual(self.outputs(model, [np.int64([1, 0, -1])]), [[9, 7, 0]])

    def test_only_webassembly_refuses_large_activations(self):
        graph = f"""g (float[{GIB // 4}] x) => (float[1] y) {{
          a = Softmax(x) b = Softmax(a) c = Softmax(b)
          all = Concat<axis = 0>(a, b, c)
          sorted = Softmax(all)
          y = ReduceMax(sorted)
        }}"""
        command = ["compile", self.model(graph), "-o", "out"]
        if IS_WASM:
            self.assertRegex(self.fails(1, *command), "takes 3072 MiB.* limit is 2048 MiB")
        else:
            self.succeeds(*command)

    def test_a_terminal_shows_progress(self):
        ours, theirs = os.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        command = [KILN, "compile", self.model(ADD), "-o", "out", *OPTIONS]
        subprocess.run(command, cwd=self.folder, stdout=subprocess.PIPE, stderr=theirs, check=True)
        os.write(theirs, b"end")
        shown = b""
        while not shown.endswith(b"end"):
            shown += os.read(ours, 4096)
        self.assertRegex(shown, rb"importing.*optimising.*generating code.*\r\x1b\[Kend")


if __name__ == "__main__":
    unittest.main()
