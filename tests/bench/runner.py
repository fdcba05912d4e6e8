"""What every engine offers the benchmark."""

import ctypes
import functools
import sys
import time
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from tests.models import cache, commands
from tests.models.data_sets import Array, Tensors

CACHE_LINE = 64


class EngineError(Exception):
    """An engine that cannot load or run a model."""


@dataclass(frozen=True)
class Job:
    """One model, its inputs and how to run it."""

    model: Path
    data_set: Path
    inputs: Tensors
    # onnxruntime's results, which also give the outputs' names, types and shapes.
    outputs: Tensors
    threads: int
    # "wall", or "cpu" for the time that the engine was on a processor.
    clock: str
    # timing.c, compiled.
    loops: Path
    # Where WebAssembly runs, if not in Node.
    chromium: Path | None
    # Whether its int8 weights would saturate AVX2's byte product.
    full_range: bool = False


class Runner(Protocol):
    def time(self, count: int) -> float:
        """Runs the model `count` times, and returns the seconds that took."""

    def outputs(self) -> list[Array]:
        """Returns the results of the last run."""

    def close(self) -> None: ...


def now(clock: str) -> float:
    # The whole process, since an engine may hand even one thread's work to a worker.
    return time.process_time() if clock == "cpu" else time.perf_counter()


def aligned(shape: Sequence[int], dtype: DTypeLike) -> Array:
    size = int(np.prod(shape, dtype=np.int64)) * np.dtype(dtype).itemsize
    storage = np.zeros(size + CACHE_LINE, np.uint8)
    start = -storage.ctypes.data % CACHE_LINE
    return storage[start : start + size].view(dtype).reshape(shape)


def aligned_copy(value: Array) -> Array:
    copy = aligned(value.shape, value.dtype)
    copy[...] = value
    return copy


def address(array: Array) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


@functools.cache
def toolchain(part: str) -> Path:
    return Path(commands.run(cache.REPOSITORY / "tools/install", part).strip())


def link(library: Path, *arguments: str | Path) -> Path:
    commands.run(toolchain("gcc") / "bin/gcc", "-shared", "-pthread", "-o", library, *arguments)
    return library


def unpack_wheel(folder: Path) -> None:
    """Lets this process import the `kiln` that Bazel built."""
    with zipfile.ZipFile(max(cache.REPOSITORY.glob("bazel-bin/kiln-*.whl"))) as wheel:
        wheel.extractall(folder)
    sys.path.insert(0, str(folder))
