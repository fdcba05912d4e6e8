"""Tells whether rounding could move a result past the tolerance.

Each graph is also evaluated with every inexact result disturbed by many times its rounding error.
The generator keeps a node only if that leaves its floats well inside the tolerance and its other
results unchanged. So cancellation, and values near a jump or a pole, never reach a comparison.
"""

import zlib

import numpy as np
import onnx

from tests.differential.reference import Array, Disturbance

TOLERANCE = 1e-3  # both relative and absolute
_MARGIN = 3
_NOISE = 3e-6  # 50 times the rounding error of a float
_LARGEST = 1e5

_ROUNDED = {"Add", "Sub", "Mul", "Div", "Sqrt", "Reciprocal", "Exp", "Pow", "LeakyRelu", "PRelu"}
_ROUNDED |= {"DequantizeLinear", "Softmax", "Sigmoid", "ReduceProd"}
# Their error follows the size of their terms, however small the result.
_SUMMED = {"Conv", "ConvTranspose", "MatMul", "Gemm", "Einsum", "AveragePool", "GlobalAveragePool"}
_SUMMED |= {"ReduceSum", "ReduceMean", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSumExp"}
_SUMMED |= {"BatchNormalization", "InstanceNormalization", "LayerNormalization", "LogSoftmax"}
_SUMMED |= {"CumSum", "Resize", "Sum", "Mean", "ScatterND", "ScatterElements", "HardSigmoid"}
_SUMMED |= {"Tanh", "Erf", "Log", "Sin", "Cos", "Softplus", "Softsign", "Elu"}

_SIGNS = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), 1 << 16)


def _disturbance(seed: int, direction: int) -> Disturbance:
    def disturb(node: onnx.NodeProto, inputs: list[Array], y: Array) -> Array:
        if y.dtype.kind != "f" or y.size == 0:
            return y
        if node.op_type in _ROUNDED:
            size = np.abs(y)
        elif node.op_type in _SUMMED:
            size = np.abs(y).max() + np.abs(inputs[0]).max(initial=0) / 4
        else:
            return y
        start = zlib.crc32(node.output[0].encode(), seed) % len(_SIGNS)
        signs = _SIGNS.take(np.arange(start, start + y.size), mode="wrap").reshape(y.shape)
        return np.asarray(y + signs * size * (direction * _NOISE), y.dtype)

    return disturb


# The first changes nothing. The others are opposed in pairs, to cross a jump on either side.
DISTURBANCES: list[Disturbance] = [
    lambda _node, _inputs, y: y,
    *(_disturbance(seed, direction) for seed in (1, 2) for direction in (-1, 1)),
]


def agree(actual: Array, expected: Array, tolerance: float = TOLERANCE) -> bool:
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return False
    if expected.dtype.kind != "f":
        return bool((actual == expected).all())
    return bool((np.abs(actual - expected) <= tolerance * (1 + np.abs(expected))).all())


def is_stable(plain: Array, disturbed: list[Array]) -> bool:
    if plain.dtype.kind == "f" and not (np.abs(plain) < _LARGEST).all():
        return False
    return all(y is plain or agree(y, plain, TOLERANCE / _MARGIN) for y in disturbed)


def may_round_to_equal(node: onnx.NodeProto, versions: list[list[Array]]) -> bool:
    """Whether `node` tests floats for equality, or for zero, that rounding could make so.

    No disturbance hits that one point, but those in opposed pairs come down on either side of it.
    `versions` has the node's inputs under each.
    """
    to_bool = any(a.name == "to" and a.i == onnx.TensorProto.BOOL for a in node.attribute)
    if not (to_bool or node.op_type in ("Equal", "NonZero")) or versions[0][0].dtype.kind != "f":
        return False
    sides = [np.sign(x[0] - x[1] if node.op_type == "Equal" else x[0]) for x in versions]
    return any(not np.array_equal(side, sides[0]) for side in sides)
