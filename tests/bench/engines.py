"""Starts Kiln or a peer on a job."""

import json
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from importlib import metadata
from pathlib import Path

from tests.bench import kiln_runner, twins, web_runner
from tests.bench.ort_runner import OrtRunner
from tests.bench.results import F32, FIXED, KILN, LITERT, NCNN, OPENVINO, OPENVINO_BF16, ORT
from tests.bench.runner import Job, Runner
from tests.bench.web_runner import WebRunner
from tests.models import commands

PEERS = {
    "native": [ORT, OPENVINO, NCNN, OPENVINO_BF16, F32, FIXED],
    "wasm": [ORT, LITERT, F32, FIXED],
}

# Loads a model from its files. It can be sent to another process.
Start = Callable[[], Runner]


@dataclass(frozen=True)
class Compiler:
    kiln: Path
    target: str
    cpu: str | None
    precision: str | None
    options: list[str]

    def options_for(self, engine: str) -> list[str]:
        precision = [f"--precision={self.precision}"] if self.precision and engine != F32 else []
        return [*commands.target_options(self.target, self.cpu), *precision, *self.options]


def title(engine: str, target: str) -> str:
    if engine == FIXED:
        return "Kiln with fixed sizes"
    if engine == F32:
        return "Kiln in f32"
    if target == "native":
        return f"{engine} {metadata.version(engine.removesuffix('-bf16'))}"
    package = json.loads(
        (web_runner.modules() / web_runner.PACKAGES[engine] / "package.json").read_text()
    )
    return f"{package['name']} {package['version']}"


def _fixed_shapes(job: Job) -> list[str]:
    shapes = {name: "x".join(map(str, value.shape)) for name, value in job.inputs.items()}
    return [f"--shape={name}={shape}" for name, shape in shapes.items() if shape]


def memory(kiln: Path, job: Job) -> dict[str, int]:
    """Returns what Kiln plans for this machine at the job's sizes, if it can compile that."""
    facts = json.loads(commands.run(kiln, "inspect", job.model, "--json", *_fixed_shapes(job)))
    keys = ("activation_bytes", "imported_peak_bytes", "scratch_bytes")
    return {key: facts[key] for key in keys if key in facts}


def _compile(compiler: Compiler, job: Job, engine: str, directory: Path) -> Start:
    options = compiler.options_for(engine) + (_fixed_shapes(job) if engine == FIXED else [])
    if compiler.target == "native":
        bundle = kiln_runner.build(compiler.kiln, job, options, directory)
        return partial(kiln_runner.KilnRunner, job, bundle)
    commands.run(compiler.kiln, "compile", job.model, "-o", directory, *options)
    return partial(WebRunner, job, KILN, directory / f"{job.model.stem}.mjs")


def prepare(
    engine: str, compiler: Compiler, job: Job, symbols: dict[str, int], scratch: Path
) -> list[Start]:
    """Does whatever an engine does ahead of time, and returns each setting worth trying."""
    if engine in (KILN, FIXED, F32):
        return [_compile(compiler, job, engine, scratch / engine)]
    # These two are loaded only when asked for: they are slow to import.
    if engine in (OPENVINO, OPENVINO_BF16):
        from tests.bench.openvino_runner import OpenVinoRunner

        return [partial(OpenVinoRunner, job, "f32" if engine == OPENVINO else "bf16")]
    if engine == NCNN:
        from tests.bench.ncnn_runner import NcnnRunner

        return [partial(NcnnRunner, job, twins.make(engine, job))]
    if engine == LITERT:
        folder = twins.make(engine, job)
        twin_job = replace(job, inputs=twins.litert_inputs(folder, job.inputs))
        return [partial(WebRunner, twin_job, engine, folder / twins.LITERT_MODEL)]
    # Knowing the sizes saves onnxruntime shape arithmetic, but can cost it fusions.
    settings = [{}, symbols] if symbols else [{}]
    if compiler.target == "native":
        # Its exact product of bytes is slower, and only some CPUs need it.
        exactness = [False, True] if job.full_range else [False]
        return [partial(OrtRunner, job, sizes, exact) for sizes in settings for exact in exactness]
    return [partial(WebRunner, job, engine, job.model, sizes) for sizes in settings]


def _native_first_result(start: Start) -> float:
    begin = time.perf_counter()
    with closing(start()) as runner:
        runner.time(1)
        return time.perf_counter() - begin


def first_result_seconds(start: Start, target: str) -> float:
    """Times loading the engine and the model, and one run, in a new process."""
    if target == "native":
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(_native_first_result, start).result()
    with closing(start()) as runner:
        assert isinstance(runner, WebRunner)
        return runner.first_result_seconds
