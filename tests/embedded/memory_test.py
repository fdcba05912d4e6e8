"""What bundles for microcontrollers take and link, and --max-ram on every target."""

import re
import unittest

from tests.cross.models import write
from tests.embedded import networks
from tests.embedded.firmware import CLASSIFIER, INT8, Firmware, on

TENSORS = (28 * 28 + 10) * 4  # the classifier's input and output


class MicrocontrollerTest(Firmware):
    def network(self, define):
        return str(write(define, self.folder) / "model.onnx")

    def test_the_int8_classifier_is_small_and_stands_alone(self):
        for cpu, instructions in {
            "m0": [],
            "m4": ["smlad", "sxtb16"],
            "m7": ["smlad", "sxtb16"],
            "m55": ["vmlava.s8"],
        }.items():
            with self.subTest(cpu):
                sizes = self.compile(*CLASSIFIER, *on(cpu), *INT8)
                self.assertLessEqual(TENSORS + sizes["WORKSPACE"] + sizes["STACK"], 32_000)
                self.assertTrue(1000 < sizes["CODE"] <= 16_000, sizes)
                self.assertLess(sizes["WEIGHTS"], 14_000)  # for 12,456 of them
                self.assertLessEqual(set(self.tool("llvm-nm", "-uj").split()), {"memcpy", "memset"})
                self.assertNotRegex(self.tool("llvm-nm"), r" [bBdD] ")
                code = self.tool("llvm-objdump", "-d", f"--mcpu=cortex-{cpu}")
                for instruction in instructions:
                    self.assertIn(f"\t{instruction}\t", code)

    def test_float_weights_are_not_transformed(self):
        self.assertLess(self.compile(*CLASSIFIER, *on("m55"))["WEIGHTS"], 12_456 * 4 * 1.1)

    def test_the_summary_states_flash_and_ram(self):
        summary = self.succeeds("compile", *CLASSIFIER, *on("m4"), "-o", "out")
        sizes = self.compile(*CLASSIFIER, *on("m4"))
        flash = sizes["CODE"] + sizes["WEIGHTS"]
        ram = TENSORS + sizes["WORKSPACE"] + sizes["STACK"]
        stated = re.search(r"\nflash: (\S+) kB .*\nRAM: (\S+) kB .* (\d+) B of stack", summary)
        self.assertAlmostEqual(float(stated[1]), flash / 1000, delta=0.1)
        self.assertAlmostEqual(float(stated[2]), ram / 1000, delta=0.1)
        self.assertEqual(int(stated[3]), sizes["STACK"])

    def test_optimize_size_gives_less_code(self):
        fast = self.compile(*CLASSIFIER, *on("m4"), "--optimize", "speed")
        small = self.compile(*CLASSIFIER, *on("m4"), "--optimize", "size")
        self.assertLess(small["CODE"], fast["CODE"])
        self.assertEqual(self.compile(*CLASSIFIER, *on("m4"), "--optimize-size"), small)

    def test_depthwise_layers_and_residual_sums_work_on_bytes(self):
        model = self.network(networks.separable)
        sizes = self.compile(model, *on("m4"), "--quantize=int8", "--calibration=separable")
        self.assertLess(sizes["WORKSPACE"], 16 * 16 * (48 + 48 + 24) + 2000)

    def test_a_model_from_another_tool_stays_in_bytes(self):
        model = (self.network(networks.exported), *on("m4"))
        sizes = self.compile(*model)
        self.assertLess(sizes["WORKSPACE"], 16 * 16 * 16 + 8 * 8 * 16 + 4000)
        self.assertLess(sizes["WEIGHTS"], 144 + 144 + 2304 + 3072 + 1500)
        self.assertEqual(self.compile(*model, "--quantize=int8", "--calibration=exported"), sizes)

    def test_branches_run_one_after_the_other(self):
        model = self.network(networks.branches)
        self.assertLess(self.compile(model, *on("m4"))["WORKSPACE"], 1.1 * 64 * 256 * 4)
        self.compile(model, "--max-ram=100K")
        self.succeeds("test", "branches", "--optimize=size")


class MaxRamTest(Firmware):
    def setUp(self):
        super().setUp()
        self.wide = self.model("""wide (float[N,500] x) => (float[N] y) <int64 axis = {1}> {
            [outer] pairs = Einsum<equation = "ni,nj->nij">(x, x)
            [running] sums = CumSum(pairs, axis)
            y = ReduceMax<axes = [1, 2], keepdims = 0>(sums) }""")

    def test_the_limit_is_exact_and_the_peak_is_named(self):
        for target in (on("m4"), (), ("--target=wasm",)):
            with self.subTest(target):
                command = ("compile", self.wide, *target, "--dim=N=1..2", "-o", f"to{len(target)}")
                error = self.fails(1, *command, "--max-ram", "32KB")
                self.assertRegex(error, r'2 MB  f32\[N,500,500\] for "sums" of node "running"')
                needed = int(re.search(r"at N=2 needs (\d+) bytes .* allows 32768", error)[1])
                self.fails(1, *command, f"--max-ram={needed - 1}")
                self.assertFalse((self.folder / command[-1]).exists())
                self.assertIn("RAM at N=2: ", self.succeeds(*command, f"--max-ram={needed}"))

    def test_an_open_dimension_is_pointed_out(self):
        summary = self.succeeds("compile", self.wide, "--max-ram=1.5G", "-o", "out")
        self.assertIn("more at larger sizes", summary)

    def test_a_heap_has_no_bound(self):
        model = self.model("f (float[9] x) => (int64[1,K] y) { y = NonZero(x) }")
        self.assertIn("heap", self.fails(1, "compile", model, "--max-ram=1G", "-o", "out"))

    def test_sizes_that_are_not_sizes(self):
        for size in ("", "K", "-1", "3 apples", "1e99", "9" * 30):
            self.fails(2, "compile", self.wide, f"--max-ram={size}", "-o", "out")


if __name__ == "__main__":
    unittest.main()
