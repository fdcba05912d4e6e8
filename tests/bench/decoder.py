"""A 4-bit decoder with the layers of Qwen2.5-0.5B and random weights, as ONNX and as GGUF."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.models.data_sets import Array

WIDTH, HIDDEN, VOCABULARY = 896, 4864, 32_000
HEADS, SHARED_HEADS, DEPTH = 14, 2, 64
CONTEXT = 1024
BLOCK = 32
ROTARY_BASE, EPSILON = 1e6, 1e-6
# MatMulNBits' accuracy_level for products of floats, and of activations rounded to bytes.
EXACT, BYTES = 1, 4
_PROJECTIONS = {"q": HEADS * DEPTH, "k": SHARED_HEADS * DEPTH, "v": SHARED_HEADS * DEPTH}


@dataclass(frozen=True)
class Matrix:
    """A weight is (level - 8) * scale. Both are by output, and then by block of inputs."""

    levels: Array
    scales: Array


# By their names in GGUF.
Weights = dict[str, Matrix | Array]


def make_weights(layers: int) -> Weights:
    random = np.random.default_rng(0)

    def matrix(outputs: int, inputs: int) -> Matrix:
        levels = random.integers(1, 16, (outputs, inputs // BLOCK, BLOCK), np.uint8)
        scales = random.uniform(0.1, 0.3, levels.shape[:2]) / np.sqrt(inputs)
        return Matrix(levels, scales.astype(np.float16))

    def vector(size: int, mean: float) -> Array:
        return random.normal(mean, 0.1, size).astype(np.float32)

    def layer() -> Iterator[tuple[str, Matrix | Array]]:
        for name, size in _PROJECTIONS.items():
            yield f"attn_{name}.weight", matrix(size, WIDTH)
            yield f"attn_{name}.bias", vector(size, 0)
        yield "attn_output.weight", matrix(WIDTH, WIDTH)
        yield "ffn_gate.weight", matrix(HIDDEN, WIDTH)
        yield "ffn_up.weight", matrix(HIDDEN, WIDTH)
        yield "ffn_down.weight", matrix(WIDTH, HIDDEN)
        yield from ((f"{name}_norm.weight", vector(WIDTH, 1)) for name in ("attn", "ffn"))

    return {
        "token_embd.weight": random.standard_normal((VOCABULARY, WIDTH), np.float32),
        **{f"blk.{k}.{name}": value for k in range(layers) for name, value in layer()},
        "output_norm.weight": vector(WIDTH, 1),
        "output.weight": matrix(VOCABULARY, WIDTH),
    }


def write_gguf(weights: Weights, layers: int, file: Path) -> None:
    writer = gguf.GGUFWriter(file, "qwen2")
    writer.add_block_count(layers)
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(SHARED_HEADS)
    writer.add_rope_freq_base(ROTARY_BASE)
    writer.add_layer_norm_rms_eps(EPSILON)
    writer.add_vocab_size(VOCABULARY)
    writer.add_tokenizer_model("none")
    for name, value in weights.items():
        if not isinstance(value, Matrix):
            writer.add_tensor(name, value)
            continue
        low, high = np.split(value.levels, 2, axis=2)
        blocks = np.concatenate([value.scales[..., None].view(np.uint8), low | high << 4], axis=2)
        rows = blocks.reshape(len(blocks), -1)
        writer.add_tensor(name, rows, raw_dtype=gguf.GGMLQuantizationType.Q4_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class _Graph:
    """The nodes that onnxruntime-genai's model builder writes for such a model."""

    def __init__(self, weights: Weights, accuracy_level: int) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._weights = weights
        self._accuracy_level = accuracy_level
        one = np.array([1])
        count = self.add("ReduceSum", "attention_mask", one)
        size = self.add("Gather", self.add("Shape", "attention_mask"), one[0])
        self._lengths = [
            self.add("Cast", x, to=TensorProto.INT32) for x in (self.add("Sub", count, one), size)
        ]
        angles = np.outer(np.arange(CONTEXT), ROTARY_BASE ** -(np.arange(0, DEPTH, 2) / DEPTH))
        self._rotations = [self._name(f(angles).astype(np.float32)) for f in (np.cos, np.sin)]

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def add(self, op: str, *inputs: Any, more: tuple[str, ...] = (), **attributes: Any) -> str:
        """Returns the name of the first output; `more` names the others."""
        output = f"v{len(self.nodes)}"
        is_standard = onnx.defs.has(op) or op == "SimplifiedLayerNormalization"
        domain = "" if is_standard else "com.microsoft"
        names = list(map(self._name, inputs))
        self.nodes.append(helper.make_node(op, names, [output, *more], domain=domain, **attributes))
        return output

    def multiply(self, x: str, *names: str) -> str:
        matrices: list[Any] = [self._weights[f"{name}.weight"] for name in names]
        levels = np.concatenate([matrix.levels for matrix in matrices])
        scales = np.concatenate([matrix.scales for matrix in matrices]).astype(np.float32)
        return self.add(
            *("MatMulNBits", x, levels[..., ::2] | levels[..., 1::2] << 4, scales.ravel()),
            K=levels[0].size,
            N=len(levels),
            bits=4,
            block_size=BLOCK,
            accuracy_level=self._accuracy_level,
        )

    def normalise(self, x: str, skip: str | None, name: str) -> tuple[str, str]:
        """Returns the sum of the two, normalised and as it is."""
        gain = self._weights[f"{name}_norm.weight"]
        if not skip:
            return self.add("SimplifiedLayerNormalization", x, gain, epsilon=EPSILON), x
        op, total = "SkipSimplifiedLayerNormalization", f"{name}_sum"
        return self.add(op, skip, x, gain, more=("", "", total), epsilon=EPSILON), total

    def attend(self, x: str, layer: int) -> str:
        names = [f"blk.{layer}.attn_{name}" for name in _PROJECTIONS]
        biases: list[Any] = [self._weights[f"{name}.bias"] for name in names]
        packed = self.add("Add", self.multiply(x, *names), np.concatenate(biases))
        past = [f"past.{layer}.{half}" for half in ("key", "value")]
        mixed = self.add(
            *("GroupQueryAttention", packed, "", "", *past, *self._lengths, *self._rotations),
            more=tuple(name.replace("past", "present") for name in past),
            num_heads=HEADS,
            kv_num_heads=SHARED_HEADS,
            do_rotary=1,
        )
        return self.multiply(mixed, f"blk.{layer}.attn_output")

    def feed_forward(self, x: str, layer: int) -> str:
        gate, up = (self.multiply(x, f"blk.{layer}.ffn_{name}") for name in ("gate", "up"))
        gated = self.add("Mul", self.add("Mul", gate, self.add("Sigmoid", gate)), up)
        return self.multiply(gated, f"blk.{layer}.ffn_down")


def caches(layers: int) -> list[str]:
    return [f"past.{layer}.{half}" for layer in range(layers) for half in ("key", "value")]


def to_onnx(weights: Weights, layers: int, accuracy_level: int) -> onnx.ModelProto:
    g = _Graph(weights, accuracy_level)
    x, skip = g.add("Gather", weights["token_embd.weight"], "input_ids"), None
    for layer in range(layers):
        x, skip = g.normalise(x, skip, f"blk.{layer}.attn")
        x, skip = g.normalise(g.attend(x, layer), skip, f"blk.{layer}.ffn")
        x = g.feed_forward(x, layer)
    g.multiply(g.normalise(x, skip, "output")[0], "output")
    g.nodes[-1].output[0] = "logits"

    def cache(name: str, length: str) -> onnx.ValueInfoProto:
        shape: list[int | str] = [1, SHARED_HEADS, length, DEPTH]
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    inputs = [
        helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "fresh"]),
        helper.make_tensor_value_info("attention_mask", TensorProto.INT64, [1, "total"]),
        *(cache(name, "past") for name in caches(layers)),
    ]
    outputs = [
        helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, "fresh", VOCABULARY]),
        *(cache(name.replace("past", "present"), "total") for name in caches(layers)),
    ]
    return helper.make_model(
        helper.make_graph(g.nodes, "decoder", inputs, outputs, g.constants),
        opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)],
        ir_version=10,
    )
