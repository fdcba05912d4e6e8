"""Quantised models on emulated Cortex-Ms. It prints the figures of docs/embedded.md."""

import re
import subprocess
import unittest

import numpy as np
import onnx

from tests.cross.models import floats, recurrent, write
from tests.embedded import networks
from tests.embedded.firmware import CLASSIFIER, DIGITS, INT8, Firmware, on

CPUS = ("m0", "m4", "m7", "m55")


def cost(text):
    return map(int, re.search(r"executed (\d+) instructions, with (\d+) bytes of", text).groups())


class EmulatedTest(Firmware):
    def measure(self, *options):
        sizes = self.compile(*CLASSIFIER, *options)
        text = self.succeeds("run", *CLASSIFIER, *options, f"--input=image={DIGITS}/seven.npy")
        self.assertIn("top: 7 ", text)
        instructions, stack = cost(text)
        self.assertTrue(stack <= sizes["STACK"] <= 2 * stack, (stack, sizes))
        print(*options[1:3], sizes, f"used stack {stack}, {instructions} instructions")
        return instructions

    def test_int8_takes_fewer_instructions_and_the_stack_bound_holds(self):
        for cpu in CPUS:
            with self.subTest(cpu):
                self.assertLess(1.3 * self.measure(*on(cpu), *INT8), self.measure(*on(cpu)))
        self.measure(*on("m4"), "--optimize=size", *INT8)

    def test_the_stack_bound_covers_loops_and_soft_doubles(self):
        for define, cpu in ((recurrent, "m4"), (floats, "m0")):
            case = write(define, self.folder)
            options = (str(case / "model.onnx"), *on(cpu))
            _, stack = cost(self.succeeds("run", *options, f"--inputs={case}/test_data_set_0"))
            self.assertLessEqual(stack, self.compile(*options)["STACK"])

    def test_int8_reads_every_held_out_digit(self):
        data = DIGITS / "test_data_set_0"
        self.succeeds("run", CLASSIFIER[0], *on("m4"), *INT8, f"--inputs={data}", "-o", "out")
        actual = self.load_tensor("out/output_0.pb")
        expected = onnx.numpy_helper.to_array(onnx.load_tensor(str(data / "output_0.pb")))
        np.testing.assert_array_equal(actual.argmax(1), expected.argmax(1))
        np.testing.assert_allclose(actual, expected, atol=0.02)

    def test_a_model_from_another_tool_is_exact(self):
        write(networks.exported, self.folder)
        for cpu in ("m0", "m4", "m55"):
            self.succeeds("test", "exported", *on(cpu))

    def test_depthwise_layers_and_residual_sums_stay_close(self):
        write(networks.separable, self.folder)
        int8 = ("--quantize=int8", "--calibration=separable", "--atol=0.02")
        for cpu in ("m4", "m55"):
            self.succeeds("test", "separable", *on(cpu), *int8)

    def test_the_example_reads_a_seven(self):
        output = subprocess.check_output(["bash", "examples/cortex_m/run.sh"], text=True)
        self.assertRegex(output, r"\Aflash: .*\nRAM: .*\nthe digit is 7\n\Z")


if __name__ == "__main__":
    unittest.main()
