"""onnxruntime as the source of expected values."""

from pathlib import Path

import onnxruntime

from tests.models.data_sets import Tensors


class Oracle:
    def __init__(self, model: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        # Its products of bytes would otherwise saturate on AVX2.
        options.add_session_config_entry("session.x64quantprecision", "1")
        self._session = onnxruntime.InferenceSession(model, options)
        self.inputs = {i.name: i.shape for i in self._session.get_inputs()}
        self.outputs = [output.name for output in self._session.get_outputs()]

    def select(self, tensors: Tensors) -> Tensors:
        """Returns those of `tensors` that the model takes, in the model's order."""
        return {name: tensors[name] for name in self.inputs}

    def run(self, tensors: Tensors) -> Tensors:
        values = self._session.run(None, self.select(tensors))
        return dict(zip(self.outputs, values, strict=True))
