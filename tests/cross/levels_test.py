"""Runs x86-64 bundles on emulated CPUs that have more or less than they need."""

import subprocess
import unittest
from pathlib import Path

import numpy as np

from tests.cli.workspace import Workspace

ROOT = Path.cwd()
DIGITS = ROOT / "examples/digits"
UNSUPPORTED_CPU = 4


class LevelsTest(Workspace):
    def build(self, cpus):
        self.succeeds("compile", DIGITS / "model.onnx", "-o", ".", "--name=digits", f"--cpu={cpus}")
        command = [
            "gcc",
            "-I.",
            f"-I{ROOT}",
            ROOT / "tests/cross/levels.c",
            "digits.o",
            "-o",
            "app",
        ]
        subprocess.run(command, cwd=self.folder, check=True)
        # The pinned gcc's start-up files mark a program as needing x86-64-v2.
        unmark = ["llvm-objcopy", "--remove-section=.note.gnu.property", "app"]
        subprocess.run(unmark, cwd=self.folder, check=True)

    def run_on(self, cpu):
        image = self.load_tensor(DIGITS / "test_data_set_0/input_0.pb")[0].tobytes()
        command = ["qemu-x86_64", "-cpu", cpu, "./app"]
        result = subprocess.run(
            command, cwd=self.folder, input=image, stdout=subprocess.PIPE, check=True
        )
        return [float(line) for line in result.stdout.split()]

    def test_picks_the_best_level(self):
        self.build("x86-64-v2,x86-64-v4,x86-64,x86-64-v3")
        expected = self.load_tensor(DIGITS / "test_data_set_0/output_0.pb")[0]
        # Levels count down from the best, and QEMU has no AVX-512.
        for cpu, version in {
            "qemu64": 1,
            "Nehalem": 2,
            "SandyBridge": 2,
            "Haswell": 3,
            "Haswell,-fma": 2,
            "Haswell,-xsave": 2,
            "EPYC": 3,
        }.items():
            with self.subTest(cpu):
                status, level, *probabilities = self.run_on(cpu)
                self.assertEqual((status, 4 - level), (0, version))
                np.testing.assert_allclose(probabilities, expected, rtol=1e-3, atol=1e-7)

    def test_init_refuses_a_lesser_cpu(self):
        for cpus, lesser in {
            "x86-64-v3": ("qemu64", "SandyBridge", "Haswell,-bmi2", "Haswell,-xsave"),
            "alderlake": ("Haswell",),
            "x86-64-v4,x86-64-v2": ("qemu64",),
            "znver4": ("qemu64", "EPYC"),
        }.items():
            self.build(cpus)
            for cpu in lesser:
                with self.subTest(f"{cpus} on {cpu}"):
                    self.assertEqual(self.run_on(cpu), [UNSUPPORTED_CPU])


if __name__ == "__main__":
    unittest.main()
