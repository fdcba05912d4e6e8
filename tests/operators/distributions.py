"""The random operators, each with its cumulative distribution."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from onnx import TensorProto

from tests.operators.case import Array, Case

Cdf = Callable[[float], float]
SHAPE = (200, 200)


def is_sample_of(draws: Array, cdf: Cdf) -> bool:
    """Whether they follow it, and neighbours are unrelated. Chance fails 1 in 100,000."""
    x = draws.astype(np.float64)
    marks = np.quantile(x, np.linspace(0, 1, 101), method="nearest")
    distance = max(abs((x <= mark).mean() - cdf(mark)) for mark in marks)
    neighbours = ((x[:, ::2], x[:, 1::2]), (x[::2], x[1::2]))
    likeness = max(abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) for a, b in neighbours)
    return bool(distance < 0.0135 and likeness < 0.034)


def normal(mean: float, scale: float) -> Cdf:
    return lambda x: (1 + math.erf((x - mean) / scale / math.sqrt(2))) / 2


def distributions() -> Iterator[tuple[Case, Cdf]]:
    """A case's expected value gives only the type and the shape."""
    single, double = np.zeros(SHAPE, np.float32), np.zeros(SHAPE)
    bounds = {"shape": SHAPE, "low": -2.0, "high": 6.0}
    yield Case("RandomUniform", [], bounds, [single]), lambda x: (x + 2) / 8
    half = single.astype(np.float16)
    # It never rounds up to 1.
    yield Case("RandomUniformLike", [half], {}, [half]), lambda x: x if x < 1 else math.inf
    moments = {"shape": SHAPE, "mean": 3.0, "scale": 0.5, "dtype": TensorProto.DOUBLE}
    yield Case("RandomNormal", [], moments, [double]), normal(3, 0.5)
    yield (
        Case("RandomNormalLike", [single > 0], {"dtype": TensorProto.FLOAT}, [single]),
        normal(0, 1),
    )
    coins = Case("Bernoulli", [double + 0.3], {"dtype": TensorProto.BOOL}, [double > 0])
    yield coins, lambda x: 0.7 if x < 1 else 1
    logits = np.tile(np.log(np.array([1, 0, 3, 4, 0], np.float32)) + 500, (SHAPE[0], 1))
    classes = Case("Multinomial", [logits], {"sample_size": SHAPE[1]}, [single.astype(np.int32)])
    yield classes, lambda x: {0: 1 / 8, 2: 4 / 8, 3: 1}.get(int(x), math.inf)
