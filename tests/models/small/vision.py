"""Small image networks."""

import numpy as np
from onnx import TensorProto

from tests.models.small import layers
from tests.models.small.layers import batch_norm, conv
from tests.models.small.net import Architecture, Net

HALVE = {"strides": [2, 2]}
BATCHES = [{"batch": batch} for batch in (1, 2, 3)]
SIZES = [
    {"batch": 1, "height": 32, "width": 32},
    {"batch": 2, "height": 17, "width": 41},
    {"batch": 3, "height": 9, "width": 12},
]


def _image(net: Net) -> str:
    return net.input("image", ["batch", 3, "height", "width"])


def _max_pool(net: Net, x: str) -> str:
    return net.op("MaxPool", x, kernel_shape=[3, 3], pads=[1, 1, 1, 1], **HALVE)


def _classify(net: Net, x: str, channels: int) -> None:
    features = net.op("Flatten", net.op("GlobalAveragePool", x))
    net.output("logits", layers.gemm(net, features, channels, 10), ["batch", 10])


def resnet(net: Net) -> None:
    x = _max_pool(net, net.op("Relu", conv(net, _image(net), 3, 16, 7, 7, **HALVE)))
    basic = conv(net, net.op("Relu", conv(net, x, 16, 16, 3, 3)), 16, 16, 3, 3)
    x = net.op("Relu", net.op("Add", basic, x))
    y = net.op("Relu", batch_norm(net, conv(net, x, 16, 12, 1, 1), 12))
    y = conv(net, net.op("Relu", conv(net, y, 12, 12, 3, 3, **HALVE)), 12, 40, 1, 1)
    _classify(net, net.op("Relu", net.op("Add", y, conv(net, x, 16, 40, 1, 1, **HALVE))), 40)


def mobilenet(net: Net) -> None:
    x = net.op("HardSwish", conv(net, _image(net), 3, 8, 3, 3, **HALVE))
    y = net.op("Clip", conv(net, x, 8, 24, 1, 1), 0.0, 6.0)
    y = net.op("Clip", conv(net, y, 24, 24, 3, 3, group=24), 0.0, 6.0)
    x = net.op("Add", x, conv(net, y, 24, 8, 1, 1))
    y = net.op("HardSwish", conv(net, x, 8, 36, 1, 1))
    y = conv(net, y, 36, 36, 5, 5, group=36, **HALVE)
    squeezed = net.op("Relu", conv(net, net.with_axes("ReduceMean", y, [2, 3]), 36, 9, 1, 1))
    gate = net.op("HardSigmoid", conv(net, squeezed, 9, 36, 1, 1), alpha=1 / 6)
    _classify(net, conv(net, net.op("Mul", y, gate), 36, 20, 1, 1), 20)


def shufflenet(net: Net) -> None:
    def branch(x: str, inputs: int, stride: int) -> str:
        y = conv(net, x, inputs, inputs, 3, 3, group=inputs, strides=[stride, stride])
        return net.op("Relu", conv(net, y, inputs, 14, 1, 1))

    def shuffle(left: str, right: str) -> str:
        x = net.op("Concat", left, right, axis=1)
        batch, height, width = (net.size(x, axis) for axis in (0, 2, 3))
        swapped = net.transpose(net.reshape(x, batch, 2, 14, height, width), 0, 2, 1, 3, 4)
        return net.reshape(swapped, batch, -1, height, width)

    x = _max_pool(net, net.op("Relu", conv(net, _image(net), 3, 6, 3, 3)))
    x = shuffle(branch(x, 6, 2), branch(net.op("Relu", conv(net, x, 6, 14, 1, 1)), 14, 2))
    for _ in range(2):
        kept, changed = net.ops(2, "Split", x, axis=1, split=[14, 14])
        x = shuffle(kept, branch(net.op("Relu", conv(net, changed, 14, 14, 1, 1)), 14, 1))
    _classify(net, x, 28)


def _tokens(net: Net, x: str, width: int) -> str:
    return net.transpose(net.reshape(x, net.size(x, 0), width, -1), 0, 2, 1)


def vit(net: Net) -> None:
    image = net.input("image", ["batch", 3, 16, 16])
    patches = net.op("Conv", image, net.normal(24, 3, 4, 4, scale=0.15), strides=[4, 4])
    summary = net.op("Expand", net.normal(1, 1, 24), net.sizes(net.size(image, 0), 1, 1))
    x = net.op("Concat", summary, _tokens(net, patches, 24), axis=1)
    x = net.op("Add", x, net.normal(1, 17, 24))
    for _ in range(2):
        x = layers.pre_norm_block(net, x, 24, 3)
    x = layers.layer_norm(net, x, 24)
    net.output("states", x, ["batch", 17, 24])
    net.output("pooled", net.op("Gather", x, 0, axis=1), ["batch", 24])


def _sine_positions(net: Net, features: str, width: int) -> str:
    plane = net.sizes(net.size(features, 0), 1, net.size(features, 2), net.size(features, 3))
    ones = net.op("Expand", 1.0, plane)
    periods = (100 ** np.linspace(0, 1, width // 4)).reshape(-1, 1, 1)
    waves = []
    for axis in (2, 3):
        steps = net.op("CumSum", ones, axis)
        phase = net.op("Div", net.op("Div", steps, net.slice(steps, axis, -1)), periods / 6)
        waves += [net.op("Sin", phase), net.op("Cos", phase)]
    return net.op("Concat", *waves, axis=1)


def detr(net: Net) -> None:
    features = conv(net, _max_pool(net, conv(net, _image(net), 3, 8, 3, 3, **HALVE)), 8, 16, 1, 1)
    located = net.op("Add", features, _sine_positions(net, features, 16))
    memory = layers.pre_norm_block(net, _tokens(net, located, 16), 16, 2)
    x = net.op("Tile", net.normal(1, 5, 16), net.sizes(net.size(memory, 0), 1, 1))
    query, key, value = (layers.project(net, y, 16, 2) for y in (x, memory, memory))
    x = layers.layer_norm(net, net.op("Add", x, layers.attend(net, query, key, value, 16, 8)), 16)
    net.output("logits", layers.linear(net, x, 16, 7), ["batch", 5, 7])
    net.output("boxes", net.op("Sigmoid", layers.linear(net, x, 16, 4)), ["batch", 5, 4])


def detector(net: Net) -> None:
    """A feature pyramid, then a number of boxes that depends on the image."""
    fine = net.op("LeakyRelu", conv(net, _image(net), 3, 8, 3, 3, strides=[4, 4]))
    coarse = conv(net, fine, 8, 8, 3, 3, **HALVE)
    enlarged = net.op("Resize", coarse, "", [1.0, 1.0, 2.0, 2.0], mode="nearest")
    for axis in (2, 3):
        enlarged = net.slice(enlarged, axis, 0, net.size(fine, axis))
    cells = net.op("Sigmoid", conv(net, net.op("Concat", fine, enlarged, axis=1), 16, 5, 1, 1))
    rows = net.op("Reshape", _tokens(net, cells, 5), [-1, 5])
    sure = net.op("NonZero", net.op("Greater", net.op("Gather", rows, 4, axis=1), 0.4))
    rows = net.op("GatherND", rows, net.transpose(sure, 1, 0))
    boxes = net.unsqueeze(net.slice(rows, 1, 0, 4), 0)
    scores = net.unsqueeze(net.op("Gather", rows, 4, axis=1), 0, 1)
    kept = net.op("NonMaxSuppression", boxes, scores, [100], [0.5], center_point_box=1)
    indices = net.op("Gather", kept, 2, axis=1)
    net.output("detections", net.op("Gather", rows, indices), ["found", 5])
    net.output("indices", indices, ["found"], TensorProto.INT64)


ARCHITECTURES = [
    Architecture("resnet", resnet, 19, SIZES, styles=("qdq",)),
    Architecture("mobilenet", mobilenet, 17, SIZES),
    Architecture("shufflenet", shufflenet, 10, SIZES),
    Architecture("vit", vit, 18, BATCHES),
    Architecture("detr", detr, 14, SIZES),
    Architecture("detector", detector, 17, SIZES),
]
