"""Measures how compile time and memory grow from 10,000 nodes to 100,000, and checks the results.

Arguments: the names of chains (all by default), and other lengths.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from tests.cli.chains import CHAINS, Chain
from tests.cli.workspace import KILN, OPTIONS


def measure(chain: Chain, nodes: int, folder: Path) -> tuple[float, int]:
    """The seconds of CPU and the MiB that compiling and running the chain take."""
    x = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)
    np.save(folder / "x.npy", x)
    onnx.save(chain.model(nodes), folder / "model.onnx")
    # Under `bazel run`, Kiln takes relative paths from where that was typed.
    files = [f"{folder}/model.onnx", f"--input=x={folder}/x.npy", f"--outputs={folder}"]
    with subprocess.Popen([KILN, "run", "-q", *files, *OPTIONS]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"kiln failed at {nodes} nodes")
    actual = onnx.numpy_helper.to_array(onnx.load_tensor(str(folder / "output_0.pb")))
    np.testing.assert_allclose(actual, chain.expected(nodes, x), atol=1e-4)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10


def main() -> None:
    lengths = [int(word) for word in sys.argv[1:] if word.isdigit()] or [10_000, 100_000]
    for name in [word for word in sys.argv[1:] if not word.isdigit()] or CHAINS:
        for nodes in lengths:
            with tempfile.TemporaryDirectory() as folder:
                seconds, memory = measure(CHAINS[name], nodes, Path(folder))
            print(f"{name:12} {nodes:7} nodes {seconds:7.1f} s {memory:6} MiB", flush=True)


if __name__ == "__main__":
    main()
