"""Tests operators in the general forms that ONNX's own suite leaves out.

Usage: check.py KILN [--keep FOLDER] [--filter TEXT] [OPTION...], where the options go to kiln.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from tests.operators import arithmetic, images, microsoft, networks
from tests.operators.case import Case, Fixed
from tests.operators.refusals import refusals


class Checker:
    """Each check gives the text of its failures."""

    def __init__(self, kiln: Path, options: list[str], folder: Path, wanted: str) -> None:
        self.kiln = kiln.absolute()
        self.options = options
        self.folder = folder
        self.wanted = wanted

    def run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [str(self.kiln), *arguments, *self.options]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)

    def write(self, stem: str, case: Case) -> list[str]:
        results = case.results()
        names = {form: f"{stem}_{case.op}_{form}" for form in case.forms()}
        names = {form: name for form, name in names.items() if self.wanted in name}
        for form, name in names.items():
            case.write(form, results, self.folder / name)
        return list(names.values())

    def values(self) -> str:
        names = [
            name
            for module in (arithmetic, images, microsoft, networks)
            for family in module.FAMILIES
            for number, case in enumerate(family())
            for name in self.write(f"{family.__name__}_{number}", case)
        ]
        if not names:
            return ""
        result = self.run("test", "-q", "--verify-passes", *names)
        return result.stdout + result.stderr if result.returncode or result.stderr else ""

    def errors(self) -> str:
        failures = ""
        for number, (message, case) in enumerate(refusals()):
            case.expected = [np.zeros((), np.int64 if case.op == "ArgMax" else np.float32)]
            for name in self.write(f"refusals_{number}", case):
                result = self.run("run", f"{name}/model.onnx", "--inputs", name)
                if result.returncode != 1 or message not in result.stderr or case.op not in result.stderr:
                    failures += f"{name}: expected {message!r}, got exit {result.returncode}: {result.stderr}\n"
        return failures

    def dropout(self) -> str:
        """Training drops the given share of elements, independently, and scales the rest."""
        x = np.full((200, 200), 3, np.float32)
        inputs = [Fixed(np.array(0.25, np.float32)), Fixed(np.array(True))]
        failures = ""
        for name in self.write("training", Case("Dropout", [x, *inputs], {}, [x, x > 0])):
            result = self.run("run", f"{name}/model.onnx", "--inputs", name, "--outputs", f"{name}_out")
            if result.returncode:
                return result.stderr
            files = sorted((self.folder / f"{name}_out").rglob("output_*.pb"))
            y, kept = (onnx.numpy_helper.to_array(onnx.load_tensor(file)) for file in files)
            # The bounds are four and a half standard deviations.
            if not (
                np.allclose(y, kept * 4)
                and abs(kept.mean() - 0.75) < 0.01
                and abs((kept[:, ::2] & kept[:, 1::2]).mean() - 0.75**2) < 0.016
                and abs((kept[::2] & kept[1::2]).mean() - 0.75**2) < 0.016
            ):
                failures += f"{name}: the wrong distribution, keeping {kept.mean()}\n"
        return failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("kiln", type=Path)
    parser.add_argument("--keep", type=Path, help="write the cases into this new folder")
    parser.add_argument("--filter", default="", help="only the cases whose names hold this")
    arguments, options = parser.parse_known_args()
    # Overflow and NaN are among the things that are tested.
    with tempfile.TemporaryDirectory() as scratch, np.errstate(all="ignore"):
        folder = arguments.keep or Path(scratch)
        checker = Checker(arguments.kiln, options, folder, arguments.filter)
        failures = checker.values() + checker.errors() + checker.dropout()
        if not any(folder.glob("*")):
            failures = "no case matches the filter"
    sys.exit(failures or None)


if __name__ == "__main__":
    main()
