"""Older convolutional families: the onnx package's `light` networks, given random weights."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.models.cache import Card
from tests.models.data_sets import Array, Tensors
from tests.models.oracle import Oracle
from tests.models.recipes.recipe import Recipe
from tests.models.recipes.sources import package_file, photos

NETWORKS = {
    "alexnet": "bvlc_alexnet",
    "densenet121": "densenet121",
    "inception-v1": "inception_v1",
    "inception-v2": "inception_v2",
    "shufflenetv1": "shufflenet",
    "squeezenet": "squeezenet",
    "vgg19": "vgg19",
}


def _weights(rng: np.random.Generator, shape: Array, user: onnx.NodeProto, slot: int) -> Array:
    """Draws values that keep activations near unit scale."""
    if user.op_type in ("Conv", "Gemm", "Reshape") and len(shape) > 1:
        fan_in = shape[-1] if user.op_type == "Reshape" else shape[1:].prod()
        return rng.standard_normal(tuple(shape), np.float32) * np.float32(np.sqrt(1.5 / fan_in))
    is_bias = user.op_type in ("Conv", "Gemm") or (
        user.op_type == "BatchNormalization" and slot in (2, 3)
    )
    return rng.uniform(*((-0.1, 0.1) if is_bias else (0.8, 1.2)), shape).astype(np.float32)


def _export(network: str, file: Path) -> None:
    model = onnx.load(package_file("onnx", f"onnx/backend/test/data/light/light_{network}.onnx"))
    graph = model.graph
    rng = np.random.default_rng(0)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    users = {name: (node, slot) for node in graph.node for slot, name in enumerate(node.input)}
    nodes = []
    for node in graph.node:
        if node.op_type == "ConstantOfShape":
            name = node.output[0]
            constants[name] = _weights(rng, constants[node.input[0]], *users[name])
        elif node.op_type == "Softmax":
            # Over random weights it may saturate, which would hide any error before it.
            nodes.append(helper.make_node("Identity", node.input, node.output))
        else:
            nodes.append(node)
    used = {name for node in nodes for name in node.input}
    filled = helper.make_graph(
        nodes,
        graph.name,
        [value for value in graph.input if value.name not in constants],
        graph.output,
        [numpy_helper.from_array(value, name) for name, value in constants.items() if name in used],
    )
    onnx.save(helper.make_model(filled, opset_imports=model.opset_import, ir_version=4), file)


def _feeds(oracle: Oracle) -> Iterator[Tensors]:
    ((name, shape),) = oracle.inputs.items()
    yield {name: photos(1, shape[2], shape[3])}


RECIPES = [
    Recipe(Card(name, f"onnx's light_{network}, random weights"), partial(_export, network), _feeds)
    for name, network in NETWORKS.items()
]
