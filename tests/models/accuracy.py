"""Judges a model's results against those recorded in its data sets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.models import data_sets
from tests.models.cache import Card
from tests.models.data_sets import Array

# A quantised model may stray from its float original this much further than the oracle does.
QUANTISED_ALLOWANCE = 1.25
# A peer of the benchmark may quantise in its own way.
PEER_ALLOWANCE = 2
HALF_TOLERANCE = 1e-2


class MismatchError(Exception):
    """Results that differ in more than their rounding."""


@dataclass(frozen=True)
class Verdict:
    error: float
    limit: float
    # The error from the oracle's own run, where `error` is from a float original.
    from_oracle: float | None = None

    @property
    def passed(self) -> bool:
        return self.error <= self.limit


def _tensor_error(actual: Array, expected: Array) -> float:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        raise MismatchError(
            f"is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
        )
    exact = ~np.isfinite(expected) if expected.dtype.kind == "f" else np.ones(expected.shape, bool)
    if not np.array_equal(actual[exact], expected[exact], equal_nan=expected.dtype.kind == "f"):
        raise MismatchError("has other integers, infinities or NaNs")
    wanted = expected[~exact].astype(np.float64)
    difference = float(np.abs(actual[~exact] - wanted).max(initial=0))
    if not math.isfinite(difference):
        raise MismatchError("is not finite")
    scale = float(np.abs(wanted).max(initial=0))
    return difference / scale if scale else math.inf if difference else 0.0


def largest_error(actual: Sequence[Array], expected: Sequence[Array]) -> float:
    """Returns the largest error of any output, as a share of that output's largest value."""
    if len(actual) != len(expected):
        raise MismatchError(f"{len(actual)} outputs, not {len(expected)}")
    errors = []
    for index, pair in enumerate(zip(actual, expected, strict=True)):
        try:
            errors.append(_tensor_error(*pair))
        except MismatchError as mismatch:
            raise MismatchError(f"output {index} {mismatch}") from None
    return max(errors)


def judge(
    data_set: Path, actual: Sequence[Array], half: bool = False, peer: bool = False
) -> Verdict:
    """Judges the outputs for one data set of a model, or raises MismatchError.

    With `half`, a float model is judged as its fp16 version would be. So is a peer's.
    """
    card = Card.load(data_set.parent)
    expected = data_sets.read_values(data_set, "output")
    if card.original:
        original = data_set.parent.with_name(card.original) / data_set.name
        exact = data_sets.read_values(original, "output")
        limit = (PEER_ALLOWANCE if peer else QUANTISED_ALLOWANCE) * largest_error(expected, exact)
        return Verdict(largest_error(actual, exact), limit, largest_error(actual, expected))
    error = largest_error(actual, expected)
    if half or peer:
        return Verdict(error, max(card.tolerance, HALF_TOLERANCE))
    if card.greedy:
        token, wanted = (outputs[0][:, -1].argmax(-1).tolist() for outputs in (actual, expected))
        if token != wanted:
            raise MismatchError(f"the greedy tokens are {token}, not {wanted}")
    return Verdict(error, card.tolerance)


def judge_all(model_dir: Path, results: Path) -> Verdict:
    """Judges every data set; `results` has a folder of outputs for each."""
    verdicts = []
    for data_set in data_sets.paths(model_dir):
        actual = data_sets.read_values(results / data_set.name, "output")
        try:
            verdicts.append(judge(data_set, actual))
        except MismatchError as mismatch:
            raise MismatchError(f"{data_set.name}: {mismatch}") from None
    return Verdict(
        max(v.error for v in verdicts),
        max(v.limit for v in verdicts),
        max((v.from_oracle for v in verdicts if v.from_oracle is not None), default=None),
    )
