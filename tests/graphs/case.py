"""A test of a few nodes: a graph in ONNX text, and what it gives for some inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Values take the element types that the graph declares. A sequence is a list of its elements, a map
# is a dict, and an absent optional is None.
Values = Sequence[Any]


@dataclass(frozen=True)
class Case:
    name: str
    opset: int
    # `(inputs) => (outputs) <initializers> { nodes }`, then any functions of domain `local`.
    graph: str
    # Inputs, with the outputs or with a part of the error that the run must end in.
    runs: Sequence[tuple[Values, Values | str]]


def iota(*shape: int) -> NDArray[np.int64]:
    """1, 2, 3... in this shape."""
    return np.arange(1, np.prod(shape, dtype=np.int64) + 1).reshape(shape)
