"""The layers that the small architectures share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tests.models.data_sets import Array
from tests.models.small.net import Q4_BLOCK, Net, Operand


def _symmetric(weights: Array, axis: int, limit: int) -> tuple[Array, Array]:
    """Returns integers up to `limit`, and a scale for each slice along `axis`."""
    others = tuple(a for a in range(weights.ndim) if a != axis)
    scales = np.abs(weights).max(others, keepdims=True) / limit
    return np.round(weights / scales).astype(np.int8), scales.astype(np.float32).ravel()


def _requantise(net: Net, x: str) -> str:
    scale, zero = np.array(0.1, np.float32), np.array(120, np.uint8)
    return net.op("DequantizeLinear", net.op("QuantizeLinear", x, scale, zero), scale, zero)


def conv(net: Net, x: str, inputs: int, outputs: int, *kernel: int, **attributes: Any) -> str:
    """A convolution whose padding keeps the size, but for its strides."""
    per_group = inputs // attributes.get("group", 1)
    weights = net.normal(outputs, per_group, *kernel, scale=(per_group * np.prod(kernel)) ** -0.5)
    bias = net.normal(outputs, scale=0.1)
    dilations = attributes.get("dilations", [1] * len(kernel))
    attributes["pads"] = [
        size // 2 * step for size, step in zip(kernel, dilations, strict=True)
    ] * 2
    if net.style != "qdq":
        return net.op("Conv", x, weights, bias, kernel_shape=kernel, **attributes)
    stored = net.op("DequantizeLinear", *_symmetric(weights, 0, 127), axis=0)
    y = net.op("Conv", _requantise(net, x), stored, bias, kernel_shape=kernel, **attributes)
    return _requantise(net, y)


def batch_norm(net: Net, x: str, channels: int) -> str:
    scale, variance = net.gain(2, channels)
    bias, mean = net.normal(2, channels, scale=0.1)
    return net.op("BatchNormalization", x, scale, bias, mean, variance)


def _dynamic_int8(net: Net, x: str, weights: Array) -> str:
    integers, scales = _symmetric(weights, 1, 127)
    quantised, scale, zero = net.ops(3, "DynamicQuantizeLinear", x)
    sums = net.op("MatMulInteger", quantised, integers, zero)
    return net.op("Mul", net.to_float(sums), net.op("Mul", scale, scales))


def _four_bit(net: Net, x: str, weights: Array) -> str:
    depth, width = weights.shape
    integers, scales = _symmetric(weights.T.reshape(-1, Q4_BLOCK), 0, 7)
    nibbles = (integers + 8).astype(np.uint8).reshape(width, -1, Q4_BLOCK)
    packed = nibbles[..., ::2] | nibbles[..., 1::2] << 4
    sizes = {"K": depth, "N": width, "bits": 4, "block_size": Q4_BLOCK}
    return net.op("com.microsoft.MatMulNBits", x, packed, scales, **sizes)


def linear(net: Net, x: str, inputs: int, outputs: int, bias: bool = True) -> str:
    weights = net.normal(inputs, outputs, scale=inputs**-0.5)
    if net.style == "int8":
        y = _dynamic_int8(net, x, weights)
    elif net.style == "q4":
        y = _four_bit(net, x, weights)
    else:
        y = net.op("MatMul", x, weights)
    return net.op("Add", net.normal(outputs, scale=0.1), y) if bias else y


def gemm(net: Net, x: str, inputs: int, outputs: int) -> str:
    weights = net.normal(outputs, inputs, scale=inputs**-0.5)
    return net.op("Gemm", x, weights, net.normal(outputs, scale=0.1), transB=1)


def rms_norm(net: Net, x: str, width: int) -> str:
    power = net.with_axes("ReduceMean", net.op("Pow", x, 2.0), [-1])
    unit = net.op("Div", x, net.op("Sqrt", net.op("Add", power, 1e-5)))
    return net.op("Mul", unit, net.gain(width))


def layer_norm(net: Net, x: str, width: int) -> str:
    bias = net.normal(width, scale=0.1)
    if net.opset >= 17:
        return net.op("LayerNormalization", x, net.gain(width), bias, axis=-1)
    centred = net.op("Sub", x, net.with_axes("ReduceMean", x, [-1]))
    return net.op("Add", rms_norm(net, centred, width), bias)


def gelu(net: Net, x: str) -> str:
    gate = net.op("Add", net.op("Erf", net.op("Div", x, 2**0.5)), 1.0)
    return net.op("Mul", net.op("Mul", x, gate), 0.5)


def feed_forward(net: Net, x: str, width: int, activation: Callable[[Net, str], str] = gelu) -> str:
    return linear(net, activation(net, linear(net, x, width, 2 * width)), 2 * width, width)


def split_heads(net: Net, x: str, heads: int, depth: int) -> str:
    split = net.reshape(x, net.size(x, 0), net.size(x, 1), heads, depth)
    return net.transpose(split, 0, 2, 1, 3)


def project(net: Net, x: str, width: int, heads: int) -> str:
    return split_heads(net, linear(net, x, width, width), heads, width // heads)


def attend(
    net: Net, query: str, key: str, value: str, width: int, depth: int, bias: Operand | None = None
) -> str:
    """Attention over [batch,heads,length,depth] operands, with its output projection."""
    scores = net.op("Div", net.op("MatMul", query, net.transpose(key, 0, 1, 3, 2)), depth**0.5)
    if bias is not None:
        scores = net.op("Add", scores, bias)
    mixed = net.transpose(net.op("MatMul", net.op("Softmax", scores, axis=3), value), 0, 2, 1, 3)
    merged = net.reshape(mixed, net.size(mixed, 0), net.size(mixed, 1), width)
    return linear(net, merged, width, width)


def self_attention(net: Net, x: str, width: int, heads: int, bias: str | None = None) -> str:
    query, key, value = (project(net, x, width, heads) for _ in range(3))
    return attend(net, query, key, value, width, width // heads, bias)


def pre_norm_block(net: Net, x: str, width: int, heads: int) -> str:
    x = net.op("Add", x, self_attention(net, layer_norm(net, x, width), width, heads))
    return net.op("Add", x, feed_forward(net, layer_norm(net, x, width), width))


def lstm(net: Net, x: str, inputs: int, width: int, hidden: str, cell: str) -> list[str]:
    weights = net.normal(1, 4 * width, inputs, scale=inputs**-0.5)
    recurrence = net.normal(1, 4 * width, width, scale=width**-0.5)
    bias = net.normal(1, 8 * width, scale=0.1)
    return net.ops(3, "LSTM", x, weights, recurrence, bias, "", hidden, cell, hidden_size=width)
