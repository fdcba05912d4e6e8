"""Counts what a run must do, from the shapes in a profile of the unoptimised model."""

import json
import math
import tempfile
from dataclasses import dataclass
from pathlib import Path

import onnxruntime

from tests.bench.runner import Job

Shapes = list[list[int]]


@dataclass(frozen=True)
class Work:
    # Of products and convolutions as the model states them: two for each multiply-add.
    flops: int
    # The bytes of weights that those read.
    weight_bytes: int
    # The size of each named dimension of the inputs.
    symbols: dict[str, int]


def _multiply_adds(op_type: str, inputs: Shapes, outputs: Shapes) -> int:
    match op_type:
        case "Conv" | "ConvInteger":
            return math.prod(outputs[0]) * math.prod(inputs[1][1:])
        case "ConvTranspose":
            return math.prod(inputs[0]) * math.prod(inputs[1][1:])
        case "MatMul" | "MatMulInteger" | "MatMulNBits":
            return math.prod(outputs[0]) * inputs[0][-1]
        case "Gemm":
            return math.prod(inputs[0]) * outputs[0][1]
        case "LSTM" | "GRU" | "RNN":
            return math.prod(inputs[0][:2]) * (math.prod(inputs[1]) + math.prod(inputs[2]))
        case _:
            return 0


def _shapes(types: list[dict[str, list[int]]]) -> Shapes:
    return [shape for entry in types for shape in entry.values()]


def count(job: Job) -> Work:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.enable_profiling = True
    with tempfile.TemporaryDirectory() as directory:
        options.profile_file_prefix = f"{directory}/profile"
        session = onnxruntime.InferenceSession(job.model, options)
        session.run(None, job.inputs)
        events = json.loads(Path(session.end_profiling()).read_text())

    flops = weight_bytes = 0
    for node in (event["args"] for event in events if event["name"].endswith("_kernel_time")):
        inputs, outputs = _shapes(node["input_type_shape"]), _shapes(node["output_type_shape"])
        if multiply_adds := _multiply_adds(node["op_name"], inputs, outputs):
            flops += 2 * multiply_adds
            weight_bytes += int(node["parameter_size"])
    symbols = {
        dimension: size
        for value in session.get_inputs()
        for dimension, size in zip(value.shape, job.inputs[value.name].shape, strict=True)
        if isinstance(dimension, str)
    }
    return Work(flops, weight_bytes, symbols)
