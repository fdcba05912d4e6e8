"""Chains of many nodes, each with NumPy's account of what it computes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

CONSTANTS: dict[str, Any] = {
    "half": np.array(0.5, np.float32),
    "one": np.array([1]),
    "zero": np.array([0]),
    "two": np.array([2]),
    "after": np.array([1 << 62]),
    "first": np.array([-1]),
    "before": np.array([-(1 << 62)]),
    "pairs": np.array([-1, 2]),
    "halves": np.array([2, -1]),
    "rows": np.array([-1, 4]),
    "rotation": np.roll(np.eye(4, dtype=np.float32), 1, axis=0),
}


@dataclass(frozen=True)
class Chain:
    """A link in ONNX text that goes from `@in` to `@out`, both f32[N,4]. Each link has its own
    values whose names start with `@`. With `start` and `end`, links may carry something else."""

    link: str
    step: Callable[[Any, Any], Any]  # from the link's input and the model's
    start: str = "@out = Identity(x)"
    end: str = "y = Identity(@in)"

    def links(self, nodes: int) -> int:
        return nodes // self.link.count("(")

    def model(self, nodes: int) -> onnx.ModelProto:
        def numbered(text: str, k: int) -> str:
            return text.replace("@in", f"v{k - 1}_out").replace("@", f"v{k}_")

        count = self.links(nodes)
        texts = [self.start, *[self.link] * count, self.end]
        body = "\n".join(numbered(text, k) for k, text in enumerate(texts))
        header = '<ir_version: 8, opset_import: ["": 17]> g (float[N,4] x) => (float[N,4] y)'
        model = onnx.parser.parse_model(f"{header} {{ {body} }}")
        for name, values in CONSTANTS.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
        return model

    def expected(self, nodes: int, x: Any) -> Any:
        value = x
        for _ in range(self.links(nodes)):
            value = self.step(value, x)
        return value


CHAINS = {
    "elementwise": Chain(
        "@a = Add(@in, half)  @b = Abs(@a)  @c = Mul(@b, half)  @out = Sub(x, @c)",
        lambda v, x: x - abs(v + 0.5) * 0.5,
    ),
    "residual": Chain(
        "@a = Tanh(@in)  @out = Sub(@in, @a)",
        lambda v, x: v - np.tanh(v),
    ),
    "views": Chain(
        """@a = Reshape(@in, pairs)  @b = Transpose(@a)  @c = Slice(@b, first, before, one, first)
           @d = Transpose(@c)  @out = Reshape(@d, rows)""",
        lambda v, x: v.reshape(-1, 2)[::-1].reshape(-1, 4),
    ),
    "shuffles": Chain(
        "@a = Reshape(@in, halves)  @b = Transpose(@a)  @out = Reshape(@b, rows)",
        lambda v, x: v.reshape(2, -1).T.reshape(-1, 4),
    ),
    "shapes": Chain(
        """@s = Shape(@in)  @n = Gather(@s, zero)  @m = Add(@n, one)  @k = Sub(@m, one)
           @t = Concat<axis = 0>(@k, first)  @r = Reshape(@in, @t)  @e = Expand(half, @s)
           @out = Sub(@e, @r)""",
        lambda v, x: 0.5 - v,
    ),
    "sizes": Chain(
        "@a = Add(@in, n)  @b = Add(@a, one)  @c = Div(@b, two)  @out = Min(@c, n)",
        lambda v, x: x,
        start="n = Shape<end = 1>(x)  @out = Identity(n)",
        end="y = Slice(x, zero, @in)",
    ),
    "crops": Chain(
        """@a = Slice(@in, one, after, zero)  @b = Concat<axis = 0>(@a, x)
           @out = Slice(@b, two, after, zero)""",
        lambda v, x: np.concatenate([v[1:], x])[2:],
    ),
    "lookups": Chain(
        "@i = ArgMax<axis = 1>(@in)  @g = GatherElements<axis = 1>(@in, @i)  @out = Sub(@g, @in)",
        lambda v, x: v.max(axis=1, keepdims=True) - v,
    ),
    "products": Chain(
        "@a = MatMul(@in, rotation)  @out = Softmax(@a)",
        lambda v, x: np.exp(np.roll(v, -1, axis=1)) / np.exp(v).sum(axis=1, keepdims=True),
    ),
}
