"""verify, on the target that KILN_OPTIONS selects."""

import unittest

import numpy as np
import onnx

from tests.cli.workspace import ADD, TargetWorkspace, Workspace

ROWS = np.arange(6, dtype=np.float32).reshape(2, 3)

# Only `product` has weights to compress. The branch from `other` is innocent.
BRANCHES = """g (float[N,128] other, float[N,128] x) => (float[N,128] side, float[N,128] y) {
  a = Tanh(x)  b = Neg(a)  side = Sigmoid(other)  [product] c = MatMul(b, w)
  d = Abs(side)  e = Sqrt(d)  f = Relu(c)  g = Add(f, e)  y = Neg(g)
}"""


class UsageTest(Workspace):
    def test_does_not_compare_the_interpreter_with_itself(self):
        error = self.fails(2, "verify", self.model(ADD), "--target=interpreter")
        self.assertIn("needs another --target", error)


class VerifyTest(TargetWorkspace):
    def test_names_the_first_node_that_diverges(self):
        path = self.folder / self.model(BRANCHES)
        model = onnx.load(path)
        weights = np.random.default_rng(0).normal(size=(128, 128)).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
        onnx.save(model, path)
        self.assertIn("agrees with the interpreter", self.succeeds("verify", "model.onnx"))
        error = self.fails(1, "verify", "model.onnx", "--weights=int4")
        self.assertIn('output "y" differs', error)
        self.assertIn('node "product" (MatMul, opset 17): "c" differs', error)
        self.succeeds("verify", "model.onnx", "--weights=int4", "--atol=10")

        for k in range(2):
            self.save_tensor(f"data/input_{k}.pb", weights[:2])
        self.succeeds("run", "model.onnx", "--inputs=data", "--outputs=data")
        error = self.fails(1, "verify", "model.onnx", "--inputs=data", "--weights=int4")
        self.assertIn('node "product" (MatMul, opset 17): "c" differs', error)

    def test_compares_with_given_outputs(self):
        verify = ["verify", self.model(ADD), "--inputs=data"]
        self.save_tensor("data/input_0.pb", ROWS)
        self.save_tensor("data/input_1.pb", ROWS)
        self.assertIn("agrees with the interpreter", self.succeeds(*verify))
        self.save_tensor("data/output_0.pb", 2 * ROWS)
        self.assertIn("agrees with the given outputs", self.succeeds(*verify))
        self.save_tensor("data/output_0.pb", 3 * ROWS)
        error = self.fails(1, *verify)
        self.assertIn('output "sum" differs in 5 of 6', error)
        self.assertIn('what was given is the node that makes "sum" (Add, opset 17)', error)
        self.assertIn("the interpreter agrees with the compiled model", error)

    def test_names_the_first_node_that_diverges_from_given_values(self):
        model = self.model("""g (float[N,3] x, float[1] unused) => (float[N,3] y) {
          z = Neg(x)  [relu] m = Relu(z)  a = Add(m, x)  y = Neg(a)
        }""")
        self.save_tensor("data/input_0.pb", ROWS)
        self.save_tensor("data/input_1.pb", ROWS[0, :1])

        def verify(m):
            self.save_tensor("data/output_0.pb", -(m + ROWS))
            for name, values in {"z": -ROWS, "m": m, "a": m + ROWS}.items():
                np.save(self.folder / f"{name}.npy", values)
            return ["verify", model, "--inputs=data", *(f"--expect={v}={v}.npy" for v in "amz")]

        self.assertIn("agrees with the given", self.succeeds(*verify(0 * ROWS)))
        error = self.fails(1, *verify(-0.1 * ROWS))
        self.assertIn('value "m" differs in 5 of 6', error)
        self.assertIn('what was given is node "relu" (Relu, opset 17)', error)


if __name__ == "__main__":
    unittest.main()
