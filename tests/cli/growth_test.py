"""Small models stay small and long ones shallow, on the target that KILN_OPTIONS selects."""

import resource
import unittest

import numpy as np

from tests.cli.chains import CHAINS
from tests.cli.workspace import IS_WASM, TargetWorkspace, cap_memory


class FoldingTest(TargetWorkspace):
    """Each graph is a few lines, and its constants would be terabytes."""

    def stays_small(self, nodes):
        constants = (
            f"float[4] v0 = {{1,2,3,4}}, int64[1] eight = {{8}}, int64[1] huge = {{{1 << 40}}}"
        )
        model = self.model(f"g (int64[N] i) => (y) <{constants}> {{ {nodes} }}")
        result = self.call("compile", model, "-o", "out", preexec_fn=cap_memory)
        if result.returncode == 0:
            self.assertLess((self.folder / "out/model.weights.bin").stat().st_size, 100 << 20)
        else:
            self.assertEqual((result.returncode, IS_WASM), (1, True), result.stderr)
            self.assertIn("limit is 2048 MiB", result.stderr)  # of a WebAssembly tensor

    def test_a_fill(self):
        self.stays_small("w = ConstantOfShape(huge) e = Exp(w) y = Gather(e, i)")

    def test_steps_that_each_grow_a_little(self):
        for step, count in [("Concat<axis = 0>(V, V)", 38), ("Tile(V, eight)", 13)]:
            steps = "".join(f"v{k + 1} = {step.replace('V', f'v{k}')} " for k in range(count))
            with self.subTest(step):
                self.stays_small(f"{steps} y = Gather(v{count}, i)")

    def test_a_size_that_takes_gigabytes_to_find(self):
        self.stays_small("""n = Constant<value_ints = [1000000000]>()
            w = ConstantOfShape<value = int64[1] {1}>(n) s = ReduceMax(w) y = Expand(i, s)""")

    def test_a_size_that_takes_years_to_find(self):
        self.stays_small("""n = Squeeze(huge)
            s = Loop(n, "", eight) <body = b (k, c, v) => (c, w) { w = Max(v, k) }>
            y = Expand(i, s)""")


class ChainsTest(TargetWorkspace):
    def test_long_chains_need_little_stack(self):
        """A 50th of the nodes on a 50th of the usual stack. `scaling` runs the full length."""
        nodes, stack = 2000, (8 << 20) // 50
        x = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)
        np.save(self.folder / "x.npy", x)

        def shrink_stack():
            resource.setrlimit(resource.RLIMIT_STACK, (stack, stack))

        for name, chain in CHAINS.items():
            with self.subTest(name):
                model = self.write("model.onnx", chain.model(nodes).SerializeToString())
                self.succeeds(
                    "run", model, "--input=x=x.npy", "--outputs=.", preexec_fn=shrink_stack
                )
                actual = self.load_tensor("output_0.pb")
                np.testing.assert_allclose(actual, chain.expected(nodes, x), atol=1e-4)

    def test_indices_through_many_views_do_not_overflow(self):
        chain, rows = CHAINS["shuffles"], 100_003
        x = np.arange(4 * rows, dtype=np.float32).reshape(rows, 4)
        np.save(self.folder / "x.npy", x)
        for nodes, options in [(6, []), (12, []), (60, []), (60, [f"--dim=N={rows}"])]:
            with self.subTest(nodes=nodes, options=options):
                model = self.write("model.onnx", chain.model(nodes).SerializeToString())
                self.succeeds("run", model, "--input=x=x.npy", "--outputs=.", *options)
                actual = self.load_tensor("output_0.pb")
                np.testing.assert_array_equal(actual, chain.expected(nodes, x))


if __name__ == "__main__":
    unittest.main()
