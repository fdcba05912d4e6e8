"""Writes the suite's architectures in miniature, with results from onnx.reference."""

import argparse
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from tests.models import data_sets
from tests.models.cache import Card
from tests.models.data_sets import Array, Tensors
from tests.models.small import audio, tabular, text, vision
from tests.models.small.net import Architecture, Net, Style


class MatMulNBits(OpRun):
    """The one form of this operator that `layers` writes: four bits, and no zero points."""

    op_domain = "com.microsoft"

    def _run(self, x: Array, packed: Array, scales: Array, **sizes: int) -> tuple[Array]:
        nibbles = np.stack([packed & 15, packed >> 4], axis=-1).reshape(len(scales), -1)
        weights = (nibbles.astype(np.float32) - 8) * scales[:, None]
        return (x @ weights.reshape(sizes["N"], sizes["K"]).T,)


class LSTM(OpRun):
    """A forward LSTM. That of onnx.reference does not return its cell state."""

    def _run(self, *inputs: Array, **_: object) -> tuple[Array, Array, Array]:
        frames, weights, recurrence, bias, _lengths, hidden, cell = inputs
        steps = []
        for frame in frames:
            gates = frame @ weights[0].T + hidden @ recurrence[0].T + bias.reshape(2, -1).sum(0)
            write, read, keep, _unused = np.split(1 / (1 + np.exp(-gates)), 4, axis=-1)
            cell = keep * cell + write * np.tanh(np.split(gates, 4, axis=-1)[3])
            hidden = read * np.tanh(cell)
            steps.append(hidden)
        return np.stack(steps), hidden, cell


def _feed(model: onnx.ModelProto, architecture: Architecture, index: int) -> Tensors:
    rng = np.random.default_rng(index)
    feed: Tensors = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [d.dim_value or architecture.sizes[index][d.dim_param] for d in tensor.shape.dim]
        if tensor.elem_type == onnx.TensorProto.INT64:
            feed[value.name] = rng.integers(0, text.VOCABULARY, shape)
        else:
            feed[value.name] = rng.standard_normal(shape, np.float32)
    return feed | (architecture.fixed[index] if architecture.fixed else {})


def _card(name: str, style: Style) -> Card:
    source = "random weights"
    if style == "fp32":
        return Card(name, source)
    if style == "fp16":
        return Card(f"{name}-{style}", source, tolerance=1e-2)
    return Card(f"{name}-{style}", source, original=name)


def _write(architecture: Architecture, style: Style, folder: Path) -> None:
    net = Net(architecture.opset, style)
    architecture.build(net)
    model = net.model()
    onnx.checker.check_model(model, full_check=True)
    card = _card(architecture.name, style)
    directory = folder / card.name
    directory.mkdir(parents=True, exist_ok=True)
    onnx.save(model, directory / "model.onnx")
    card.save(directory)
    evaluator = ReferenceEvaluator(model, new_ops=[MatMulNBits, LSTM])
    for index in range(len(architecture.sizes)):
        feed = _feed(model, architecture, index)
        outputs = dict(zip(evaluator.output_names, evaluator.run(None, feed), strict=True))
        data_sets.write(data_sets.path(directory, index), "input", feed)
        data_sets.write(data_sets.path(directory, index), "output", outputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for family in (vision, text, audio, tabular):
        for architecture in family.ARCHITECTURES:
            _write(architecture, "fp32", folder)
            for style in architecture.styles:
                _write(architecture, style, folder)


if __name__ == "__main__":
    main()
