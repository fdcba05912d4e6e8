"""The kernel that each node gets on each kind of CPU is the one that listings/ shows.

After a change that is meant, write the listings anew and read the difference:

    tools/bazel run //tests/kernels:listing_test
"""

import os
import re
import unittest
from pathlib import Path

import onnx

from tests.cli.workspace import Workspace
from tests.kernels import models

CPUS = {
    "avx2": "--cpu=x86-64-v3",
    "avx2_half": "--cpu=x86-64-v3 --precision=half",
    "avx512": "--cpu=znver5",
    "zen3": "--cpu=znver3",
    "neon": "--target=aarch64 --cpu=cortex-a76",
    "neon_half": "--target=aarch64 --cpu=cortex-a76 --precision=half",
    "i8mm": "--target=aarch64 --cpu=neoverse-v1",
    "cortex_m4": "--target=thumb --cpu=cortex-m4",
    "wasm": "--target=wasm --wasm-variant=relaxed",
}
WORKSPACE = os.environ.get("BUILD_WORKSPACE_DIRECTORY")
os.environ.pop("BUILD_WORKING_DIRECTORY", None)  # kiln would look for its files there


class ListingTest(Workspace):
    maxDiff = None

    def listing(self, name, options):
        text = self.succeeds("compile", f"{name}.onnx", "-o", name, "-v", *options)
        lines = re.findall(r'(?m)^\[.*? s\]     (.*?) for the node that makes "(\w+)"', text)
        self.assertTrue(lines)
        return f"## {name}\n" + "".join(f"{kernel}  # {node}\n" for kernel, node in lines)

    def check(self, cpu):
        for build in models.MODELS:
            graph = models.Graph(build.__name__)
            build(graph)
            outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in graph.outputs]
            onnx.save(graph.model(outputs), self.folder / f"{build.__name__}.onnx")
        text = "\n".join(self.listing(build.__name__, CPUS[cpu].split()) for build in models.MODELS)
        file = Path(WORKSPACE or ".", "tests/kernels/listings", f"{cpu}.txt")
        if WORKSPACE:
            file.write_text(text)
        self.assertEqual(text, file.read_text())


for name in CPUS:
    setattr(ListingTest, f"test_{name}", lambda self, cpu=name: self.check(cpu))

if __name__ == "__main__":
    unittest.main()
