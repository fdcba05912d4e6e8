"""Graphs of the kinds that once went wrong."""

from collections.abc import Callable

import numpy as np

from tests.differential.case import Case
from tests.differential.graph import Graph, Value
from tests.differential.inputs import not_finite, plain
from tests.differential.reference import Array


def _fixed(g: Graph, *shape: int) -> Value:
    return g.constant(g.noise(shape, np.float32, 0.3))


def _depthwise(g: Graph, x: Value, kernel: list[int]) -> Value:
    pads = [k // 2 for k in kernel] * 2
    return g.op("Conv", x, _fixed(g, 16, 1, *kernel), group=16, pads=pads)


def _channels_last(g: Graph, *sizes: int) -> Value:
    return g.op("Transpose", g.input([1, *sizes, 16]), perm=[0, 3, 1, 2])


def window_that_is_one_column(g: Graph) -> Value:
    return _depthwise(g, _channels_last(g, 5, 9), [3, 1])


def window_whose_epilogue_divides_the_row(g: Graph) -> Value:
    y = _depthwise(g, _channels_last(g, 4, 12), [3, 3])
    scales = g.constant([1, 1, 1, 4], np.float32)
    coarse = g.op(
        "Resize", g.input([1, 16, 4, 3]), g.constant([], np.float32), scales, mode="nearest"
    )
    return g.op("Add", y, coarse)


def product_under_a_guard(g: Graph) -> Value:
    y = g.op("MatMul", g.input([13, 5]), _fixed(g, 5, 32))
    inner = g.op("Add", g.op("Pad", y, g.ints(0, -3, 0, 0)), g.input([13, 29]))
    return g.op("Pad", inner, g.ints(0, 3, 0, 0))


def volume_that_could_outgrow_webassembly(g: Graph) -> Value:
    """Its sizes are symbols, so no guess at them is a reason to refuse it."""
    x = g.input([2, 16, (1, 2), (2, 1), (2, 3)])
    scales = g.constant([1, 1, 4, 4, 4], np.float32)
    large = g.op("Resize", x, g.constant([], np.float32), scales, mode="nearest")
    return g.op("Conv", large, _fixed(g, 16, 16, 1, 1, 2))


def nan_beside_the_short_phases_of_a_transposed_convolution(g: Graph) -> Value:
    x = g.input([1, 4, (5, 7), 6], flavour=not_finite)
    return g.op("ConvTranspose", x, _fixed(g, 4, 3, 3, 4), strides=[2, 3])


def rows_after_far_larger_ones(g: Graph) -> Value:
    """The last output of a Winograd tile leaves out the large row, but gets its rounding."""

    def steps(x: Array, _numbers: np.random.Generator) -> None:
        x *= np.array([1, 1, 1, 700, 1, 2100, 1, 1, 1, 1, 1, 70, 14])[:, None]

    x = g.input([2, 24, 13, 40], flavour=steps)
    return g.op("Conv", x, _fixed(g, 32, 24, 11, 1), pads=[5, 0, 5, 0])


def convolution_that_sees_only_padding(g: Graph) -> Value:
    x = g.op("Pad", g.input([1, 5, 1, 3, 4]), g.ints(0, 0, 1, 2, 1, 0, 0, 0, 1, 1))
    return g.op("Conv", x, g.input([33, 5, 1, 3, 2]), pads=[0, 1, 1] * 2, strides=[2, 2, 2])


def _all_equal_once_folded(g: Graph, *shape: int) -> Value:
    """Too large for the importer to fold."""
    return g.op("Max", _fixed(g, *shape), g.constant(5, np.float32))


def weights_that_fold_to_one_number(g: Graph) -> Value:
    return g.op("MatMul", g.input([13, 128]), _all_equal_once_folded(g, 128, 64))


def image_that_folds_to_one_number(g: Graph) -> Value:
    return g.op("Conv", _all_equal_once_folded(g, 1, 32, 16, 16), g.input([32, 32, 3, 3]))


def bytes_that_fold_to_one_number(g: Graph) -> Value:
    weights = g.cast(_all_equal_once_folded(g, 128, 64), np.int8)
    return g.op("MatMulInteger", g.input([13, 128], np.uint8), weights)


_BUILDERS: list[Callable[[Graph], Value]] = [
    window_that_is_one_column,
    window_whose_epilogue_divides_the_row,
    product_under_a_guard,
    volume_that_could_outgrow_webassembly,
    nan_beside_the_short_phases_of_a_transposed_convolution,
    rows_after_far_larger_ones,
    convolution_that_sees_only_padding,
    weights_that_fold_to_one_number,
    image_that_folds_to_one_number,
    bytes_that_fold_to_one_number,
]


def regressions() -> dict[str, Case]:
    cases = {}
    for build in _BUILDERS:
        g = Graph(0, opset=21, data_sets=2, flavour=plain)
        cases[build.__name__] = Case(g, (build(g).name,))
    return cases
