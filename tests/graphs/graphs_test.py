"""Runs the cases of every *_cases.py in this folder through `kiln test`.

Usage: graphs_test.py KILN [--filter REGEX] [options of kiln, such as --target=wasm]
"""

import argparse
import importlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.graphs.case import Case

VERDICT = re.compile(r"^(?:ok  |FAIL) ([^\s:]+):? ?(.*(?:\n .*)*)", re.MULTILINE)
DOMAINS = '"local": 1, "ai.onnx.ml": 5, "com.microsoft": 1'


def to_proto(value: Any, declared: onnx.TypeProto) -> Any:
    if declared.HasField("tensor_type"):
        return numpy_helper.from_array(
            np.array(value, helper.tensor_dtype_to_np_dtype(declared.tensor_type.elem_type))
        )
    if declared.HasField("map_type"):
        values = helper.make_sequence(
            "",
            onnx.SequenceProto.TENSOR,
            [to_proto(x, declared.map_type.value_type) for x in value.values()],
        )
        keys = [key.encode() if isinstance(key, str) else key for key in value]
        return helper.make_map("", declared.map_type.key_type, keys, values)
    if declared.HasField("sequence_type"):
        element = declared.sequence_type.elem_type
        kind = onnx.SequenceProto.MAP if element.HasField("map_type") else onnx.SequenceProto.TENSOR
        return helper.make_sequence("", kind, [to_proto(x, element) for x in value])
    if value is None:
        return onnx.OptionalProto()
    element = declared.optional_type.elem_type
    kind = (
        onnx.OptionalProto.SEQUENCE
        if element.HasField("sequence_type")
        else onnx.OptionalProto.TENSOR
    )
    return helper.make_optional("", kind, to_proto(value, element))


def parse(case: Case) -> onnx.ModelProto:
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {case.opset}, {DOMAINS}]> g {case.graph}'
    )


def write(folder, model, runs):
    folder.mkdir()
    onnx.save(model, folder / "model.onnx")
    for number, (inputs, outputs) in enumerate(runs):
        data_set = folder / f"test_data_set_{number}"
        data_set.mkdir()
        groups = [("input", inputs, model.graph.input)]
        if not isinstance(outputs, str):
            groups.append(("output", outputs, model.graph.output))
        for kind, values, declarations in groups:
            for k, (value, declared) in enumerate(zip(values, declarations, strict=True)):
                (data_set / f"{kind}_{k}.pb").write_bytes(
                    to_proto(value, declared.type).SerializeToString()
                )


def write_all(root, cases):
    """Gives each folder's expected error, or None. A failing run has a folder to itself."""
    expected = {}
    for case in cases:
        model = parse(case)
        failing = [run for run in case.runs if isinstance(run[1], str)]
        passing = [run for run in case.runs if not isinstance(run[1], str)]
        if passing:
            write(root / case.name, model, passing)
            expected[case.name] = None
        for number, run in enumerate(failing):
            write(root / f"{case.name}.{number}", model, [run])
            expected[f"{case.name}.{number}"] = run[1]
    return expected


def all_cases() -> Iterator[Case]:
    for file in sorted(Path(__file__).parent.glob("*_cases.py")):
        yield from importlib.import_module(f"tests.graphs.{file.stem}").CASES


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("kiln", type=Path)
    parser.add_argument("--filter", default="")
    options, kiln_options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as root:
        expected = write_all(
            Path(root), [case for case in all_cases() if re.search(options.filter, case.name)]
        )
        command = [options.kiln.absolute(), "test", "--verify-passes", *kiln_options, *expected]
        result = subprocess.run(
            command, cwd=root, capture_output=True, text=True, errors="replace", check=False
        )
    errors = dict(VERDICT.findall(result.stdout))
    if not expected or list(errors) != list(expected) or result.stderr:
        sys.exit(f"kiln test did not finish cleanly:\n{result.stdout[-2000:]}{result.stderr}")
    wrong = [
        name
        for name, error in expected.items()
        if (error not in errors[name] if error else errors[name])
    ]
    for name in wrong:
        print(
            f"FAIL {name}: {errors[name] or 'no error'}"
            + (f"\n  expected: {expected[name]}" if expected[name] else "")
        )
    print(f"{len(expected) - len(wrong)} passed, {len(wrong)} failed")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
