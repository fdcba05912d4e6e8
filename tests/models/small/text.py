"""Small text encoders, and decoders with a key-value cache."""

import numpy as np
from onnx import TensorProto

from tests.models.data_sets import Tensors
from tests.models.small import layers
from tests.models.small.layers import attend, layer_norm, linear, project, rms_norm
from tests.models.small.net import Architecture, Net, Shape

VOCABULARY = 50
WIDTH = 48
HEADS = 4
DEPTH = WIDTH // HEADS
POSITIONS = 64
STATES: Shape = ["batch", "length", WIDTH]
LENGTHS = [{"batch": 1, "length": 16}, {"batch": 2, "length": 37}, {"batch": 5, "length": 1}]
STEPS = [
    {"batch": 1, "length": 9, "past": 0, "source": 11},
    {"batch": 1, "length": 1, "past": 9, "source": 11},
    {"batch": 2, "length": 1, "past": 33, "source": 20},
    {"batch": 3, "length": 4, "past": 2, "source": 1},
]


def _masks() -> list[Tensors]:
    """Each row has one more token of padding than the row before."""
    return [
        {"mask": np.tri(s["batch"], s["length"], max(s["length"] - s["batch"], 0), np.int64)[::-1]}
        for s in LENGTHS
    ]


def _embed(net: Net) -> str:
    ids = net.input("ids", ["batch", "length"], TensorProto.INT64)
    return net.op("Gather", net.normal(VOCABULARY, WIDTH), ids)


def _padding_bias(net: Net) -> str:
    mask = net.input("mask", ["batch", "length"], TensorProto.INT64)
    padded = net.op("Sub", 1.0, net.to_float(net.unsqueeze(mask, 1, 2)))
    return net.op("Mul", padded, -65504.0 / 2 if net.style == "fp16" else -3.4e38)


def bert(net: Net) -> None:
    x = _embed(net)
    bias = _padding_bias(net)
    positions = net.slice(np.arange(POSITIONS)[None], 1, 0, net.size(x, 1))
    x = net.op("Add", x, net.op("Gather", net.normal(POSITIONS, WIDTH), positions))
    x = layer_norm(net, x, WIDTH)
    for _ in range(2):
        mixed = layers.self_attention(net, x, WIDTH, HEADS, bias)
        x = layer_norm(net, net.op("Add", mixed, x), WIDTH)
        x = layer_norm(net, net.op("Add", layers.feed_forward(net, x, WIDTH), x), WIDTH)
    net.output("states", x, STATES)


def _relative_bias(net: Net, length: str) -> str:
    """Looks distances up in buckets: exact when near, logarithmic when far."""
    steps = net.op("Range", 0, length, 1)
    offset = net.op("Sub", net.unsqueeze(steps, 0), net.unsqueeze(steps, 1))
    distance = net.op("Abs", offset)
    logarithm = net.op("Log", net.op("Div", net.to_float(net.op("Max", distance, 1)), 4.0))
    far = net.op("Add", net.op("Cast", net.op("Mul", logarithm, 1.7), to=TensorProto.INT64), 4)
    bucket = net.op("Where", net.op("Less", distance, 4), distance, net.op("Min", far, 7))
    ahead = net.op("Cast", net.op("Greater", offset, 0), to=TensorProto.INT64)
    table = net.op("Gather", net.normal(16, HEADS), net.op("Add", bucket, net.op("Mul", ahead, 8)))
    return net.unsqueeze(net.transpose(table, 2, 0, 1), 0)


def t5(net: Net) -> None:
    x = _embed(net)
    bias = net.op("Add", _relative_bias(net, net.size(x, 1)), _padding_bias(net))
    x = net.op("Add", x, layers.self_attention(net, rms_norm(net, x, WIDTH), WIDTH, HEADS, bias))
    y = layers.feed_forward(net, rms_norm(net, x, WIDTH), WIDTH, lambda n, v: n.op("Relu", v))
    net.output("states", rms_norm(net, net.op("Add", x, y), WIDTH), STATES)


class _Cache:
    """The keys and values of earlier steps, and the positions and mask that follow from them."""

    def __init__(self, net: Net, x: str, heads: int) -> None:
        self._net = net
        self._heads = heads
        for name in ("key", "value"):
            net.input(f"past.{name}", ["batch", heads, "past", DEPTH])
        seen = net.size("past.key", 2)
        total = net.op("Add", seen, net.size(x, 1))
        self.positions = net.op("Range", seen, total, 1)
        future = net.op("Greater", net.op("Range", 0, total, 1), net.unsqueeze(self.positions, 1))
        self.bias = net.op("Where", future, -np.inf, 0.0)

    def extend(self, name: str, new: str) -> str:
        present = self._net.op("Concat", f"past.{name}", new, axis=-2)
        self._net.output(f"present.{name}", present, ["batch", self._heads, "total", DEPTH])
        return present


def _logits(net: Net, x: str) -> None:
    net.output("logits", linear(net, x, WIDTH, VOCABULARY, False), ["batch", "length", VOCABULARY])


def _tanh_gelu(net: Net, x: str) -> str:
    cubic = net.op("Add", x, net.op("Mul", net.op("Pow", x, 3.0), 0.044715))
    gate = net.op("Add", net.op("Tanh", net.op("Mul", cubic, (2 / np.pi) ** 0.5)), 1.0)
    return net.op("Mul", net.op("Mul", x, 0.5), gate)


def gpt2(net: Net) -> None:
    x = _embed(net)
    cache = _Cache(net, x, HEADS)
    x = net.op("Add", x, net.op("Gather", net.normal(POSITIONS, WIDTH), cache.positions))
    rows = net.op("Reshape", layer_norm(net, x, WIDTH), [-1, WIDTH])
    joint = layers.gemm(net, rows, WIDTH, 3 * WIDTH)
    joint = net.reshape(joint, net.size(x, 0), net.size(x, 1), 3 * WIDTH)
    parts = net.ops(3, "Split", joint, [WIDTH] * 3, axis=2)
    query, key, value = (layers.split_heads(net, part, HEADS, DEPTH) for part in parts)
    key, value = cache.extend("key", key), cache.extend("value", value)
    x = net.op("Add", x, attend(net, query, key, value, WIDTH, DEPTH, cache.bias))
    x = net.op("Add", x, layers.feed_forward(net, layer_norm(net, x, WIDTH), WIDTH, _tanh_gelu))
    _logits(net, layer_norm(net, x, WIDTH))


def llama(net: Net) -> None:
    x = _embed(net)
    shared = HEADS // 2
    cache = _Cache(net, x, shared)
    rates = np.tile(100 ** -np.linspace(0, 1, DEPTH // 2), 2)
    angles = net.op("Mul", net.unsqueeze(net.to_float(cache.positions), 1), rates)
    normed = rms_norm(net, x, WIDTH)

    def heads(count: int) -> str:
        projected = linear(net, normed, WIDTH, count * DEPTH, False)
        return layers.split_heads(net, projected, count, DEPTH)

    def rotate(y: str) -> str:
        first, second = net.slice(y, 3, 0, DEPTH // 2), net.slice(y, 3, DEPTH // 2)
        turned = net.op("Concat", net.op("Neg", second), first, axis=-1)
        along = net.op("Mul", y, net.op("Cos", angles))
        return net.op("Add", along, net.op("Mul", turned, net.op("Sin", angles)))

    def repeat(y: str) -> str:
        batch, total = net.size(y, 0), net.size(y, 2)
        copies = net.op("Expand", net.unsqueeze(y, 2), net.sizes(batch, shared, 2, total, DEPTH))
        return net.reshape(copies, batch, HEADS, total, DEPTH)

    key = repeat(cache.extend("key", rotate(heads(shared))))
    value = repeat(cache.extend("value", heads(shared)))
    x = net.op("Add", x, attend(net, rotate(heads(HEADS)), key, value, WIDTH, DEPTH, cache.bias))
    normed = rms_norm(net, x, WIDTH)
    gate, up = (linear(net, normed, WIDTH, 80, False) for _ in range(2))
    gated = net.op("Mul", net.op("Mul", gate, net.op("Sigmoid", gate)), up)
    _logits(net, rms_norm(net, net.op("Add", x, linear(net, gated, 80, WIDTH, False)), WIDTH))


def merged_decoder(net: Net) -> None:
    """Whisper's and T5's decoder: an If picks the first step or a step from the cache."""
    x = _embed(net)
    source = net.input("encoded", ["batch", "source", WIDTH])
    cache = _Cache(net, x, HEADS)
    cross = [net.input(f"past.cross_{n}", ["batch", HEADS, "source", DEPTH]) for n in ("k", "v")]

    def step(cached: bool) -> list[str]:
        query, key, value = (project(net, x, WIDTH, HEADS) for _ in range(3))
        if cached:
            key = net.op("Concat", "past.key", key, axis=2)
            value = net.op("Concat", "past.value", value, axis=2)
        y = net.op("Add", x, attend(net, query, key, value, WIDTH, DEPTH, cache.bias))
        cross_key, cross_value = (
            cross if cached else (project(net, source, WIDTH, HEADS) for _ in cross)
        )
        query = project(net, layer_norm(net, y, WIDTH), WIDTH, HEADS)
        y = net.op("Add", y, attend(net, query, cross_key, cross_value, WIDTH, DEPTH))
        # With a cache, exporters give an empty placeholder for what the caller already has.
        kept = net.value(np.zeros((0, HEADS, 1, DEPTH))) if cached else cross_key
        return [linear(net, y, WIDTH, VOCABULARY), key, value, kept]

    use_cache = net.input("use_cache", [1], TensorProto.BOOL)
    logits, *present = net.branch(use_cache, lambda: step(True), lambda: step(False))
    net.output("logits", logits, ["batch", "length", VOCABULARY])
    for name, tensor in zip(("key", "value", "cross_k"), present, strict=True):
        net.output(f"present.{name}", tensor, [f"{name}_batch", HEADS, f"{name}_length", DEPTH])


ARCHITECTURES = [
    Architecture("bert", bert, 12, LENGTHS, _masks(), styles=("fp16", "int8", "q4")),
    Architecture("t5", t5, 17, LENGTHS, _masks()),
    Architecture("gpt2", gpt2, 14, STEPS),
    Architecture("llama", llama, 18, STEPS, styles=("q4",)),
    Architecture(
        "merged-decoder",
        merged_decoder,
        17,
        STEPS,
        [{"use_cache": np.array([step["past"] > 0])} for step in STEPS],
    ),
]
