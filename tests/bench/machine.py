"""The limits of this machine, as measured."""

import ctypes
import platform
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.bench import runner

# Far more than any cache holds.
STREAM_BYTES = 512 << 20


@dataclass(frozen=True)
class Peak:
    flops: float
    bytes_per_second: float

    def best(self, other: "Peak") -> "Peak":
        flops = max(self.flops, other.flops)
        return Peak(flops, max(self.bytes_per_second, other.bytes_per_second))


def cpu_name() -> str:
    match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return match[1] if match else platform.machine()


def build_loops(directory: Path, cpu: str | None) -> Path:
    """Compiles timing.c for Kiln's --cpu, or for the last of its levels."""
    level = cpu.split(",")[-1] if cpu else "native"
    flags = ["-O2", "-fPIC", "-ffp-contract=fast", f"-march={level}"]
    return runner.link(directory / "timing.so", *flags, Path(__file__).with_name("timing.c"))


def _best_rate(work: Callable[[int], int], threads: int, clock: str, trials: int) -> float:
    rates = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(trials):
            start = runner.now(clock)
            done = sum(pool.map(work, range(threads)))
            rates.append(done / (runner.now(clock) - start))
    return max(rates)


def measure(loops: Path, threads: int, clock: str) -> Peak:
    library = ctypes.CDLL(str(loops))
    library.MultiplyAdd.restype = library.Read.restype = ctypes.c_int64
    memory = runner.aligned([threads, STREAM_BYTES // 4], np.float32)
    memory.fill(1)

    def multiply_add(_: int) -> int:
        return int(library.MultiplyAdd(ctypes.c_int64(10**6)))

    def read(thread: int) -> int:
        return int(library.Read(runner.address(memory[thread]), ctypes.c_int64(STREAM_BYTES)))

    return Peak(_best_rate(multiply_add, threads, clock, 100), _best_rate(read, threads, clock, 5))
