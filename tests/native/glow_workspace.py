"""A folder in which to call Glow's tools as a build script does."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import numpy_helper

COMPILER = Path(os.environ["MODEL_COMPILER"]).absolute()
PROFILER = Path(os.environ["MODEL_PROFILER"]).absolute()
SOURCES = Path("tests/native").absolute()
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-iquote", ".", "-iquote", str(SOURCES)]
DTYPES: dict[str, DTypeLike] = {
    "float": np.float32,
    "float16": np.float16,
    "bfloat16": np.uint16,
    "i8": np.int8,
    "i16": np.int16,
    "index32": np.int32,
    "index64": np.int64,
    "bool": np.uint8,
}


class GlowWorkspace(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def save(self, graph: str, **weights: NDArray[Any]) -> onnx.ModelProto:
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> net {graph}')
        model.graph.initializer.extend(numpy_helper.from_array(w, n) for n, w in weights.items())
        onnx.save(model, self.folder / "net.onnx")
        return model

    def read(self, name: str) -> str:
        return (self.folder / name).read_text()

    def call(self, *command: str | Path, fails: bool = False) -> str:
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        self.assertIn(result.returncode, (1, 2) if fails else (0,), result.stderr)
        return result.stderr

    def compile(self, *flags: str, model: str = "net.onnx", fails: bool = False) -> str:
        common = ["-backend=CPU", f"-model={model}", "-emit-bundle=."]
        return self.call(COMPILER, *common, *flags, fails=fails)

    def link(self, source: str, *compiler: str, bundle: str = "net.o") -> None:
        self.call(*compiler, *STRICT, SOURCES / source, "-x", "none", bundle, "-o", "main")

    def output(self, *arguments: str, data: bytes = b"") -> bytes:
        return subprocess.check_output(["./main", *arguments], cwd=self.folder, input=data)

    def types(self) -> dict[str, tuple[str, float, int]]:
        """Each tensor's element type, scale and offset, as the dynamic API's header says."""
        pattern = r'/\* (\w+) is ".*": (\w+).*?>(?:, real = (\S+) \* \(q - (\S+)\))? \*/'
        return {
            name: (dtype, float(scale or 1), int(offset or 0))
            for name, dtype, scale, offset in re.findall(pattern, self.read("net.h"))
        }

    def infer(self, calls: int = 1, **inputs: ArrayLike) -> dict[str, NDArray[Any]]:
        """Runs a bundle with the dynamic API, and gives its tensors, flat."""
        self.link("glow_filter.c", "gcc", "-std=c11")
        size, *symbols = self.output().decode().splitlines()
        area = bytearray(int(size))
        tensors = {
            name: np.frombuffer(area, DTYPES[self.types()[name][0]], int(count), int(offset))
            for name, offset, count in map(str.split, symbols)
        }
        for name, value in inputs.items():
            tensors[name][:] = np.ravel(value)
        area[:] = self.output(str(calls), data=bytes(area))
        return tensors
