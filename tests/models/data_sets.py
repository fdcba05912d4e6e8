"""Reads and writes tensors in the layout of ONNX's backend tests."""

from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

Array = NDArray[Any]
Tensors = dict[str, Array]


def path(model_dir: Path, index: int) -> Path:
    return model_dir / f"test_data_set_{index}"


def paths(model_dir: Path) -> list[Path]:
    count = len(list(model_dir.glob("test_data_set_*")))
    return [path(model_dir, index) for index in range(count)]


def _files(data_set: Path, kind: str) -> list[Path]:
    count = len(list(data_set.glob(f"{kind}_*.pb")))
    return [data_set / f"{kind}_{index}.pb" for index in range(count)]


def read(data_set: Path, kind: str) -> Tensors:
    """Reads KIND_0.pb, KIND_1.pb and so on, under their tensors' names."""
    tensors = map(onnx.load_tensor, _files(data_set, kind))
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}


def read_values(data_set: Path, kind: str) -> list[Array]:
    """Like `read`, but by position, so the tensors need no names."""
    return [numpy_helper.to_array(onnx.load_tensor(f)) for f in _files(data_set, kind)]


def write(data_set: Path, kind: str, tensors: Tensors) -> None:
    data_set.mkdir(parents=True, exist_ok=True)
    for index, (name, value) in enumerate(tensors.items()):
        tensor = numpy_helper.from_array(value, name)
        onnx.save_tensor(tensor, data_set / f"{kind}_{index}.pb")
