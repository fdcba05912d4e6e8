"""model-profiler and model-compiler -load-profile, called as a Glow user's scripts do."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

COMPILER = Path(os.environ["MODEL_COMPILER"]).absolute()
PROFILER = Path(os.environ["MODEL_PROFILER"]).absolute()

RANDOM = np.random.default_rng(0)
U, V = RANDOM.normal(size=(2, 64, 64)).astype(np.float32)
SAMPLES = RANDOM.normal(size=(3, 1, 64)).astype(np.float32)
MODEL = """<ir_version: 8, opset_import: ["": 17]> net (float[1,64] x) => (float[1,64] y) {
    [first] a = MatMul(x, u) ["/act"] b = Relu(a) [second] y = Gemm(b, v) }"""
PROGRAM = """
#include <stdio.h>
#include "net.h"
GLOW_MEM_ALIGN(NET_MEM_ALIGN) uint8_t constants[NET_CONSTANT_MEM_SIZE] = {
#include "net.weights.txt"
};
GLOW_MEM_ALIGN(NET_MEM_ALIGN) uint8_t tensors[NET_MUTABLE_MEM_SIZE];
GLOW_MEM_ALIGN(NET_MEM_ALIGN) uint8_t activations[NET_ACTIVATIONS_MEM_SIZE];
int main(void) {
  return fread(tensors + NET_x, 4, 64, stdin) != 64 || net(constants, tensors, activations) ||
         fwrite(tensors + NET_y, 4, 64, stdout) != 64;
}
"""
FROM_GLOW = """---
GlowToolsVersion: '2021-03-04'
...
---
GraphPreLowerHash: 0x1234567890ABCDEF
...
---
- NodeOutputName:  'u:0'
  Min:             -1
  Max:             1
  Histogram:       [ 1, 2 ]
- NodeOutputName:  'x:0'
  Min:             -4.000000e+00
  Max:             4.000000e+00
  Histogram:       [ 1.000000e+00, 2.000000e+00,
                     1.000000e+00 ]
...
"""


class ProfileTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.profile = self.folder / "net.yml"
        model = onnx.parser.parse_model(MODEL)
        model.graph.initializer.extend(map(numpy_helper.from_array, (U, V), "uv"))
        onnx.save(model, self.folder / "net.onnx")
        (self.folder / "raw").mkdir()
        for i, sample in enumerate(SAMPLES):
            sample.tofile(self.folder / f"raw/{i}.bin")

    def call(self, *command, fails=False):
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        self.assertIn(result.returncode, (1, 2) if fails else (0,), result.stderr)
        return result.stderr

    def measure(self, dataset="x,rawbin,dir,raw", **expected):
        flags = ["-model=net.onnx", "-dump-profile=net.yml", f"-input-dataset={dataset}"]
        return self.call(PROFILER, *flags, **expected)

    def compile(self, *flags, **expected):
        common = ["-backend=CPU", "-model=net.onnx", "-emit-bundle=.", "-load-profile=net.yml"]
        return self.call(COMPILER, *common, *flags, **expected)

    def assert_float_layers(self, count):
        size = (self.folder / "net.weights.bin").stat().st_size
        self.assertAlmostEqual(size, (2 + 3 * count) * U.size, delta=U.size)

    def test_quantises_with_float_inputs_and_outputs(self):
        self.measure()
        entry = re.search(r"'x:0'\s+Min: (\S+)\s+Max: (\S+).*\n.*\[(.*)]", self.profile.read_text())
        self.assertEqual(list(map(np.float32, entry.group(1, 2))), [SAMPLES.min(), SAMPLES.max()])
        self.assertEqual(list(map(int, entry[3].split(","))), list(np.histogram(SAMPLES)[0]))
        self.assertEqual(self.compile("-quantization-schema=symmetric"), "")
        self.assert_float_layers(0)
        (self.folder / "main.c").write_text(PROGRAM)
        self.call("gcc", "main.c", "net.o", "-o", "main")
        output = subprocess.check_output([self.folder / "main"], input=SAMPLES[0].tobytes())
        exact = np.maximum(SAMPLES[0] @ U, 0) @ V
        error = np.linalg.norm(np.frombuffer(output, np.float32) - exact) / np.linalg.norm(exact)
        self.assertTrue(1e-3 < error < 0.03, error)
        self.compile("-keep-original-precision-for-nodes=SoftMax,FullyConnected")
        self.assert_float_layers(2)

    def test_reads_lists_and_text_as_people_save_them(self):
        self.measure()
        expected = self.profile.read_text()
        self.profile.unlink()
        (self.folder / "text").mkdir()
        np.savetxt(self.folder / "text/0.txt", SAMPLES[0].T)
        np.savetxt(self.folder / "text/1.txt", SAMPLES[1], delimiter=", ", newline=",\r\n")
        (self.folder / "text/the last").write_text(f"\ufeff{SAMPLES[2].tolist()}", "utf-8")
        (self.folder / "list").write_text("\ufeff0.txt,7\r\n\r\n1.txt 3\nthe last", "utf-8")
        self.measure("x,rawtxt,file,list,text")
        self.assertEqual(self.profile.read_text(), expected)

    def test_takes_what_matches_from_a_profile_of_glow(self):
        self.profile.write_text(FROM_GLOW)
        self.assertRegex(self.compile("-quantization-calibration=KL"), '"_act:0".*"second"')
        self.assert_float_layers(1)

    def test_refuses_bad_data_and_profiles(self):
        for dataset, message in {
            "z,rawbin,dir,raw": 'no input "z"',
            "x,png,dir,raw": "must be NAME",
            "x,rawtxt,dir,raw": "is not a number",
            "x,rawbin,file,absent": "absent: No such file",
        }.items():
            self.assertIn(message, self.measure(dataset, fails=True))
            self.assertFalse(self.profile.exists())
        for text, message in {
            "": "not a profile",
            FROM_GLOW.replace("2021-03-04", "Kiln profile 2"): "format 2",
            FROM_GLOW.replace("-4.0", "5.0"): "entry 2",
            FROM_GLOW[:-12]: "entry 2",
            FROM_GLOW.replace("x:0", "z:0"): "covers none",
        }.items():
            self.profile.write_text(text)
            self.assertIn(message, self.compile(fails=True))


if __name__ == "__main__":
    unittest.main()
