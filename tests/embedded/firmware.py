"""Compiles for a Cortex-M, and reads what the bundle says of its memory."""

import re
import subprocess
from pathlib import Path

from tests.cli.workspace import Workspace

DIGITS = Path("examples/digits").absolute()
CLASSIFIER = (str(DIGITS / "model.onnx"), "--dim=N=1")
INT8 = ("--quantize=int8", f"--calibration={DIGITS}")


def on(cpu: str) -> tuple[str, ...]:
    return "--target=thumb", f"--cpu=cortex-{cpu}"


class Firmware(Workspace):
    def compile(self, *arguments: str) -> dict[str, int]:
        """Writes out/model.*, and returns the header's sizes and that of the CODE."""
        self.succeeds("compile", *arguments, "-q", "-o", "out")
        header = (self.folder / "out/model.h").read_text()
        sizes = {name: int(n) for name, n in re.findall(r"#define model_(\w+)_SIZE (\d+)", header)}
        loaded = re.findall(r"(\w+) \w+ (?:TEXT|DATA|BSS)\n", self.tool("llvm-objdump", "-h"))
        return sizes | {"CODE": sum(int(size, 16) for size in loaded)}

    def tool(self, *command: str) -> str:
        return subprocess.check_output([*command, self.folder / "out/model.o"], text=True)
