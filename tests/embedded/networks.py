"""Small networks of the kinds that microcontrollers run."""

import numpy as np

from tests.cross.models import Graph


def conv(g: Graph, x: str, outputs: int, inputs: int, size: int, group: int = 1) -> str:
    weights = g.random(outputs, inputs, size, size) / np.float32(size * inputs**0.5 / 2)
    return g("Conv", x, weights, g.random(outputs), pads=[size // 2] * 4, group=group)


def separable(g: Graph) -> None:
    """A MobileNet block, whose widest tensors have 16 * 16 * 48 elements."""
    x = g("Relu", conv(g, g.input(g.random(1, 1, 16, 16)), 24, 1, 3))
    wide = g("Clip", conv(g, x, 48, 24, 1), np.float32(0), np.float32(6))
    wide = g("Clip", conv(g, wide, 48, 1, 3, group=48), np.float32(0), np.float32(6))
    x = g("Add", conv(g, wide, 24, 48, 1), x)
    g.output("Flatten", g("GlobalAveragePool", conv(g, x, 4, 24, 1)))


def exported(g: Graph) -> None:
    """Small layers in the QDQ form of other tools. With these scales there is one right answer."""
    g.tolerance = {"rtol": 0, "atol": 0}

    def rounded(x: str, power: int) -> str:
        encoding = np.float32(2.0**power), np.int8(-6)
        return g("DequantizeLinear", g("QuantizeLinear", x, *encoding), *encoding)

    def weights(*shape: int) -> str:
        scales = (2.0 ** (-8 - np.arange(shape[0]) % 2)).astype(np.float32)
        return g("DequantizeLinear", g.random.whole(np.int8, *shape), scales, axis=0)

    x = rounded(g.input(g.random(1, 1, 16, 16)), -7)
    x = rounded(g("Relu", rounded(g("Conv", x, weights(16, 1, 3, 3), pads=[1] * 4), -6)), -7)
    x = rounded(g("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), -7)
    y = rounded(g("Conv", x, weights(16, 1, 3, 3), pads=[1] * 4, group=16), -6)
    y = rounded(g("Conv", y, weights(16, 16, 3, 3), pads=[1] * 4), -4)
    x = rounded(g("Flatten", rounded(g("Add", x, y), -4)), -4)
    g.output("Gemm", x, weights(3, 1024), transB=1)


def branches(g: Graph) -> None:
    """As written, four tensors of 64 * 256 floats are alive at once. One is enough."""
    x = g.input(g.random(64, 8))
    wide = [g("MatMul", x, g.random(8, 256)) for _ in range(4)]
    g.output("Concat", *(g("MatMul", w, g.random(256, 2)) for w in wide), axis=0)
