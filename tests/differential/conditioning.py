"""Tells whether rounding could change a result by more than its own terms explain.

Each graph is also evaluated with every inexact result disturbed by many times its rounding error.
The generator keeps a node only if that leaves the result of a function nearly unchanged, and
results that are not floats wholly so. So values near a jump or a pole never reach a comparison.
"""

import zlib

import numpy as np
import onnx

from tests.differential.reference import LINEAR, NORMALIZING, Array, Disturbance

# For `kiln test`.
TOLERANCES = ["--rtol=1e-4", "--atol=1e-4", "--terms=2e-5"]

_MOST_CHANGE = 3e-4  # both relative and absolute
_NOISE = 3e-6  # 50 times the rounding error of a float
_LARGEST = 1e15  # so that no sum of squares overflows

_ROUNDED = {"Add", "Sub", "Mul", "Div", "Sqrt", "Reciprocal", "Exp", "Pow", "LeakyRelu", "PRelu"}
_ROUNDED |= {"DequantizeLinear", "Softmax", "Sigmoid", "ReduceProd"}
_ROUNDED |= {"ReduceL1", "ReduceL2", "ReduceSumSquare"}
# Their error is absolute, however small the result.
_APPROXIMATED = {"Tanh", "Erf", "Log", "Sin", "Cos", "Softplus", "Elu", "HardSigmoid"}
# They pass errors on in proportion to their terms, which the comparison allows for.
_PROPORTIONAL = LINEAR | {"Add", "Sub", "Mul", "Neg", "Abs", "Relu", "LeakyRelu", "Min", "Max"}
_PROPORTIONAL |= {"MaxPool", "Identity", "Transpose", "Reshape", "Slice", "Pad", "Concat", "Where"}

# The largest input for which the specification settles the result. NaN is never within one.
_DOMAINS = {"QuantizeLinear": 1e5, "ReduceProd": 1e3}
_DOMAINS |= dict.fromkeys(["ArgMax", "ArgMin", "TopK", "Sign", "Resize", "Einsum"], _LARGEST)
_LARGEST_INTEGER = 1e9

_SIGNS = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), 1 << 16)
# Of unequal sizes, or two of one sign would cancel in a difference or a softmax.
_ERRORS = _SIGNS * np.random.default_rng(1).uniform(1, 1.25, len(_SIGNS)).astype(np.float32)


def _largest(x: Array) -> float:
    return float(np.abs(x).max(initial=0, where=np.isfinite(x)))


def _disturbance(seed: int, direction: int) -> Disturbance:
    def disturb(node: onnx.NodeProto, terms: Array, y: Array) -> Array:
        if y.dtype.kind != "f" or y.size == 0:
            return y
        if node.op_type in _ROUNDED:
            size = np.abs(y)
        elif node.op_type in LINEAR:
            size = terms
        elif node.op_type in _APPROXIMATED:
            size = np.abs(y) + 2
        elif node.op_type in NORMALIZING:
            size = np.abs(y) + _largest(y) + 1
        else:
            return y
        start = zlib.crc32(node.output[0].encode(), seed) % len(_ERRORS)
        errors = _ERRORS.take(np.arange(start, start + y.size), mode="wrap").reshape(y.shape)
        return np.where(np.isfinite(y), y + errors * size * (direction * _NOISE), y).astype(y.dtype)

    return disturb


# The first changes nothing. The others are opposed in pairs, to cross a jump on either side.
DISTURBANCES: list[Disturbance] = [
    lambda _node, _terms, y: y,
    *(_disturbance(seed, direction) for seed in (1, 2) for direction in (-1, 1)),
]


def agree(actual: Array, expected: Array, allowance: Array | float = 0) -> bool:
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return False
    if expected.dtype.kind != "f":
        return bool((actual == expected).all())
    near = np.abs(actual - expected) <= allowance + _MOST_CHANGE * (1 + np.abs(expected))
    if np.isfinite(expected).all():
        return bool(near.all())
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return bool(np.where(np.isfinite(expected), near, same).all())


def is_stable(node: onnx.NodeProto, plain: Array, disturbed: list[Array]) -> bool:
    if plain.dtype.kind == "f" and _largest(plain) > _LARGEST:
        return False
    allowance = np.inf if node.op_type in _PROPORTIONAL else 0
    return all(y is plain or agree(y, plain, allowance) for y in disturbed)


def _cast_target(node: onnx.NodeProto) -> str:
    """As a NumPy kind, or empty."""
    types = [a.i for a in node.attribute if a.name == "to"]
    return onnx.helper.tensor_dtype_to_np_dtype(types[0]).kind if types else ""


def _order_matters(product: onnx.NodeProto, inputs: list[Array]) -> bool:
    """Whether its large factors could overflow, or make up for small ones that underflow."""
    attributes = [a.ints for a in product.attribute if a.name == "axes"]
    axes = tuple(next(iter(attributes + inputs[1:]), ())) or None
    return bool((np.maximum(np.abs(inputs[0].astype(float)), 1).prod(axes) > 1e30).any())


def is_specified(node: onnx.NodeProto, inputs: list[Array]) -> bool:
    if node.op_type == "ReduceProd" and _order_matters(node, inputs):
        return False
    limit = _LARGEST_INTEGER if _cast_target(node) in ("i", "u") else _DOMAINS.get(node.op_type)
    if limit is None:
        return True
    return all((np.abs(x.astype(float)) < limit).all() for x in inputs if x.dtype.kind == "f")


def may_round_to_equal(node: onnx.NodeProto, versions: list[list[Array]]) -> bool:
    """Whether `node` tests floats for equality, or for zero, that rounding could make so.

    No disturbance hits that one point, but those in opposed pairs come down on either side of it.
    `versions` has the node's inputs under each.
    """
    tests = _cast_target(node) == "b" or node.op_type in ("Equal", "NonZero")
    if not tests or versions[0][0].dtype.kind != "f":
        return False
    sides = [np.sign(x[0] - x[1] if node.op_type == "Equal" else x[0]) for x in versions]
    return any(not np.array_equal(side, sides[0], equal_nan=True) for side in sides)
