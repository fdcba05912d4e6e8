"""Networks and arithmetic for every target, written as cases for `kiln test`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tests.operators.case import Array, Random, describe

INTEGERS = (np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64)


class Graph:
    """Nodes whose values are named by strings. An array as an operand is a constant."""

    def __init__(self, name: str) -> None:
        self.random = Random(name)
        self.tolerance: dict[str, float] = {}
        self.feeds: dict[str, Array] = {}
        self.constants: list[onnx.TensorProto] = []
        self.nodes: list[onnx.NodeProto] = []
        self.outputs: list[str] = []

    def input(self, values: Array) -> str:
        name = f"input{len(self.feeds)}"
        self.feeds[name] = values
        return name

    def name_of(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(operand), name))
        return name

    def __call__(self, op: str, *operands: Any, **attributes: Any) -> str:
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(
            helper.make_node(op, [*map(self.name_of, operands)], [name], **attributes)
        )
        return name

    def output(self, op: str, *operands: Any, **attributes: Any) -> str:
        self.outputs.append(self(op, *operands, **attributes))
        return self.outputs[-1]

    def cast(self, value: str, dtype: Any) -> str:
        return self.output("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def model(self, outputs: list[onnx.ValueInfoProto]) -> onnx.ModelProto:
        inputs = [describe(name, array, array.shape) for name, array in self.feeds.items()]
        graph = helper.make_graph(self.nodes, "graph", inputs, outputs, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)

    def write(self, folder: Path) -> None:
        untyped = self.model([helper.make_empty_tensor_value_info(name) for name in self.outputs])
        with np.errstate(all="ignore"):
            results = [np.asarray(v) for v in ReferenceEvaluator(untyped).run(None, self.feeds)]
        data = folder / "test_data_set_0"
        data.mkdir(parents=True)
        for kind, arrays in (("input", list(self.feeds.values())), ("output", results)):
            for k, array in enumerate(arrays):
                onnx.save_tensor(numpy_helper.from_array(array), data / f"{kind}_{k}.pb")
        outputs = [describe(n, v, v.shape) for n, v in zip(self.outputs, results, strict=True)]
        onnx.save(self.model(outputs), folder / "model.onnx")
        (folder / "data.json").write_text(json.dumps(self.tolerance))


def convolutional(g: Graph) -> None:
    """Each kind of convolution kernel, at sizes that fill no vector or tile."""

    def conv(x: str, outputs: int, inputs: int, size: int, **attributes: Any) -> str:
        weights = g.random(outputs, inputs, size, size) / np.float32(size * inputs**0.5 / 2)
        return g("Conv", x, weights, g.random(outputs), pads=[size // 2] * 4, **attributes)

    stem = g("Relu", conv(g.input(g.random(1, 3, 21, 19)), 18, 3, 3, strides=[2, 2]))
    x = g("Add", conv(stem, 18, 18, 3), stem)
    x = g("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = g.output("HardSwish", conv(conv(x, 18, 1, 3, group=18), 37, 18, 1))
    x = g("Flatten", g("GlobalAveragePool", x))
    g.output("Softmax", g("Gemm", x, g.random(11, 37), g.random(11), transB=1))


def recurrent(g: Graph) -> None:
    def layer(op: str, x: str, gates: int, inputs: int, hidden: int) -> str:
        shapes = ((gates * hidden, inputs), (gates * hidden, hidden), (2 * gates * hidden,))
        weights = [g.random(1, *shape) / 2 for shape in shapes]
        return g.output(op, x, *weights, hidden_size=hidden)

    x = layer("LSTM", g.input(g.random(6, 3, 9)), 4, 9, 13)
    layer("GRU", g("Squeeze", x, np.array([1])), 3, 13, 7)


def quantised(g: Graph) -> None:
    """Scales are powers of two and zero points are even, so there is one right answer."""
    g.tolerance = {"rtol": 0, "atol": 0}

    def at(power: int, zero: Any) -> tuple[Any, Any]:
        return np.float32(2.0**power), zero

    def weights(*shape: int) -> tuple[Any, Any, Any]:
        return g.random.whole(np.int8, *shape), *at(-9, np.int8(0))

    for dtype in (np.uint8, np.int8):
        steps = at(-7, dtype(4 if dtype == np.int8 else 122))
        x = g("QuantizeLinear", g.input(g.random(1, 5, 9, 7)), *steps)
        for shape, group in (((19, 5, 3, 3), 1), ((19, 1, 3, 3), 19)):
            bias = g.random.whole(np.int32, 19, low=-9000, high=9000)
            x = g.output(
                "QLinearConv", x, *steps, *weights(*shape), *steps, bias, pads=[1] * 4, group=group
            )
        rows = g("DequantizeLinear", g("Reshape", x, np.array([19, 63])), *steps)
        product = g("MatMul", rows, g("DequantizeLinear", *weights(63, 10)))
        g.output("QuantizeLinear", product, *steps)
        every = g("DequantizeLinear", g.input(np.arange(2100).astype(dtype)), *at(-4, steps[1]))
        gate = g("DequantizeLinear", g("QuantizeLinear", g("Sigmoid", every), *steps), *steps)
        g.output("QuantizeLinear", g("Mul", every, gate), *at(-4, steps[1]))
        left = g.input(g.random.whole(dtype, 7, 45))
        g.output("MatMulInteger", left, g.random.whole(np.uint8, 45, 21), dtype(9), np.uint8(200))


def pairs(g: Graph, values: Array, right: Array | None = None) -> tuple[str, str]:
    a, b = np.meshgrid(values, values if right is None else right)
    return g.input(a.ravel()), g.input(b.ravel())


def floats(g: Graph) -> None:
    """Every operation that has an instruction on some CPUs and a routine on others."""
    g.tolerance = {"rtol": 0, "atol": 0}
    special = [0, -0.0, 1, -2.5, 0.5, 3.5, 0.1, -1e-7, 2**24 - 1, -3e25, np.inf, -np.inf, np.nan]
    for dtype in (np.float32, np.float64):
        a, b = pairs(g, np.array(special, dtype))
        for op in ("Add", "Sub", "Mul", "Div", "Max", "Less", "GreaterOrEqual", "Equal"):
            g.output(op, a, b)
        g.output("Mod", a, b, fmod=1)
        for op in ("Less", "LessOrEqual", "Greater"):
            g.output(op, a, dtype(0 if op == "Less" else 0.5))
        for op in ("Sqrt", "Floor", "Round", "IsNaN"):
            g.output(op, a)
        g.cast(a, np.float64 if dtype == np.float32 else np.float32)
        g.cast(a, np.float16)
        for integer in INTEGERS[2:]:
            whole = g.random.whole(np.uint8, 7) * (np.iinfo(integer).max / 256) + 0.75
            g.cast(g.input((whole * (-1 if np.iinfo(integer).min else 1)).astype(dtype)), integer)
            g.cast(g.input(g.random.whole(np.uint32, 14).view(np.int64).astype(integer)), dtype)


def integers(g: Graph) -> None:
    for dtype in INTEGERS:
        limits = np.iinfo(dtype)
        values = np.array([limits.min + 1, limits.max, limits.max // 3, 1, 7, 100], dtype)
        a, b = pairs(g, np.append(values, dtype(0)), np.append(values, ~dtype(4)))
        for op in ("Mul", "Div", "Mod"):
            g.output(op, a, b)
        if limits.min == 0:
            a, count = pairs(g, values, np.array([0, 1, limits.bits // 2, limits.bits - 1], dtype))
            g.output("BitShift", a, count, direction="LEFT")
            g.output("BitShift", a, count, direction="RIGHT")


def functions(g: Graph) -> None:
    values = [0, 1e-30, -1e-3, 0.7, -1, 3, -20, 80, -100, 1e4, np.inf, -np.inf, np.nan]
    x = g.input(np.tile(np.array(values, np.float32), 3))
    for op in ("Exp", "Log", "Tanh", "Erf", "Sigmoid", "Sin"):
        g.output(op, x)


def on_the_heap(g: Graph) -> None:
    """Sizes that depend on data, strings, and operators that are written in C."""
    x = g.input(g.random.whole(np.int64, 3, 40, low=0, high=9))
    g.output("NonZero", x)
    picks = g.output("Unique", x)
    g.output("Gather", g.input(np.array(["", *"abcdéfgh"], object)), picks)


def subnormals(g: Graph) -> None:
    g.tolerance = {"rtol": 1e-6, "atol": 0}
    a, b = pairs(g, np.array([1e-45, -3e-42, 1e-39, 1.5e-38, 0, 0.25, 1e30], np.float32))
    for op in ("Add", "Mul", "Less"):
        g.output(op, a, b)
    g.output("Log", a)


NETWORKS = (convolutional, recurrent, quantised)
ARITHMETIC = (floats, integers, functions, on_the_heap)


def write(define: Callable[[Graph], None], folder: Path) -> Path:
    graph = Graph(define.__name__)
    define(graph)
    graph.write(folder / define.__name__)
    return folder / define.__name__
