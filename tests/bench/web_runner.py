"""An engine in a Node process of its own: see node_engine.ts."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from tests.bench import runner
from tests.bench.runner import EngineError, Job
from tests.models.data_sets import Array


def node() -> Path:
    return runner.toolchain("sdk") / "bin/node"


def peer_package() -> Path:
    return runner.toolchain("npm") / "node_modules/onnxruntime-web"


class NodeRunner:
    """Runs Kiln's `loader` (NAME.mjs), or without one, onnxruntime-web."""

    def __init__(self, job: Job, symbols: dict[str, int], loader: Path | None = None) -> None:
        self._job = job
        self._scratch = tempfile.TemporaryDirectory()
        inputs = {}
        for index, (name, value) in enumerate(job.inputs.items()):
            file = f"{self._scratch.name}/input_{index}"
            value.tofile(file)
            inputs[name] = {"type": value.dtype.name, "dims": value.shape, "file": file}
        setup = {
            "loader": loader,
            "peer": peer_package(),
            "model": job.model,
            "sideFiles": list(job.model.parent.glob(f"{job.model.name}?data")),
            "symbols": symbols,
            "inputs": inputs,
            "threads": job.threads,
            "clock": job.clock,
        }
        script = Path(__file__).with_name("node_engine.ts")
        self._process = subprocess.Popen(
            [node(), "--disable-warning=ExperimentalWarning", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        try:
            self.first_result_seconds = float(self._ask({"load": setup}))
        except EngineError:
            self.close()
            raise

    def _ask(self, request: dict[str, object]) -> Any:
        assert self._process.stdin and self._process.stdout
        print(json.dumps(request, default=str), file=self._process.stdin, flush=True)
        reply = json.loads(self._process.stdout.readline() or '{"error": "Node exited"}')
        if "error" in reply:
            raise EngineError(reply["error"])
        return reply["result"]

    def time(self, count: int) -> float:
        return float(self._ask({"time": count}))

    def outputs(self) -> list[Array]:
        saved = self._ask({"save": self._scratch.name})
        tensors = (saved[name] for name in self._job.outputs)
        return [np.fromfile(t["file"], t["type"]).reshape(t["dims"]) for t in tensors]

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._scratch.cleanup()
