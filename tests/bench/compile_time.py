"""How long Kiln takes to compile a large model, and how that grows with the number of nodes."""

import itertools
import resource
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.bench.results import Report
from tests.models import cache, commands

MODEL = "resnet50"
LAYERS = 50
NODES_PER_LAYER = 4


def _chain(layers: int) -> onnx.ModelProto:
    """Layers of random widths, so that the number of distinct kernels grows too."""
    random = np.random.default_rng(0)
    widths = random.integers(16, 80, layers + 1).tolist()
    nodes, weights = [], []
    for i, (depth, columns) in enumerate(itertools.pairwise(widths)):
        for name, shape in ((f"w{i}", (depth, columns)), (f"b{i}", (columns,))):
            weights.append(numpy_helper.from_array(random.random(shape, np.float32), name))
        nodes += [
            helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"product{i}"]),
            helper.make_node("Add", [f"product{i}", f"b{i}"], [f"sum{i}"]),
            helper.make_node("Sigmoid", [f"sum{i}"], [f"gate{i}"]),
            helper.make_node("Mul", [f"sum{i}", f"gate{i}"], [f"x{i + 1}"]),
        ]
    first, last = (
        helper.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, ["N", widths[i]])
        for i in (0, layers)
    )
    graph = helper.make_graph(nodes, "chain", [first], [last], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(kiln: Path, options: list[str], report: Report) -> None:
    cache.require([MODEL])
    with tempfile.TemporaryDirectory() as scratch:
        models = {MODEL: cache.MODELS / MODEL / "model.onnx"}
        for layers in (LAYERS, 10 * LAYERS):
            path = Path(scratch) / f"chain{layers}.onnx"
            onnx.save(_chain(layers), path)
            models[f"a chain of {NODES_PER_LAYER * layers} nodes"] = path
        for title, model in models.items():
            start = _children_seconds()
            commands.run(kiln, "compile", model, "-o", scratch, *options)
            report.compile_seconds[title] = _children_seconds() - start
    *_, short, long = report.compile_seconds.values()
    report.compile_growth = long / short
