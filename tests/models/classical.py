"""Checks scikit-learn, LightGBM and XGBoost exports against onnxruntime, and times both."""

import argparse
import json
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from tests.models import accuracy, commands, data_sets
from tests.models.data_sets import Array, Tensors
from tests.models.recipes.classical import EXPORTS

TOLERANCE = 1e-4


def _arrays(value: Any) -> list[Array]:
    """ZipMap's rows become their sorted keys and a matrix."""
    if not isinstance(value, list):
        return [value]
    keys = sorted(value[0])
    return [
        np.array(keys, object),
        np.array([[row[key] for key in keys] for row in value], np.float32),
    ]


def _read_output(file: Path, declared: onnx.ValueInfoProto) -> Any:
    if declared.type.HasField("tensor_type"):
        return numpy_helper.to_array(onnx.load_tensor(file))
    maps = onnx.SequenceProto.FromString(file.read_bytes()).map_values
    return [
        {key.decode() if isinstance(key, bytes) else key: value for key, value in row.items()}
        for row in map(numpy_helper.to_dict, maps)
    ]


class Comparison:
    def __init__(self, kiln: Path, model: onnx.ModelProto, folder: Path) -> None:
        self.kiln = kiln
        self.folder = folder
        self.outputs = model.graph.output
        self.file = folder / "model.onnx"
        onnx.save(model, self.file)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(self.file, options)

    def run_kiln(self, command: str, feed: Tensors, *options: str) -> str:
        data_sets.write(self.folder / "in", "input", feed)
        inputs = f"--inputs={self.folder / 'in'}"
        return commands.run(self.kiln, command, self.file, inputs, *options, quiet=True)

    def error(self, feed: Tensors, options: list[str]) -> float:
        self.run_kiln("run", feed, f"--outputs={self.folder}/out", *options)
        files = (self.folder / f"out/output_{k}.pb" for k in range(len(self.outputs)))
        actual, expected = (
            [array for value in values for array in _arrays(value)]
            for values in (map(_read_output, files, self.outputs), self.session.run(None, feed))
        )
        return accuracy.largest_error(actual, expected)

    def times(self, feed: Tensors, options: list[str]) -> str:
        """The best times in microseconds. Python's cost per call counts against onnxruntime."""
        report = json.loads(self.run_kiln("bench", feed, "--json", "--seconds=0.2", *options))
        first = [self.outputs[0].name]  # This spares it making dictionaries for Python.
        seconds: list[float] = []
        while sum(seconds) < 0.2:
            start = time.perf_counter()
            self.session.run(first, feed)
            seconds.append(time.perf_counter() - start)
        return f"{report['min_ms'] * 1e3:.1f} / {min(seconds) * 1e6:.1f}"


def _check(args: argparse.Namespace, name: str, targets: list[str]) -> list[bool]:
    model, feed = EXPORTS[name]()
    passed = []
    with tempfile.TemporaryDirectory() as folder:
        comparison = Comparison(args.kiln, model, Path(folder))
        for target in targets:
            options = commands.target_options(target, args.cpu)
            try:
                error = comparison.error(feed, options)
            except (commands.CommandError, accuracy.MismatchError) as failure:
                commands.print_row([name, target, f"FAIL: {failure}"])
                passed.append(False)
                continue
            passed.append(error <= TOLERANCE)
            row = [name, target, "pass" if passed[-1] else "FAIL", f"{error:.1e}"]
            if args.time and all(x.dtype != object for x in feed.values()):
                first = {name: x[:1] for name, x in feed.items()}
                row += [comparison.times(rows, options) for rows in (first, feed)]
            commands.print_row(row)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(prog="classical", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help=", ".join(EXPORTS))
    parser.add_argument("--target", choices=["native", "wasm"], help="default: both")
    parser.add_argument("--time", action="store_true", help="time one row, and all of them")
    commands.add_kiln_options(parser)
    args = parser.parse_args()
    if unknown := set(args.names) - set(EXPORTS):
        parser.error(f"no model is named {min(unknown)}")
    targets = [args.target] if args.target else ["native", "wasm"]

    warnings.simplefilter("ignore")
    times = [f"{rows}: Kiln / onnxruntime, µs" for rows in ("One row", "All rows") if args.time]
    commands.print_header(["Model", "Target", "Result", "Largest error", *times])
    passed = [result for name in args.names or EXPORTS for result in _check(args, name, targets)]
    print(f"\n{sum(passed)} of {len(passed)} pass.")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
