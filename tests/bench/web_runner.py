"""An engine in a Node process, or a Chromium, of its own: see web_host.ts."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from tests.bench import runner
from tests.bench.results import LITERT, ORT
from tests.bench.runner import EngineError, Job
from tests.models.data_sets import Array

PACKAGES = {ORT: "onnxruntime-web", LITERT: "@litertjs/core"}


def node() -> Path:
    return runner.toolchain("sdk") / "bin/node"


def modules() -> Path:
    return runner.toolchain("npm") / "node_modules"


def _fill(folder: Path, job: Job, model: Path) -> dict[str, object]:
    """Puts all that an engine reads under one folder, which a browser can be served."""
    (folder / "modules").symlink_to(modules())
    (folder / "model").symlink_to(model.parent)
    inputs = {}
    for index, (name, value) in enumerate(job.inputs.items()):
        value.tofile(folder / f"input_{index}")
        inputs[name] = {"type": value.dtype.name, "dims": value.shape, "file": f"input_{index}"}
    side_files = model.parent.glob(f"{model.name}?data")
    return {
        "model": f"model/{model.name}",
        "sideFiles": {file.name: f"model/{file.name}" for file in side_files},
        "inputs": inputs,
    }


class Host:
    """A script in Node that answers each line of JSON with one."""

    def __init__(self, script: Path, *arguments: str | Path) -> None:
        self._process = subprocess.Popen(
            [node(), "--disable-warning=ExperimentalWarning", script, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, request: object) -> Any:
        assert self._process.stdin and self._process.stdout
        print(json.dumps(request), file=self._process.stdin, flush=True)
        reply = json.loads(self._process.stdout.readline() or '{"error": "Node exited"}')
        if "error" in reply:
            raise EngineError(reply["error"])
        return reply["result"]

    def close(self) -> None:
        # The end of its input lets it close its browser.
        self._process.communicate()


class WebRunner:
    """`model` is the engine's own kind of file: for Kiln, NAME.mjs."""

    def __init__(
        self, job: Job, engine: str, model: Path, symbols: dict[str, int] | None = None
    ) -> None:
        self._job = job
        self._engine = engine
        self._scratch = tempfile.TemporaryDirectory()
        folder = Path(self._scratch.name)
        setup = _fill(folder, job, model)
        setup |= {"engine": engine, "symbols": symbols or {}, "threads": job.threads}
        script = Path(__file__).with_name("web_host.ts")
        browser = [job.chromium] if job.chromium else []
        self._host = Host(script, folder, job.clock, *browser)
        try:
            self.first_result_seconds = float(self._host.ask({"load": setup}))
        except EngineError:
            self.close()
            raise

    def time(self, count: int) -> float:
        return float(self._host.ask({"time": count}))

    def outputs(self) -> list[Array]:
        results = self._host.ask({"outputs": True})
        tensors = (results[name] for name in self._job.outputs)
        arrays = [np.frombuffer(bytes(t["bytes"]), t["type"]).reshape(t["dims"]) for t in tensors]
        if self._engine != LITERT:
            return arrays
        # Its images have their channels last.
        pairs = zip(arrays, self._job.outputs.values(), strict=True)
        return [
            np.moveaxis(y, -1, 1) if y.ndim == 4 and y.shape != like.shape else y
            for y, like in pairs
        ]

    def close(self) -> None:
        self._host.close()
        self._scratch.cleanup()
