"""verify, on the target that KILN_OPTIONS selects."""

import unittest

import numpy as np
import onnx

from tests.cli.workspace import ADD, TargetWorkspace

ROWS = np.arange(6, dtype=np.float32).reshape(2, 3)

# Only `product` has weights to compress. The branch from `other` is innocent.
BRANCHES = """g (float[N,128] other, float[N,128] x) => (float[N,128] side, float[N,128] y) {
  a = Tanh(x)  b = Neg(a)  side = Sigmoid(other)  [product] c = MatMul(b, w)
  d = Abs(side)  e = Sqrt(d)  f = Relu(c)  g = Add(f, e)  y = Neg(g)
}"""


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
        self.assertIn("the interpreter agrees with the compiled model", error)


if __name__ == "__main__":
    unittest.main()
