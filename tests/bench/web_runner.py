"""An engine in a Node process, or a Chromium, of its own: see web_host.ts."""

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


def _fill(folder: Path, job: Job, loader: Path | None) -> dict[str, object]:
    """Puts all that an engine reads under one folder, which a browser can be served."""
    (folder / "peer").symlink_to(peer_package())
    (folder / "model").symlink_to(job.model.parent)
    if loader:
        (folder / "kiln").symlink_to(loader.parent)
    inputs = {}
    for index, (name, value) in enumerate(job.inputs.items()):
        value.tofile(folder / f"input_{index}")
        inputs[name] = {"type": value.dtype.name, "dims": value.shape, "file": f"input_{index}"}
    side_files = job.model.parent.glob(f"{job.model.name}?data")
    return {
        "loader": loader and f"kiln/{loader.name}",
        "model": f"model/{job.model.name}",
        "sideFiles": {file.name: f"model/{file.name}" for file in side_files},
        "inputs": inputs,
    }


class WebRunner:
    """Runs Kiln's `loader` (NAME.mjs), or without one, onnxruntime-web."""

    def __init__(self, job: Job, symbols: dict[str, int], loader: Path | None = None) -> None:
        self._job = job
        self._scratch = tempfile.TemporaryDirectory()
        folder = Path(self._scratch.name)
        setup = _fill(folder, job, loader) | {"symbols": symbols, "threads": job.threads}
        script = Path(__file__).with_name("web_host.ts")
        browser = [job.chromium] if job.chromium else []
        self._process = subprocess.Popen(
            [node(), "--disable-warning=ExperimentalWarning", script, folder, job.clock, *browser],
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
        print(json.dumps(request), file=self._process.stdin, flush=True)
        reply = json.loads(self._process.stdout.readline() or '{"error": "Node exited"}')
        if "error" in reply:
            raise EngineError(reply["error"])
        return reply["result"]

    def time(self, count: int) -> float:
        return float(self._ask({"time": count}))

    def outputs(self) -> list[Array]:
        results = self._ask({"outputs": True})
        tensors = (results[name] for name in self._job.outputs)
        return [np.frombuffer(bytes(t["bytes"]), t["type"]).reshape(t["dims"]) for t in tensors]

    def close(self) -> None:
        # The end of its input lets the host close its browser.
        self._process.communicate()
        self._scratch.cleanup()
