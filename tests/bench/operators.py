"""Times single operators beside onnxruntime, and prints the worst first."""

import argparse
import importlib
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from tests.bench import engines, machine, operator_cases
from tests.bench.results import KILN, ORT
from tests.bench.runner import EngineError, Job, Runner, unpack_wheel
from tests.models import commands
from tests.operators.case import Array, Case, Fixed, describe, plain

OPSET = 21
ROUNDS = 5
JAVASCRIPT_WARM_UP = 30
TURN_SECONDS = 0.005
RANDOM_OPERATORS = {"Multinomial"}
TARGETS = {"python": "native", "c": "native", "javascript": "wasm"}


def write_model(case: Case, form: str, file: Path) -> dict[str, Array]:
    """Returns the inputs to feed it."""
    feeds, inputs, weights = {}, [], []
    for name, value in zip(case.input_names(), case.inputs, strict=True):
        if value is None:
            continue
        array = plain(value)
        if isinstance(value, Fixed) and form != "runtime":
            weights.append(onnx.numpy_helper.from_array(array, name))
            continue
        feeds[name] = array
        is_open = form == "symbolic"
        inputs.append(describe(name, array, [None] * array.ndim if is_open else array.shape))
    names = [f"y{k}" for k in range(case.outputs)]
    outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in names]
    graph = onnx.helper.make_graph([case.node(names)], case.op, inputs, outputs, weights)
    onnx.save(onnx.helper.make_model(graph, opset_imports=case.opsets(), ir_version=10), file)
    return feeds


class PythonRunner:
    def __init__(self, session: Any, feeds: dict[str, Array]) -> None:
        self._session = session
        self._feeds = feeds

    def time(self, count: int) -> float:
        start = time.process_time()
        for _ in range(count):
            self.outputs()
        return time.process_time() - start

    def outputs(self) -> list[Array]:
        return list(self._session.run(None, self._feeds))

    def close(self) -> None:
        pass


def start_runners(case: Case, form: str, args: argparse.Namespace, folder: Path) -> list[Runner]:
    """Kiln's and its peer's, behind the interface that is timed."""
    model = folder / "model.onnx"
    feeds = write_model(case, form, model)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    peer = PythonRunner(onnxruntime.InferenceSession(model, options), feeds)
    if args.interface == "python":
        target = commands.target_options("native", args.cpu)
        commands.run(args.kiln, "compile", model, "--python", "-o", folder, *target)
        return [PythonRunner(importlib.import_module("kiln").load(folder), feeds), peer]
    outputs = {f"y{k}": value for k, value in enumerate(peer.outputs())}
    job = Job(model, folder, feeds, outputs, 1, "wall", args.loops, None)
    compiler = engines.Compiler(args.kiln, TARGETS[args.interface], args.cpu, None, [])
    return [engines.prepare(engine, compiler, job, {}, folder)[0]() for engine in (KILN, ORT)]


def runs_in_turn(runner: Runner, interface: str) -> int:
    """Also warms it up."""
    count = 1
    while runner.time(count) < TURN_SECONDS:
        count *= 2
    # Outputs in JavaScript get fresh pages until the garbage collector has freed some.
    for _ in range(JAVASCRIPT_WARM_UP if interface == "javascript" else ROUNDS):
        runner.time(count)
    return count


def measure(case: Case, form: str, args: argparse.Namespace, folder: Path) -> list[float]:
    """The seconds that Kiln and onnxruntime take."""
    with ExitStack() as running:
        runners = [
            running.enter_context(closing(runner))
            for runner in start_runners(case, form, args, folder)
        ]
        turns = [(runner, runs_in_turn(runner, args.interface)) for runner in runners]
        rounds = [[runner.time(count) / count for runner, count in turns] for _ in range(ROUNDS)]
        for ours, theirs in zip(*(runner.outputs() for runner in runners), strict=True):
            if case.op not in RANDOM_OPERATORS:
                np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def has_strings(case: Case) -> bool:
    return any(value is not None and plain(value).dtype == object for value in case.inputs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("words", nargs="*", help="only the rows whose titles hold one of these")
    parser.add_argument("--interface", choices=list(TARGETS), default="python")
    commands.add_kiln_options(parser)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        args.loops = machine.build_loops(Path(scratch), args.cpu)
        unpack_wheel(Path(scratch))
        return sweep(args)


def sweep(args: argparse.Namespace) -> int:
    results, status = [], 0
    for detail, case in operator_cases.rows():
        if args.interface != "python" and has_strings(case):
            continue
        case.opset = OPSET
        for form in case.forms():
            title = ", ".join(filter(None, [case.op, detail, form]))
            if args.words and not any(word in title for word in args.words):
                continue
            try:
                with tempfile.TemporaryDirectory() as folder:
                    ours, theirs = measure(case, form, args, Path(folder))
                results.append((theirs / ours, title, ours, theirs))
            except (AssertionError, commands.CommandError, EngineError) as error:
                print(f"{title}: {error}", file=sys.stderr)
                status = 1
    if not results:
        sys.exit("no row was measured")
    commands.print_header(["Speed", "Operator", "Kiln, us", "onnxruntime, us"])
    for ratio, title, *seconds in sorted(results):
        commands.print_row([f"{ratio:.2f}x", title, *(f"{s * 1e6:.0f}" for s in seconds)])
    mean = statistics.geometric_mean(ratio for ratio, *_ in results)
    print(f"\nThe geometric mean of {len(results)} rows is {mean:.2f}x.")
    return status


if __name__ == "__main__":
    sys.exit(main())
