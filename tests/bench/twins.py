"""Copies of a job's model in the formats of peers that do not read ONNX.

Each is made once, by the converter that the peer's users take, and kept beside the suite's models.
A converter runs in a process of its own, since it may crash:
twins.py ENGINE FOLDER [CALIBRATION_DATA_SET...]
"""

import json
import os
import sys
import tempfile
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from tests.bench.results import LITERT, NCNN
from tests.bench.runner import Job
from tests.models import cache, commands, data_sets
from tests.models.data_sets import Array, Tensors

CONVERTERS = {NCNN: "pnnx", LITERT: "onnx2tf"}
LITERT_MODEL = "twin_float32.tflite"
_SOURCE = "twin.onnx"


def narrowed(value: Array) -> Array:
    """Neither peer takes 64-bit integers."""
    return value.astype(np.int32) if value.dtype == np.int64 else value


def _take_int32(graph: onnx.GraphProto) -> None:
    for port in graph.input:
        if port.type.tensor_type.elem_type == onnx.TensorProto.INT64:
            wide, port.name = port.name, f"{port.name}_int32"
            port.type.tensor_type.elem_type = onnx.TensorProto.INT32
            cast = helper.make_node("Cast", [port.name], [wide], to=onnx.TensorProto.INT64)
            graph.node.insert(0, cast)


def _lift_grouped_lines(graph: onnx.GraphProto) -> None:
    """onnx2tf takes a grouped convolution only in two dimensions."""
    for index, node in reversed(list(enumerate(graph.node))):
        attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        is_line = len(attributes.get("kernel_shape", [])) == 1
        if node.op_type != "Conv" or not is_line or attributes.get("group", 1) == 1:
            continue
        for name in attributes.keys() & {"kernel_shape", "strides", "dilations"}:
            attributes[name] = [1, *attributes[name]]
        if "pads" in attributes:
            attributes["pads"] = [size for side in attributes["pads"] for size in (0, side)]
        axis, x, w, y = (f"{node.output[0]}_{name}" for name in ("axis", "x", "w", "y"))
        lifted = [
            helper.make_node("Constant", [], [axis], value_ints=[2]),
            helper.make_node("Unsqueeze", [node.input[0], axis], [x]),
            helper.make_node("Unsqueeze", [node.input[1], axis], [w]),
            helper.make_node("Conv", [x, w, *node.input[2:]], [y], **attributes),
            helper.make_node("Squeeze", [y, axis], node.output),
        ]
        del graph.node[index]
        for new in reversed(lifted):
            graph.node.insert(index, new)


def _pad_pools_with_zeros(file: Path) -> None:
    """The quantiser fails on padding of minus infinity. After a ReLU, zeros do as well."""
    model = onnx.load(file)
    for index, node in reversed(list(enumerate(model.graph.node))):
        pads: Any = next((a.ints for a in node.attribute if a.name == "pads"), [])
        if node.op_type != "MaxPool" or not any(pads):
            continue
        sizes, padded = (f"{node.output[0]}_{name}" for name in ("sizes", "padded"))
        amounts = np.pad(np.reshape(pads, (2, -1)), ((0, 0), (2, 0))).ravel()
        model.graph.initializer.append(onnx.numpy_helper.from_array(amounts, sizes))
        pad = helper.make_node("Pad", [node.input[0], sizes], [padded])
        node.input[0], pads[:] = padded, [0] * len(pads)
        model.graph.node.insert(index, pad)
    onnx.save(model, file)


def _fix_sizes(job: Job, file: Path, engine: str) -> None:
    """Also folds the arithmetic on shapes, which the converters handle poorly."""
    model = onnx.load(job.model)
    del model.graph.value_info[:]
    values = job.inputs | job.outputs
    for port in (*model.graph.input, *model.graph.output):
        if port.name in values:
            element, shape = port.type.tensor_type.elem_type, values[port.name].shape
            port.type.CopyFrom(helper.make_tensor_type_proto(element, shape))
    if engine == LITERT:
        _take_int32(model.graph)
        _lift_grouped_lines(model.graph)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(file)
    options.log_severity_level = 3
    onnxruntime.InferenceSession(model.SerializeToString(), options)


def _float_original(job: Job) -> Path | None:
    original = cache.Card.load(job.model.parent).original
    return cache.MODELS / original / "model.onnx" if original else None


def make(engine: str, job: Job) -> Path:
    """Returns the twin's folder, or raises CommandError, as it then will every time.

    A quantised model's twin is that of its float original, quantised on the same data.
    """
    converter = CONVERTERS[engine]
    name = f"{converter}-{metadata.version(converter)}"
    folder = job.model.with_name("twins") / f"{name}-{job.data_set.name}"
    failure = folder / "failure.txt"
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch, name)
            data_sets.write(draft, "input", job.inputs)
            original = _float_original(job)
            _fix_sizes(replace(job, model=original or job.model), draft / _SOURCE, engine)
            if original:
                _pad_pools_with_zeros(draft / _SOURCE)
            calibration = data_sets.paths(job.model.parent) if original else []
            try:
                commands.run(sys.executable, "-m", __name__, engine, draft, *calibration)
            except commands.CommandError as error:
                (draft / failure.name).write_text(f"{converter} gave no model that runs\n{error}")
            for file in draft.iterdir():
                if not file.name.startswith(("twin.ncnn.", LITERT_MODEL, "ports", "failure")):
                    file.rename(Path(scratch, f"unused-{file.name}"))
            draft.rename(folder)
    if failure.exists():
        raise commands.CommandError(failure.read_text())
    return folder


def _to_ncnn(inputs: Tensors) -> None:
    from tests.bench import ncnn_runner

    program = Path(str(metadata.distribution("pnnx").locate_file("pnnx/pnnx")))
    commands.run(program, _SOURCE, "fp16=0")
    # A model that ncnn cannot run may end the process.
    ncnn_runner.Network(Path(), inputs, 1).run()


def _to_litert(_inputs: Tensors) -> None:
    import onnx2tf
    from ai_edge_litert.interpreter import Interpreter

    graph = onnx.load(_SOURCE).graph
    images = [x.name for x in graph.input if len(x.type.tensor_type.shape.dim) == 4]
    onnx2tf.convert(
        input_onnx_file_path=_SOURCE,
        output_folder_path=".",
        not_use_onnxsim=True,
        copy_onnx_input_output_names_to_tflite=True,
        keep_shape_absolutely_input_names=[x.name for x in graph.input if x.name not in images],
        verbosity="error",
    )
    twin = Interpreter(LITERT_MODEL)
    twin.allocate_tensors()  # Fails if an operator was left unconverted.
    shapes = {port["name"]: port["shape"].tolist() for port in twin.get_input_details()}
    Path("ports.json").write_text(json.dumps({x.name: shapes[x.name] for x in graph.input}))


def litert_inputs(folder: Path, inputs: Tensors) -> Tensors:
    """The twin's inputs, in which an image has its channels last."""
    shapes = json.loads((folder / "ports.json").read_text())
    return {
        name: narrowed(x if list(x.shape) == shape else np.moveaxis(x, 1, -1))
        for (name, shape), x in zip(shapes.items(), inputs.values(), strict=True)
    }


def _quantise_litert(inputs: Tensors, calibration: list[Path]) -> None:
    """Its inputs and outputs stay floats, as those of a QDQ model do."""
    from ai_edge_litert.interpreter import Interpreter
    from ai_edge_quantizer import quantizer, recipe

    ((name, like),) = inputs.items()
    rows = np.concatenate([data_sets.read(path, "input")[name] for path in calibration])
    batches = rows[: len(rows) // len(like) * len(like)].reshape(-1, *like.shape)
    samples = [litert_inputs(Path(), {name: batch}) for batch in batches]
    (signature,) = Interpreter(LITERT_MODEL).get_signature_list()
    twin = quantizer.Quantizer(Path(LITERT_MODEL).read_bytes(), recipe.static_wi8_ai8())
    for port in ("INPUT", "OUTPUT"):
        twin.update_quantization_recipe(".*", port, algorithm_key="no_quantize")
    ranges = twin.calibrate({signature: samples}, num_threads=1)
    twin.quantize(ranges).export_model(LITERT_MODEL, overwrite=True)


if __name__ == "__main__":
    os.chdir(sys.argv[2])
    given = data_sets.read(Path(), "input")
    {NCNN: _to_ncnn, LITERT: _to_litert}[sys.argv[1]](given)
    if sys.argv[3:]:
        _quantise_litert(given, list(map(Path, sys.argv[3:])))
