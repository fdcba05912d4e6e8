"""Patterns of quantised networks."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from tests.differential.graph import Graph, Value, fixed, require
from tests.differential.networks import (
    conv_form,
    depth_scale,
    finish,
    image_shape,
    line_form,
    window,
)
from tests.differential.tensors import single


@dataclass
class Levels:
    """Bytes, and the meaning of their steps."""

    value: Value
    scale: float
    zero: Value

    def operands(self, g: Graph) -> list[Value]:
        return [self.value, g.constant(self.scale, np.float32), self.zero]

    def dequantize(self, g: Graph) -> Value:
        return g.op("DequantizeLinear", *self.operands(g))


def _zero_point(g: Graph, dtype: Any, shape: tuple[int, ...] = ()) -> Value:
    middle = 128 if np.dtype(dtype) == np.uint8 else 0
    spread = g.choice(0, 10, 127)
    array = np.asarray(middle + g.numbers.integers(-spread, spread + 1, shape), dtype)
    return g.feed([array] * g.data_sets) if g.chance(0.15) else g.constant(array)


def _quantize(g: Graph, x: Value, scale: float) -> Levels:
    zero = _zero_point(g, g.choice(np.uint8, np.int8))
    return Levels(g.op("QuantizeLinear", x, g.constant(scale, np.float32), zero), scale, zero)


def _requantize(g: Graph, y: Value, grid: float) -> Levels:
    """Values on a grid stay clear of ties if a step is an odd number of the grid's."""
    reach = max(float(np.abs(array).max(initial=0)) for array in y.arrays)
    return _quantize(g, y, grid * (int(reach / grid / 100) | 1))


def _source(g: Graph, is_image: bool) -> Levels:
    if g.chance(0.3):
        return _quantize(g, single(g, 3 if is_image else 1), 0.031)
    shape = image_shape(g) if is_image else [g.any_size() for _ in range(g.choice(1, 2, 2, 3))]
    x = g.input(shape, g.choice(np.uint8, np.int8))
    return Levels(x, 1 / 64, _zero_point(g, x.dtype))


def _weights(g: Graph, shape: list[int], axis: int, depth: int) -> tuple[Value, float]:
    """Dequantised weights, and a grid that they lie on."""
    dtype = g.choice(np.int8, np.int8, np.uint8)
    reach = g.choice(2, 2, 64, 127)
    levels = g.numbers.integers(-reach, reach + 1, shape) + (128 if dtype == np.uint8 else 0)
    grid = depth_scale(depth) / reach
    stored = g.constant(levels, dtype)
    if g.opset < 13 or g.chance(0.4):
        middle = g.constant(128 * (dtype == np.uint8), dtype)
        zero = _zero_point(g, dtype) if reach > 2 and g.chance(0.5) else middle
        return Levels(stored, grid, zero).dequantize(g), grid
    axis = g.choice(axis, axis, axis, g.random.randrange(len(shape)))
    scales = g.constant(grid * g.numbers.integers(1, 3, shape[axis]), np.float32)
    zeros = g.constant(
        g.numbers.integers(0, g.choice(1, 2), shape[axis]) + 128 * (dtype == np.uint8), dtype
    )
    return g.op("DequantizeLinear", stored, scales, zeros, axis=axis), grid


def _layer(g: Graph, levels: Levels, is_image: bool) -> tuple[Value, float]:
    x = levels.dequantize(g)
    if is_image and g.chance(0.2):
        return g.op("MaxPool", x, **window(g, x.rank - 2)), levels.scale
    if is_image:
        if g.chance(0.15):
            x = g.op("Pad", x, g.ints(*[0, g.choice(0, 0, 1), *[1] * (x.rank - 2)] * 2))
        shape, attributes = conv_form(g, x)
        require(math.prod(shape) < 30_000)
        weights, grid = _weights(g, shape, 0, math.prod(shape[1:]))
        grid *= levels.scale
        bias = g.constant(g.noise(shape[:1], np.int32))
        offsets = g.op("DequantizeLinear", bias, g.constant(grid, np.float32))
        return g.op("Conv", x, weights, offsets, **attributes), grid
    if x.rank >= 2 and g.chance(0.3):
        x = g.op("Transpose", x, perm=g.random.sample(range(x.rank), x.rank))
    if g.chance(0.25):
        other = g.input([*x.shape[:-2], x.shape[-1], g.any_size()], np.int8)
        right = Levels(other, 1 / 256, _zero_point(g, np.int8))
        return g.op("MatMul", x, right.dequantize(g)), levels.scale * right.scale
    depth = fixed(x.shape[-1])
    weights, grid = _weights(g, [depth, fixed(g.any_size(0))], 1, depth)
    return g.op("MatMul", x, weights), grid * levels.scale


def qdq_chain(g: Graph) -> Value:
    is_image = g.chance(0.6)
    y, grid = _layer(g, _source(g, is_image), is_image)
    for _ in range(g.choice(0, 1, 2)):
        with g.attempt():
            levels = _requantize(g, g.op("Relu", y) if g.chance(0.4) else y, grid)
            if g.chance(0.7):
                y, grid = _layer(g, levels, is_image)
    return y


def integer_product(g: Graph) -> Value:
    is_image = g.chance(0.5)
    x = _source(g, is_image)
    dtype = g.choice(np.uint8, np.int8)
    if is_image:
        shape, attributes = conv_form(g, x.value)
        weights = g.weights(shape, dtype)
        y = g.op("ConvInteger", x.value, weights, x.zero, _zero_point(g, dtype), **attributes)
    else:
        columns = g.any_size(0.1)
        weights = g.weights([x.value.shape[-1], columns], dtype)
        zero = _zero_point(g, dtype, (fixed(columns),) if g.chance(0.3) else ())
        y = g.op("MatMulInteger", x.value, weights, x.zero, zero)
    scaled = g.op(
        "Div",
        g.cast(g.op("Div", y, g.constant(3, np.int32)), np.float32),
        g.constant(1e4, np.float32),
    )
    return finish(g, scaled)


def integer_line(g: Graph) -> Value:
    shape, weights, attributes = line_form(g)
    x = g.input(shape, g.choice(np.uint8, np.int8))
    w = g.weights(weights, g.choice(np.uint8, np.int8))
    return g.op("ConvInteger", x, w, _zero_point(g, x.dtype), _zero_point(g, w.dtype), **attributes)


def narrow_weights(g: Graph) -> Value:
    """Floats times weights of 4 or 8 bits, with a scale for each block."""
    require(g.opset >= 21)
    x = single(g, 1) if g.chance(0.5) else g.input([g.any_size(), g.choice(16, 32, 48, 96, 130)])
    depth, columns = fixed(x.shape[-1]), g.choice(1, 3, 8, 16, 21, 40, 67, 130)
    require(0 < depth * columns < 30_000)
    types = onnx.TensorProto
    element, low, high = g.choice(
        (types.INT4, -8, 8), (types.UINT4, 0, 16), (types.INT8, -128, 128)
    )
    dtype = onnx.helper.tensor_dtype_to_np_dtype(element)
    transposed = g.chance(0.3)
    shape = [columns, depth] if transposed else [depth, columns]
    axis = int(transposed) if g.chance(0.85) else int(not transposed)
    block = g.choice(2, 3, 4, 16, 16, 32)
    blocks = [-(-size // block) if k == axis else size for k, size in enumerate(shape)]
    operands = [
        g.constant(g.numbers.integers(low, high, shape).astype(np.int8), dtype),
        g.constant(g.noise(blocks, np.float32, depth_scale(depth) / high)),
    ]
    if g.chance(0.6):
        operands.append(g.constant(g.numbers.integers(low, high, blocks).astype(np.int8), dtype))
    weights = g.op("DequantizeLinear", *operands, axis=axis, block_size=block)
    return finish(g, g.op("MatMul", x, g.op("Transpose", weights) if transposed else weights))


PATTERNS = [qdq_chain, qdq_chain, integer_product, integer_line, narrow_weights, narrow_weights]
