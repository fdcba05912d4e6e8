"""The compiler gives the same files on a CPU of another maker and age, which QEMU plays."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from tests.determinism.builds import build, differing, write_sources

OLD_CPU = ["qemu-x86_64", "-cpu", "Nehalem"]


class OtherCpuTest(unittest.TestCase):
    def test_files_are_the_same(self):
        scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        here, there = scratch / "here", scratch / "there"
        write_sources(here)
        write_sources(there)
        command = [os.environ["KILN"], "compile", "-v", here / "folded.onnx", "-o", scratch / "out"]
        self.assertIn("CPU nehalem", subprocess.check_output(OLD_CPU + command, text=True))
        for name in ("native", "native_int8", "wasm_folded"):
            with self.subTest(name):
                emulated = build(name, there, scratch, os.environ, OLD_CPU)
                self.assertEqual(differing(build(name, here, scratch, os.environ), emulated), [])


if __name__ == "__main__":
    unittest.main()
