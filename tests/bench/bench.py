"""Runs Kiln and its peers in turns on the same models, and prints how they compare."""

import argparse
import shlex
import shutil
import statistics
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from tests.bench import (
    compile_time,
    engines,
    interleave,
    machine,
    twins,
    web_runner,
    work,
    workloads,
)
from tests.bench.engines import Start
from tests.bench.report import Table
from tests.bench.results import F32, FIXED, KILN, LITERT, OPENVINO_BF16, ORT, Report, Result
from tests.bench.runner import EngineError, Job, Runner
from tests.models import accuracy, cache, commands, data_sets

FIRST_RESULT_TRIALS = 3


def _arguments() -> argparse.Namespace:
    names = ", ".join(workload.name for workload in workloads.DEFAULT)
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument(
        "models",
        nargs="*",
        type=workloads.select,
        metavar="MODEL",
        help=f"any model of the suite, or MODEL:K for its data set K (default: {names})",
    )
    parser.add_argument("--target", choices=list(engines.PEERS), default="native")
    parser.add_argument(
        "--chromium",
        nargs="?",
        const="chromium",
        metavar="PROGRAM",
        help="run WebAssembly in this browser (default: chromium on PATH), not in Node",
    )
    parser.add_argument("--threads", type=int, default=1, help="for every engine (default: 1)")
    parser.add_argument(
        "--peers",
        help="any of onnxruntime, openvino, ncnn, litert, fixed (Kiln with fixed sizes), f32 (Kiln "
        "without --precision) and openvino-bf16, with commas; default: all that apply",
    )
    parser.add_argument("--precision", help="Kiln's; results are then judged as an fp16 model's")
    parser.add_argument(
        "--options", type=shlex.split, default=[], help='more for kiln compile: --options="..."'
    )
    parser.add_argument(
        "--quick",
        action="store_true",
        help="only the ratios: a second for each model, and no fixed, first result or compile time",
    )
    parser.add_argument("--seconds", type=float, help="for each model (default: 5)")
    parser.add_argument(
        "--clock",
        choices=["wall", "cpu"],
        default="wall",
        help="cpu leaves out time spent waiting for a processor; it needs one thread",
    )
    parser.add_argument(
        "--first-result",
        action=argparse.BooleanOptionalAction,
        help="also time the start to the first result, in new processes, by the wall clock",
    )
    parser.add_argument(
        "--compile-time",
        action=argparse.BooleanOptionalAction,
        help="also time the compiler (default: unless models are named)",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every sample here")
    commands.add_kiln_options(parser)
    args = parser.parse_args()

    known = engines.PEERS[args.target]
    half = bool(args.precision)
    applies = {LITERT: bool(args.chromium), FIXED: not args.quick, F32: half, OPENVINO_BF16: half}
    if args.peers is None:
        args.peers = [peer for peer in known if applies.get(peer, True)]
    else:
        args.peers = [peer for peer in args.peers.split(",") if peer]
    if LITERT in args.peers and not args.chromium:
        parser.error("litert needs --chromium")
    if not set(args.peers) <= set(known):
        parser.error(f"the peers for {args.target} are {', '.join(known)}")
    if args.threads < 1:
        parser.error("--threads must be at least 1")
    if args.clock == "cpu" and args.threads > 1:
        parser.error("--clock cpu needs --threads 1")
    if args.chromium:
        if args.target != "wasm" or args.clock != "wall":
            parser.error("--chromium needs --target wasm and --clock wall")
        if not (browser := shutil.which(args.chromium)):
            parser.error(f"cannot find {args.chromium}; install it, or give --chromium its path")
        args.chromium = Path(browser)
    # `kiln inspect` plans for this machine only.
    args.memory = args.target == "native" and not (args.cpu or half or args.options or args.quick)
    if args.compile_time is None:
        args.compile_time = not (args.models or args.quick)
    if args.first_result is None:
        args.first_result = not args.quick
    if args.seconds is None:
        args.seconds = 1 if args.quick else 5
    args.compiler = engines.Compiler(args.kiln, args.target, args.cpu, args.precision, args.options)
    return args


def _fault(data_set: Path, engine: str, runner: Runner, precision: str | None) -> str | None:
    half = bool(precision) and engine != F32
    # A peer is not ruled out for rounding a little more than Kiln may.
    peer = engine not in (KILN, FIXED, F32)
    try:
        verdict = accuracy.judge(data_set, runner.outputs(), half, peer)
    except accuracy.MismatchError as mismatch:
        return str(mismatch)
    return None if verdict.passed else f"its error is {verdict.error:.1e}, over {verdict.limit:.1e}"


def _data_set(workload: workloads.Workload) -> Path:
    return data_sets.path(cache.MODELS / workload.model, workload.data_set)


def _race(
    args: argparse.Namespace, entrants: list[tuple[str, Start]], data_set: Path, result: Result
) -> dict[str, Start]:
    """Records the times and faults of each engine's fastest right setting, and returns those."""
    with ExitStack() as running:
        loaded = []
        for engine, start in entrants:
            try:
                runner = running.enter_context(closing(start()))
                runner.time(1)
                loaded.append((engine, start, runner))
            except EngineError as error:
                result.faults[engine] = str(error)
        times = interleave.measure([entry[2] for entry in loaded], args.seconds, args.threads)
        judged = [
            (_fault(data_set, engine, runner, args.precision), samples, engine, start)
            for samples, (engine, start, runner) in zip(times, loaded, strict=True)
        ]
    judged.sort(key=lambda entry: (bool(entry[0]), statistics.median(entry[1])))
    fastest: dict[str, Start] = {}
    for fault, samples, engine, start in judged:
        if fastest.setdefault(engine, start) is start:
            result.times[engine] = samples
            result.faults.pop(engine, None)
            if fault:
                result.faults[engine] = fault
    return fastest


def _measure(args: argparse.Namespace, workload: workloads.Workload, loops: Path) -> Result:
    data_set = _data_set(workload)
    inputs, outputs = (data_sets.read(data_set, kind) for kind in ("input", "output"))
    model = data_set.with_name("model.onnx")
    settings = args.threads, args.clock, loops, args.chromium, workload.full_range
    job = Job(model, data_set, inputs, outputs, *settings)
    counted = work.count(job)
    peak = machine.measure(loops, args.threads, args.clock)
    result = Result(workload.name, workload.small, counted.flops, counted.weight_bytes, peak)
    peers = [peer for peer in args.peers if peer in workload.twins or peer not in twins.CONVERTERS]
    with tempfile.TemporaryDirectory() as scratch:
        entrants = []
        for engine in (KILN, *peers):
            try:
                starts = engines.prepare(engine, args.compiler, job, counted.symbols, Path(scratch))
                entrants += [(engine, start) for start in starts]
                if engine == KILN and args.memory:
                    result.memory = engines.memory(args.kiln, job)
            except commands.CommandError as error:
                result.faults[engine] = str(error)
        fastest = _race(args, entrants, data_set, result)
        result.peak = peak.best(machine.measure(loops, args.threads, args.clock))

        for _ in range(FIRST_RESULT_TRIALS if args.first_result else 0):
            for engine in (KILN, ORT):
                if engine in fastest:
                    seconds = engines.first_result_seconds(fastest[engine], args.target)
                    result.first_results.setdefault(engine, []).append(seconds)
    return result


def _code(args: argparse.Namespace) -> str:
    if args.target == "native":
        return f"native code for {args.cpu or 'this CPU'}"
    if args.chromium:
        name, version, *_ = commands.run(args.chromium, "--version").split()
        return f"WASM in {name} {version.partition('.')[0]}"
    return f"WASM in Node {commands.run(web_runner.node(), '--version').strip()}"


def main() -> int:
    args = _arguments()
    chosen = [workload for group in args.models for workload in group] or workloads.DEFAULT
    cache.require([workload.model for workload in chosen])
    for workload in chosen:
        if not _data_set(workload).exists():
            sys.exit(f"error: {workload.model} has no data set {workload.data_set}")

    with tempfile.TemporaryDirectory() as scratch:
        try:
            loops = machine.build_loops(Path(scratch), args.cpu)
        except commands.CommandError as error:
            sys.exit(f"error: cannot build the timing loops: {error}")
        titles = {peer: engines.title(peer, args.target) for peer in args.peers}
        settings = args.threads, args.clock, titles, args.first_result, args.memory
        precision = [f"in {args.precision} precision"] if args.precision else []
        code = " ".join([_code(args), *precision, *args.options])
        report = Report(machine.cpu_name(), code, *settings)
        table = Table(report)
        for workload in chosen:
            report.results.append(_measure(args, workload, loops))
            table.add(report.results[-1])
            # At once, so that a run that is cut short keeps what it has.
            if args.json:
                report.write(args.json)
    if args.compile_time:
        compile_time.measure(args.kiln, args.compiler.options_for(KILN), report)
        if args.json:
            report.write(args.json)
    table.finish()
    return int(any(result.kiln_failed for result in report.results))


if __name__ == "__main__":
    sys.exit(main())
