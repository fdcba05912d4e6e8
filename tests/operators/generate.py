"""Writes the operator cases into a folder, in the layout of ONNX's backend tests."""

import sys
from pathlib import Path

import numpy as np

from tests.operators import arithmetic, images, microsoft, networks


def generate(folder: Path) -> None:
    for module in (arithmetic, images, microsoft, networks):
        for family in module.FAMILIES:
            for number, case in enumerate(family()):
                results = case.results()
                for form in case.forms():
                    name = f"{family.__name__}_{number}_{case.op}_{form}"
                    case.write(form, results, folder / name)


if __name__ == "__main__":
    # Overflow and NaN are among the things that are tested.
    with np.errstate(all="ignore"):
        generate(Path(sys.argv[1]))
