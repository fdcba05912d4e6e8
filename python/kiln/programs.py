"""The programs inside this package, and their console scripts."""

import os
import sys
from pathlib import Path
from typing import NoReturn

FOLDER = Path(__file__).with_name("bin")


def _become(name: str) -> NoReturn:
    os.execv(FOLDER / name, [name, *sys.argv[1:]])


def kiln() -> NoReturn:
    _become("kiln")


def model_compiler() -> NoReturn:
    _become("model-compiler")


def model_profiler() -> NoReturn:
    _become("model-profiler")
