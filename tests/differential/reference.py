"""Evaluates ONNX nodes: by ONNX's reference evaluator, but for those it is slow or wrong at."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx.reference import ReferenceEvaluator

Array = npt.NDArray[Any]
Scope = MutableMapping[str, Array]
Attributes = dict[str, Any]
# Changes a node's result as rounding might. For a node in LINEAR, it also gets the sum of the
# magnitudes of each element's terms.
Disturbance = Callable[[onnx.NodeProto, Array, Array], Array]

LINEAR = {"Conv", "ConvTranspose", "MatMul", "Gemm", "Einsum", "AveragePool", "GlobalAveragePool"}
LINEAR |= {"ReduceSum", "ReduceMean", "CumSum", "Resize", "ScatterND"}
NORMALIZING = {"BatchNormalization", "InstanceNormalization", "LayerNormalization", "LogSoftmax"}
# Evaluated in f64, so that the reference does not drift.
_SUMMING = LINEAR | NORMALIZING | {"Softmax", "ReduceL1", "ReduceL2", "ReduceSumSquare"}


def _geometry(attributes: Attributes, rank: int) -> tuple[list[int], list[int], list[int]]:
    ones = [1] * rank
    get = attributes.get
    return get("strides", ones), get("dilations", ones), get("pads", [0] * 2 * rank)


def _taps(
    kernel: tuple[int, ...], counts: list[int], strides: list[int], dilations: list[int]
) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
    """Each tap's index into the weights, and the slices of the image that it sees."""
    for tap in itertools.product(*map(range, kernel)):
        steps = zip(tap, counts, strides, dilations, strict=True)
        yield (
            (..., *tap),
            (..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, n, s, d in steps)),
        )


def _windows(
    x: Array, kernel: tuple[int, ...], attributes: Attributes, fill: float, overhang: float
) -> Iterator[tuple[tuple[Any, ...], Array]]:
    rank = len(kernel)
    strides, dilations, pads = _geometry(attributes, rank)
    counts = []
    for k, size in enumerate(x.shape[2:]):
        room = size + pads[k] + pads[rank + k] - (kernel[k] - 1) * dilations[k] - 1
        if room < 0 or size == 0:
            raise ValueError("the window does not fit")
        count = (math.ceil if attributes.get("ceil_mode") else math.floor)(room / strides[k]) + 1
        if attributes.get("ceil_mode") and (count - 1) * strides[k] >= size + pads[k]:
            raise ValueError("opsets differ on a window that starts in the padding")
        counts.append(count)
    whole = [(0, 0), (0, 0)]
    x = np.pad(x, whole + list(zip(pads[:rank], pads[rank:], strict=True)), constant_values=fill)
    x = np.pad(x, whole + [(0, s) for s in strides], constant_values=overhang)
    return ((tap, x[place]) for tap, place in _taps(kernel, counts, strides, dilations))


def _mix_channels(x: Array, w: Array) -> Array:
    """[N, groups * C, ...] by [groups, M, C]."""
    groups, filters, channels = w.shape
    y: Array = w @ x.reshape(len(x), groups, channels, math.prod(x.shape[2:]))
    return y.reshape(len(x), groups * filters, *x.shape[2:])


def _with_bias(y: Array, bias: Array | None) -> Array:
    return y if bias is None else y + bias.reshape(-1, *[1] * (y.ndim - 2))


def _conv(attributes: Attributes, x: Array, w: Array, bias: Array | None = None) -> Array:
    grouped = w.reshape(attributes.get("group", 1), -1, *w.shape[1:])
    windows = _windows(x, w.shape[2:], attributes, 0, 0)
    y = sum(_mix_channels(part, grouped[tap]) for tap, part in windows)
    return _with_bias(np.asarray(y), bias)


def _conv_integer(
    attributes: Attributes, x: Array, w: Array, x_zero: Array, w_zero: Array
) -> Array:
    y = _conv(attributes, x.astype(np.float64) - x_zero, w.astype(np.float64) - w_zero)
    return y.astype(np.int32)


def _conv_transpose(attributes: Attributes, x: Array, w: Array, bias: Array | None = None) -> Array:
    rank = x.ndim - 2
    strides, dilations, pads = _geometry(attributes, rank)
    groups = attributes.get("group", 1)
    grouped = w.reshape(groups, -1, *w.shape[1:]).swapaxes(1, 2)
    extra = attributes.get("output_padding", [0] * rank)
    sizes = [
        (x.shape[2 + k] - 1) * strides[k] + (w.shape[2 + k] - 1) * dilations[k] + 1 + extra[k]
        for k in range(rank)
    ]
    if 0 in x.shape[2:] or any(sizes[k] <= pads[k] + pads[rank + k] for k in range(rank)):
        raise ValueError("no image is left")
    y = np.zeros((len(x), groups * w.shape[1], *sizes), x.dtype)
    for tap, place in _taps(w.shape[2:], list(x.shape[2:]), strides, dilations):
        y[place] += _mix_channels(x, grouped[tap])
    inside: Any = (..., *(slice(pads[k], sizes[k] - pads[rank + k]) for k in range(rank)))
    return _with_bias(y[inside], bias)


def _max_pool(attributes: Attributes, x: Array) -> Array:
    windows = _windows(
        x.astype(np.float64), attributes["kernel_shape"], attributes, -np.inf, -np.inf
    )
    y: Array = np.max([part for _, part in windows], axis=0)
    if np.isinf(y).any():
        raise ValueError("a window holds only padding")
    return y.astype(x.dtype)


def _average_pool(attributes: Attributes, x: Array) -> Array:
    def total(image: Array, fill: float) -> Array:
        windows = _windows(image, attributes["kernel_shape"], attributes, fill, 0)
        return np.asarray(sum(part for _, part in windows))

    return np.asarray(total(x, 0) / total(np.ones_like(x), attributes.get("count_include_pad", 0)))


def _pad(attributes: Attributes, x: Array, pads: Array, fill: Array | None = None) -> Array:
    sides = list(zip(pads[: x.ndim], pads[x.ndim :], strict=True))
    cuts = [(max(-a, 0), n - max(-b, 0)) for (a, b), n in zip(sides, x.shape, strict=True)]
    x = x[tuple(slice(*cut) for cut in cuts)]
    mode = attributes.get("mode", b"constant").decode()
    too_far = mode != "constant" and any(max(s) >= n for s, n in zip(sides, x.shape, strict=True))
    if too_far or any(start > end for start, end in cuts):
        raise ValueError("the pads are too large")
    options: Any = {} if fill is None else {"constant_values": fill}
    return np.asarray(np.pad(x, np.maximum(sides, 0), mode, **options))


def _resize(attributes: Attributes, x: Array, _roi: Array, scales: Array) -> Array:
    """Only enlarges, by whole factors, with half-pixel centres."""
    for axis, scale in enumerate(scales.astype(int)):
        if attributes["mode"] == b"nearest" or scale == 1:
            x = x.repeat(scale, axis)
            continue
        last = x.shape[axis] - 1
        at = np.clip((np.arange((last + 1) * scale) + 0.5) / scale - 0.5, 0, last)
        low = at.astype(int)
        share = (at - low).astype(x.dtype).reshape(-1, *[1] * (x.ndim - axis - 1))
        x = x.take(low, axis) * (1 - share) + x.take(np.minimum(low + 1, last), axis) * share
    return x


def _batch_normalization(attributes: Attributes, x: Array, *statistics: Array) -> Array:
    scale, bias, mean, variance = (s.reshape(-1, *[1] * (x.ndim - 2)) for s in statistics)
    return np.asarray((x - mean) / np.sqrt(variance + 1e-5) * scale + bias)


def _log_softmax(attributes: Attributes, x: Array) -> Array:
    axis = attributes["axis"]
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis, keepdims=True)))


def _reduce_mean(attributes: Attributes, x: Array, axes: Sequence[int] = ()) -> Array:
    """The mean of no elements is 0, as in onnxruntime."""
    over = tuple(attributes.get("axes", axes)) or None
    total: Array = x.sum(over, x.dtype, keepdims=bool(attributes.get("keepdims", 1)))
    return (total / max(x.size // max(total.size, 1), 1)).astype(x.dtype)


_OWN: dict[str, Callable[..., Array]] = {
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_normalization,
    "Conv": _conv,
    "ConvInteger": _conv_integer,
    "ConvTranspose": _conv_transpose,
    "Gather": lambda attributes, x, indices: x.take(indices, attributes.get("axis", 0)),
    "GatherElements": lambda attributes, x, at: np.take_along_axis(x, at, attributes["axis"]),
    "LogSoftmax": _log_softmax,
    "MaxPool": _max_pool,
    # ONNX's evaluator also scales 0, which a slope that is not finite turns into NaN.
    "PRelu": lambda _attributes, x, slope: np.where(x < 0, x * slope, x),
    "Pad": _pad,
    "ReduceMean": _reduce_mean,
    "Resize": _resize,
    "Softplus": lambda _attributes, x: np.logaddexp(x, 0),
    "Squeeze": lambda attributes, x, axes=(): x.squeeze(tuple(attributes.get("axes", axes))),
}


class Evaluator:
    """Runs the nodes of one opset."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self._prepared: dict[str, ReferenceEvaluator] = {}

    def run(
        self, node: onnx.NodeProto, scopes: Sequence[Scope], disturbances: Sequence[Disturbance]
    ) -> None:
        """Adds the node's results to each scope, under that scope's disturbance."""
        attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        first = [scopes[0][name] for name in node.input]
        plain: list[Array] = []
        terms = np.zeros(())
        if node.op_type not in ("If", "Loop"):
            plain = self._compute(node, attributes, first)
        if node.op_type in LINEAR and first[0].dtype.kind == "f":
            sizes = [np.abs(x) if x.dtype.kind == "f" else x for x in first]
            terms = np.abs(self._apply(node, attributes, sizes)[0]) + np.abs(plain[0])
        for scope, disturb in zip(scopes, disturbances, strict=True):
            inputs = [scope[name] for name in node.input]
            if node.op_type == "If":
                branch = attributes["then_branch" if inputs[0] else "else_branch"]
                results = self._call(branch, [], scope, disturb)
            elif node.op_type == "Loop":
                results = self._loop(attributes["body"], inputs, scope, disturb)
            else:
                is_same = all(map(operator.is_, inputs, first))
                exact = plain if is_same else self._compute(node, attributes, inputs)
                results = [disturb(node, terms, y) for y in exact]
            scope.update(zip(node.output, results, strict=True))

    def _compute(
        self, node: onnx.NodeProto, attributes: Attributes, inputs: list[Array]
    ) -> list[Array]:
        if node.op_type not in _SUMMING or inputs[0].dtype != np.float32:
            return [np.asarray(y) for y in self._apply(node, attributes, inputs)]
        wide = [x.astype(np.float64) if x.dtype == np.float32 else x for x in inputs]
        return [np.asarray(y, np.float32) for y in self._apply(node, attributes, wide)]

    def _apply(
        self, node: onnx.NodeProto, attributes: Attributes, inputs: list[Array]
    ) -> list[Any]:
        if node.op_type in _OWN:
            return [_OWN[node.op_type](attributes, *inputs)]
        if node.output[0] not in self._prepared:
            self._prepared[node.output[0]] = ReferenceEvaluator(node, opsets={"": self.opset})
        feeds = dict(zip(node.input, inputs, strict=True))
        return list(self._prepared[node.output[0]].run(None, feeds))

    def _call(
        self, body: onnx.GraphProto, arguments: list[Array], outer: Scope, disturb: Disturbance
    ) -> list[Array]:
        scope = {**outer, **{i.name: a for i, a in zip(body.input, arguments, strict=True)}}
        for node in body.node:
            self.run(node, [scope], [disturb])
        return [scope[output.name] for output in body.output]

    def _loop(
        self, body: onnx.GraphProto, inputs: list[Array], scope: Scope, disturb: Disturbance
    ) -> list[Array]:
        trips, going, *carried = inputs
        slices: list[list[Array]] = []
        while going and len(slices) < trips:
            arguments = [np.array(len(slices), np.int64), going, *carried]
            going, *results = self._call(body, arguments, scope, disturb)
            slices.append(results[len(carried) :])
            carried = results[: len(carried)]
        return carried + [np.stack(parts) for parts in zip(*slices, strict=True)]
