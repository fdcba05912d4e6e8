"""--quantize, on the target that KILN_OPTIONS selects."""

import re
import unittest

import numpy as np
import onnx
from onnx import numpy_helper

from tests.cli.workspace import ADD, TargetWorkspace

RANDOM = np.random.default_rng(0)
QUANTIZE = ["--quantize=int8", "--calibration=data"]


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def rms_error(actual, exact):
    return np.linalg.norm(actual - exact) / np.linalg.norm(exact)


def rounded(x, w):
    """The operands of x @ w, as bytes hold them."""
    step = (x.max() - x.min()) / np.float32(255)
    zero = np.round(-x.min() / step)
    scales = np.maximum(np.abs(w).max(axis=0) / 127, 1e-30)
    levels = np.clip(np.round(x / step) + zero, 0, 255)
    return (levels - zero) * step, np.round(w / scales) * scales


class QuantizeTest(TargetWorkspace):
    def save(self, nodes, x, **weights):
        shape = ",".join(["N", *map(str, x.shape[1:])])
        model = onnx.parser.parse_model(
            f'<ir_version: 10, opset_import: ["": 21]> g (float[{shape}] x) => (y) {{{nodes}}}'
        )
        model.graph.initializer.extend(numpy_helper.from_array(w, n) for n, w in weights.items())
        onnx.save(model, self.folder / "model.onnx")
        self.save_tensor("data/input_0.pb", x)

    def result(self, *options):
        self.succeeds("run", "model.onnx", "--inputs=data", "--outputs=results", *options)
        return self.load_tensor("results/output_0.pb")

    def compile(self, *options):
        return self.succeeds("compile", "model.onnx", "-o", "out", *options)

    def test_multiplies_bytes_with_a_scale_for_each_channel(self):
        x, w = normal(5, 256), normal(256, 128) * normal(128)
        w[:, 3] = 0
        self.save("y = MatMul(x, w)", x, w=w)
        y = self.result(*QUANTIZE, "--verify-passes")
        self.assertLess(rms_error(y, np.matmul(*rounded(x, w))), 1e-5)
        reported = re.findall(r'(\S+)%  output "y"', self.compile(*QUANTIZE))
        self.assertAlmostEqual(float(reported[0]), 100 * rms_error(y, x @ w), delta=0.002)
        self.assertLess((self.folder / "out/model.weights.bin").stat().st_size, w.size + 4096)

    def test_takes_convolutions_and_weights_on_the_left(self):
        nodes = """a = Conv<pads = [1, 1, 1, 1]>(x, f, bias) b = Relu(a)
            c = Conv<group = 2, strides = [2, 2]>(b, g) d = Flatten(c)
            e = Transpose(d) y = MatMul(w, e)"""
        weights = {"f": normal(8, 3, 3, 3), "g": normal(6, 4, 2, 2), "w": normal(7, 54)}
        self.save(nodes, normal(2, 3, 6, 6) + 1, bias=normal(8), **weights)
        self.assertIn("layers in int8: 3;", self.compile(*QUANTIZE))
        self.assertTrue(1e-3 < rms_error(self.result(*QUANTIZE), self.result()) < 0.03)

    def test_gives_each_channel_of_a_depthwise_layer_its_own_range(self):
        sizes = np.geomspace(1, 50, 12, dtype=np.float32).reshape(12, 1, 1)
        x, w = abs(normal(2, 12, 9, 9)) * sizes, normal(12, 1, 3, 3) / sizes[:, None]
        self.save("y = Conv<group = 12, pads = [1, 1, 1, 1]>(x, w)", x, w=w)
        self.assertIn("layers in int8: 1;", self.compile(*QUANTIZE))
        error = rms_error(self.result(*QUANTIZE, "--verify-passes"), self.result())
        self.assertTrue(1e-3 < error < 0.02, error)
        self.save("h = Conv<group = 12>(x, w) y = Conv(h, v)", -x, w=w, v=normal(4, 12, 1, 1))
        self.assertIn("layers in int8: 1;", self.compile(*QUANTIZE))

    def test_depthwise_layers_on_parts_of_one_node_keep_their_channels_apart(self):
        nodes = """a, b = Split<axis = 1>(x, parts) c = Conv<group = 20>(a, f)
            d = Conv<group = 4>(b, g) y = Concat<axis = 1>(c, d)"""
        weights = {"f": normal(20, 1, 3, 3), "g": normal(4, 1, 3, 3), "parts": np.array([20, 4])}
        self.save(nodes, abs(normal(2, 24, 9, 9)), **weights)
        self.assertTrue(1e-3 < rms_error(self.result(*QUANTIZE), self.result()) < 0.02)

    def test_keeps_bytes_through_depthwise_layers_pooling_and_residual_sums(self):
        nodes = """a = Conv(x, f) b = MaxPool<kernel_shape = [2, 2]>(a) c = Conv(b, g) d = Relu(c)
            e = Conv<group = 16, pads = [1, 1, 1, 1]>(d, w) h = Conv(e, g) s = Add(h, b)
            y = Conv(s, last)"""
        weights = {"f": normal(16, 4, 1, 1), "g": normal(16, 16, 1, 1), "w": normal(16, 1, 3, 3)}
        self.save(nodes, normal(1, 4, 9, 9), last=normal(3, 16, 1, 1), **weights)
        listing = self.compile(*QUANTIZE, "-v")
        self.assertEqual(len(re.findall(r"\bu8\[.* (?:product|windows|columns)\(", listing)), 5)
        self.assertLess(rms_error(self.result(*QUANTIZE), self.result()), 0.03)

    def test_blames_the_layer_that_is_then_kept_float(self):
        x, u, v = normal(8, 16), normal(16, 16), normal(16, 16)
        # One huge channel, which nothing reads, takes the range of the second layer.
        u[:, 0] *= 100
        v[0] = 0
        self.save("[first] h = MatMul(x, u) [second] y = MatMul(h, v)", x, u=u, v=v)
        self.assertRegex(self.compile(*QUANTIZE), r'alone:\n.*"second".*\n.*"first"')
        self.assertLess(rms_error(self.result(*QUANTIZE, "--keep-float=second"), x @ u @ v), 0.02)

    def test_histograms_clip_a_long_tail(self):
        x, w = RANDOM.laplace(size=(16384, 64)).astype(np.float32), np.eye(64, dtype=np.float32)
        x[0, 0] = 40
        self.save("y = MatMul(x, w)", x, w=w)
        clipped = self.result(*QUANTIZE, "--ranges=histogram")
        self.assertLess(clipped[0, 0], 39)
        self.assertLess(rms_error(clipped, x), rms_error(self.result(*QUANTIZE), x))

    def test_kl_clips_outliers_but_not_what_follows_a_relu(self):
        x, w = np.maximum(normal(1024, 64), 0), np.eye(64, dtype=np.float32)
        x[0, 0] = 40
        self.save("y = MatMul(x, w)", x, w=w)
        clipped = self.result(*QUANTIZE, "--ranges=kl")
        self.assertTrue(3 < clipped[0, 0] < 6, clipped[0, 0])
        self.assertLess(rms_error(clipped[1:], x[1:]), 0.01)

    def test_leaves_what_is_quantised_already(self):
        nodes = """q = QuantizeLinear(u, scale, zero) w = DequantizeLinear(q, scale, zero)
            p = QuantizeLinear(x, scale, zero) a = DequantizeLinear(p, scale, zero)"""
        fixed = {"scale": np.array(0.02, np.float32), "zero": np.array(0, np.int8)}
        for size, operand in (8, "a"), (128, "x"):
            x, u, v = normal(2, size), normal(size, size), normal(size, size)
            self.save(f"{nodes} y = MatMul({operand}, w)", x, u=u, **fixed)
            self.assertRegex(self.compile(*QUANTIZE), "already: 1\n.*changed nothing")
        np.testing.assert_array_equal(self.result(*QUANTIZE), self.result())
        self.save(f"{nodes} h = MatMul(a, w) k = MatMul(a, v) y = Add(h, k)", x, u=u, v=v, **fixed)
        self.assertRegex(self.compile(*QUANTIZE), "already: 1\nlayers in int8: 1;")

    def test_every_kind_of_file_gives_the_same_bundle(self):
        x = normal(3, 4)
        self.save("y = MatMul(x, w)", x, w=normal(4, 4))
        self.compile(*QUANTIZE, "-q")
        expected = self.contents("out")
        for name, write in {
            "a/x.npy": lambda path: np.save(path, x),
            "b/x/0.bin": x.tofile,
            "c/x.csv": lambda path: np.savetxt(path, x, delimiter=",", newline="\r\n", header="x"),
            "d/test_data_set_0/input_0.pb": lambda path: self.save_tensor(path, x),
        }.items():
            with self.subTest(name):
                (self.folder / name).parent.mkdir(parents=True)
                (self.folder / name[0] / ".DS_Store").touch()
                write(self.folder / name)
                self.compile("--quantize=int8", "--calibration", name[0], "-q")
                self.assertEqual(self.contents("out"), expected)

    def test_explains_what_it_cannot_use(self):
        def refuses(status, message, *options):
            self.assertIn(message, self.fails(status, "compile", "model.onnx", "-o=out", *options))
            self.assertFalse((self.folder / "out").exists())

        self.save("y = MatMul(x, w)", np.float32([[1, np.nan]]), w=normal(2, 2))
        refuses(2, "--calibration DIR", "--quantize=int8")
        refuses(2, "are for --quantize", "--calibration=data")
        refuses(2, '"Matmul"', *QUANTIZE, "--keep-float=Matmul")
        refuses(1, "nothing to quantise", *QUANTIZE, "--keep-float=MatMul")
        refuses(1, "input_0.pb: a NaN", *QUANTIZE)
        (self.folder / "data/input_0.pb").unlink()
        refuses(1, "no calibration data", *QUANTIZE)
        normal(3).tofile(self.folder / "data/x.raw")
        refuses(1, "x.raw: it holds 3 numbers", *QUANTIZE)
        (self.folder / "data/x.raw").unlink()
        self.write("data/x.csv", "0,1\n0.5,1.5\n")
        refuses(1, "x.csv: line 1: it looks like a heading", *QUANTIZE)
        self.model(ADD)
        refuses(1, 'no folder "left"', *QUANTIZE)


if __name__ == "__main__":
    unittest.main()
