"""Scores kiln.backend with ONNX's own test runner, on the cases inside the onnx package.

Fails unless the cases that fail are those that `kiln test` is known to fail.
"""

import argparse
import importlib
import re
import sys
import unittest

import onnx.backend.test

from tests.conformance.sweep import SUITE_SIZE, known_failures

# The runner's other class, of real models, would download them.
SUITES = {
    "OnnxBackendNodeModelTest": "node",
    "OnnxBackendPyTorchConvertedModelTest": "pytorch-converted",
    "OnnxBackendPyTorchOperatorModelTest": "pytorch-operator",
    "OnnxBackendSimpleModelTest": "simple",
}


def packaged_cases() -> dict[str, unittest.TestCase]:
    backend = importlib.import_module("kiln.backend").KilnBackend
    classes = onnx.backend.test.BackendTest(backend).test_cases
    return {
        f"{suite}/{method.removesuffix('_cpu')}": classes[name](method)
        for name, suite in SUITES.items()
        for method in dir(classes[name])
        if method.endswith("_cpu")
    }


def failure(case: unittest.TestCase) -> str | None:
    result = unittest.TestResult()
    case.run(result)
    return next((text for _, text in result.errors + result.failures + result.skipped), None)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--filter", default="", help="a regular expression for the cases to run")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="run one case in N")
    options = parser.parse_args()

    cases = packaged_cases()
    if len(cases) != SUITE_SIZE:
        sys.exit(f"the runner has {len(cases)} cases, not {SUITE_SIZE}")
    names = [name for name in sorted(cases) if re.search(options.filter, name)][:: options.every]
    if not names:
        sys.exit(f"no case matches {options.filter}")
    failures = {name: text for name in names if (text := failure(cases[name])) is not None}

    differences = failures.keys() ^ known_failures().intersection(names)
    for name in sorted(differences):
        print(f"{name}: {failures.get(name, 'passes, but is listed as failing')}")
    print(f"{len(names) - len(failures)} of {len(names)} passed")
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
