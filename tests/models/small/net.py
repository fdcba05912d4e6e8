"""Builds ONNX graphs with random weights, in the forms that exporters write."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.models.data_sets import Array, Tensors

# A value's name, or a constant: an array as it is, floats as the net's type, integers as int64.
Operand = str | int | float | Sequence[int] | Sequence[float] | Array
Shape = Sequence[int | str]
# How products are written: plain, in half precision, or as one of onnxruntime's quantisers does.
Style = Literal["fp32", "fp16", "int8", "qdq", "q4"]
Q4_BLOCK = 16


class Net:
    def __init__(self, opset: int, style: Style = "fp32") -> None:
        self.opset = opset
        self.style = style
        self.float = np.dtype(np.float16 if style == "fp16" else np.float32)
        self._rng = np.random.default_rng(0)
        self._names = (f"v{index}" for index in itertools.count())
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._opsets = {"": opset}

    def input(self, name: str, shape: Shape, element: int = TensorProto.FLOAT) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def output(self, name: str, value: str, shape: Shape, element: int = TensorProto.FLOAT) -> None:
        if self.style == "fp16":
            value = self.op("Cast", value, to=element)
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, element, shape))

    def model(self) -> onnx.ModelProto:
        graph = helper.make_graph(self._nodes, "net", self._inputs, self._outputs, self._constants)
        opsets = list(itertools.starmap(helper.make_opsetid, self._opsets.items()))
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def value(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        array = np.asarray(operand)
        if array.dtype == np.float64:
            array = array.astype(self.float)
        self._constants.append(numpy_helper.from_array(array, next(self._names)))
        return self._constants[-1].name

    def ops(self, count: int, kind: str, *inputs: Operand, **attributes: Any) -> list[str]:
        """Adds a node with `count` outputs. `kind` may start with a domain."""
        domain, _, op_type = kind.rpartition(".")
        self._opsets.setdefault(domain, 1)
        names = [self.value(operand) for operand in inputs]
        outputs = list(itertools.islice(self._names, count))
        name = f"{op_type}_{outputs[0]}"
        self._nodes.append(
            helper.make_node(op_type, names, outputs, name, None, domain, **attributes)
        )
        return outputs

    def op(self, kind: str, *inputs: Operand, **attributes: Any) -> str:
        return self.ops(1, kind, *inputs, **attributes)[0]

    def branch(
        self, condition: str, then: Callable[[], list[str]], otherwise: Callable[[], list[str]]
    ) -> list[str]:
        """Adds an If whose branches give floats."""
        outer = self._nodes
        graphs = []
        for body in (then, otherwise):
            self._nodes = []
            values = [self.op("Identity", value) for value in body()]
            outputs = [helper.make_tensor_value_info(v, TensorProto.FLOAT, None) for v in values]
            graphs.append(helper.make_graph(self._nodes, next(self._names), [], outputs))
        self._nodes = outer
        return self.ops(len(values), "If", condition, then_branch=graphs[0], else_branch=graphs[1])

    def normal(self, *shape: int, scale: float = 1.0) -> Array:
        return self._rng.normal(0, scale, shape)

    def gain(self, *shape: int) -> Array:
        return self._rng.uniform(0.5, 1.5, shape)

    def to_float(self, x: str) -> str:
        return self.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(self.float))

    def with_axes(self, kind: str, x: str, axes: list[int], **attributes: int) -> str:
        """Adds an operator whose axes were an attribute in early opsets."""
        since = 13 if kind in ("Squeeze", "Unsqueeze", "ReduceSum") else 18
        if self.opset >= since:
            return self.op(kind, x, axes, **attributes)
        return self.op(kind, x, axes=axes, **attributes)

    def unsqueeze(self, x: str, *axes: int) -> str:
        return self.with_axes("Unsqueeze", x, list(axes))

    def size(self, x: str, axis: int) -> str:
        return self.op("Gather", self.op("Shape", x), axis, axis=0)

    def sizes(self, *sizes: int | str) -> str:
        parts = [self.unsqueeze(size, 0) if isinstance(size, str) else [size] for size in sizes]
        return self.op("Concat", *parts, axis=0)

    def reshape(self, x: str, *sizes: int | str) -> str:
        return self.op("Reshape", x, self.sizes(*sizes))

    def slice(self, x: Operand, axis: int, start: int | str, end: int | str = 2**63 - 1) -> str:
        return self.op("Slice", x, self.sizes(start), self.sizes(end), [axis])

    def transpose(self, x: str, *order: int) -> str:
        return self.op("Transpose", x, perm=order)


@dataclass(frozen=True)
class Architecture:
    name: str
    build: Callable[[Net], None]
    opset: int
    # For each data set, the sizes of the inputs' symbols and any inputs that are not random.
    sizes: list[dict[str, int]]
    fixed: list[Tensors] = field(default_factory=list)
    # Besides fp32.
    styles: tuple[Style, ...] = ()
