"""Small speech networks and recurrent networks."""

import numpy as np
from onnx import TensorProto

from tests.models.small import layers
from tests.models.small.layers import conv
from tests.models.small.net import Architecture, Net
from tests.models.small.text import VOCABULARY

LENGTHS = [{"batch": 1, "length": 12}, {"batch": 2, "length": 7}, {"batch": 3, "length": 1}]


def whisper(net: Net) -> None:
    x = layers.gelu(net, conv(net, net.input("features", ["batch", 10, 60]), 10, 24, 3))
    x = layers.gelu(net, conv(net, x, 24, 24, 3, strides=[2]))
    x = layers.pre_norm_block(
        net, net.op("Add", net.transpose(x, 0, 2, 1), net.normal(30, 24)), 24, 2
    )
    net.output("states", layers.layer_norm(net, x, 24), ["batch", 30, 24])


def _align(net: Net, durations: str) -> str:
    """Returns [batch,phonemes,frames] with ones where a phoneme sounds."""
    ends = net.op("CumSum", durations, 1)
    count = net.op("Cast", net.op("ReduceMax", ends, keepdims=0), to=TensorProto.INT64)
    frames = net.to_float(net.op("Range", 0, count, 1))
    over = net.to_float(net.op("Less", frames, ends))
    before = net.slice(net.op("Pad", over, [0, 1, 0, 0, 0, 0]), 1, 0, -1)
    return net.op("Sub", over, before)


def voice(net: Net) -> None:
    """Predicts durations, so the waveform's length depends on the phonemes."""
    ids = net.input("phonemes", ["batch", "length"], TensorProto.INT64)
    x = conv(
        net, net.transpose(net.op("Gather", net.normal(VOCABULARY, 16), ids), 0, 2, 1), 16, 16, 3
    )
    durations = net.op("Ceil", net.op("Exp", net.transpose(conv(net, x, 16, 1, 1), 0, 2, 1)))
    x = net.op("MatMul", x, _align(net, durations))
    filtered, gate = net.ops(2, "Split", conv(net, x, 16, 32, 5), [16, 16], axis=1)
    x = net.op("Mul", net.op("Tanh", filtered), net.op("Sigmoid", gate))
    weights = net.normal(16, 8, 8, scale=0.2)
    x = net.op("ConvTranspose", x, weights, net.normal(8), strides=[4], pads=[2, 2])
    x = net.op("Add", x, conv(net, net.op("LeakyRelu", x, alpha=0.1), 8, 8, 3, dilations=[3]))
    net.output("waveform", net.op("Tanh", conv(net, x, 8, 1, 7)), ["batch", 1, "samples"])


def vad(net: Net) -> None:
    """One network for each sample rate behind an If, with an LSTM's state fed back."""
    signal = net.input("signal", ["batch", "samples"])
    state = net.input("state", [2, "batch", 16])

    def detect(window: int) -> list[str]:
        padded = net.unsqueeze(net.op("Pad", signal, [0, 0, 0, window // 4], mode="reflect"), 1)
        basis = net.normal(18, 1, window, scale=window**-0.5)
        squares = net.op("Pow", net.op("Conv", padded, basis, strides=[window // 2]), 2.0)
        power = net.op("Add", net.slice(squares, 1, 0, 9), net.slice(squares, 1, 9))
        x = net.op("Relu", conv(net, net.op("Sqrt", power), 9, 16, 3, strides=[2]))
        initial = net.slice(state, 0, 0, 1), net.slice(state, 0, 1)
        _, hidden, cell = layers.lstm(net, net.transpose(x, 2, 0, 1), 16, 16, *initial)
        score = layers.gemm(net, net.op("Relu", net.with_axes("Squeeze", hidden, [0])), 16, 1)
        return [net.op("Sigmoid", score), net.op("Concat", hidden, cell, axis=0)]

    wide = net.op("Equal", net.input("rate", [], TensorProto.INT64), 16000)
    speech, next_state = net.branch(wide, lambda: detect(32), lambda: detect(16))
    net.output("speech", speech, ["batch", 1])
    net.output("next_state", next_state, [2, "batch", 16])


def lstm(net: Net) -> None:
    x = net.transpose(net.input("frames", ["batch", "length", 10]), 1, 0, 2)
    zeros = net.op("ConstantOfShape", net.sizes(1, net.size(x, 1), 20))
    for inputs in (10, 20):
        x = net.with_axes("Squeeze", layers.lstm(net, x, inputs, 20, zeros, zeros)[0], [1])
    net.output("logits", layers.gemm(net, net.op("Gather", x, -1), 20, 5), ["batch", 5])


ARCHITECTURES = [
    Architecture("whisper", whisper, 14, LENGTHS),
    Architecture("voice", voice, 15, LENGTHS),
    Architecture(
        "vad",
        vad,
        16,
        [{"batch": 1, "samples": 72}, {"batch": 2, "samples": 36}, {"batch": 3, "samples": 100}],
        [{"rate": np.array(rate, np.int64)} for rate in (16000, 8000, 16000)],
    ),
    Architecture("lstm", lstm, 17, LENGTHS),
]
