"""What it takes to make a model of the suite, and the ways to export one."""

import shutil
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import torch
from optimum.exporters.onnx import main_export

from tests.models import cache, data_sets
from tests.models.data_sets import Tensors
from tests.models.oracle import Oracle
from tests.models.recipes.sources import Hub

Export = Callable[[Path], object]
Feeds = Callable[[Oracle], Iterable[Tensors]]
Axes = dict[str, dict[int, str]]


@dataclass(frozen=True)
class Recipe:
    card: cache.Card
    # Writes the model to the given file, with any external data beside it.
    export: Export
    # Yields the inputs of each data set.
    feeds: Feeds
    # The model of the suite that `export` or `feeds` reads.
    needs: str | None = None


def model_file(name: str) -> Path:
    return cache.MODELS / name / "model.onnx"


def inputs_of(name: str) -> list[Tensors]:
    return [data_sets.read(path, "input") for path in data_sets.paths(cache.MODELS / name)]


def copy(source: Callable[[], Path]) -> Export:
    return lambda file: shutil.copyfile(source(), file)


def trace(
    model: torch.nn.Module,
    file: Path,
    inputs: Tensors,
    outputs: list[str],
    axes: Axes,
    opset: int = 17,
) -> None:
    """Exports with PyTorch's TorchScript exporter."""
    torch.onnx.export(
        model.eval(),
        tuple(torch.tensor(value) for value in inputs.values()),
        file,
        input_names=list(inputs),
        output_names=outputs,
        dynamic_axes=axes,
        opset_version=opset,
        dynamo=False,
    )


def dynamo(
    model: torch.nn.Module, file: Path, inputs: Tensors, outputs: list[str], axes: dict[int, str]
) -> None:
    """Exports with PyTorch's torch.export exporter, which puts weights in a side file."""
    torch.onnx.export(
        model.eval(),
        tuple(torch.tensor(value) for value in inputs.values()),
        file,
        input_names=list(inputs),
        output_names=outputs,
        dynamic_shapes=[axes] * len(inputs),
        opset_version=18,
        dynamo=True,
        external_data=True,
        verbose=False,
    )


def optimum(hub: Hub, task: str, part: str = "model.onnx") -> Export:
    """Exports with Optimum, as most ONNX files on the hub were, and keeps one of its files."""

    def export(file: Path) -> None:
        with tempfile.TemporaryDirectory(dir=file.parent) as directory:
            main_export(str(hub.snapshot()), directory, task=task, do_validation=False)
            Path(directory, part).rename(file)

    return export
