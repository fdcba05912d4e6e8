"""Kiln as an `onnx.backend`. Pass this module, or `KilnBackend`, where one is expected."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from .errors import CompileError, InputError
from .session import InferenceSession


def _lacks_rank(value: onnx.ValueInfoProto) -> bool:
    kind = value.type
    if kind.HasField("optional_type"):
        kind = kind.optional_type.elem_type
    return kind.HasField("tensor_type") and not kind.tensor_type.HasField("shape")


class KilnRep(BackendRep):
    """A compiled model. One with an input of unknown rank is compiled for each shape it meets."""

    def __init__(self, model: onnx.ModelProto, **options: Any) -> None:
        graph = model.graph
        constants = {tensor.name for tensor in graph.initializer}
        constants |= {tensor.values.name for tensor in graph.sparse_initializer}
        inputs = [value for value in graph.input if value.name not in constants]
        self._shapes = options.pop("shapes", None) or {}
        self._model, self._options = model, options
        self._names = [value.name for value in inputs]
        self._unranked = [v.name for v in inputs if _lacks_rank(v) and v.name not in self._shapes]
        self._sessions: dict[tuple[tuple[int, ...], ...], InferenceSession] = {}
        self._outputs: Any = None
        if not self._unranked:
            self._session({})

    def _session(self, feeds: Mapping[str, Any]) -> InferenceSession:
        shapes = {name: np.shape(feeds.get(name, 0)) for name in self._unranked}
        key = tuple(shapes.values())
        if key not in self._sessions:
            session = InferenceSession(self._model, shapes=self._shapes | shapes, **self._options)
            self._outputs = namedtupledict("Outputs", [each.name for each in session.get_outputs()])
            self._sessions[key] = session
        return self._sessions[key]

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a dict, a list in the graph's order, or the one input's array."""
        if not isinstance(inputs, Mapping):
            values = [inputs] if isinstance(inputs, np.ndarray | np.generic) else list(inputs)
            if len(values) > len(self._names):
                raise InputError(f"the model has {len(self._names)} inputs, not {len(values)}")
            inputs = dict(zip(self._names, values, strict=False))
        results = self._session(inputs).run(None, inputs)
        outputs: tuple[Any, ...] = self._outputs(*results)
        return outputs


def _declare(name: str, value: Any) -> onnx.ValueInfoProto:
    def element_type(array: Any) -> int:
        return helper.np_dtype_to_tensor_dtype(np.asarray(array).dtype)

    if not isinstance(value, list):
        return helper.make_tensor_value_info(name, element_type(value), np.shape(value))
    if not value:
        raise CompileError(f'input "{name}" is an empty sequence, which does not show its type')
    return helper.make_tensor_sequence_value_info(name, element_type(value[0]), None)


def _latest_opset(domain: str) -> int:
    schemas = onnx.defs.get_all_schemas()
    return max((each.since_version for each in schemas if each.domain == domain), default=1)


class KilnBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> KilnRep:
        """The keywords are those of `InferenceSession`."""
        if not cls.supports_device(device):
            raise ValueError(f"Kiln runs on the CPU, not on {device}")
        # ONNX's test runner passes its tolerances on.
        return KilnRep(model, **{k: v for k, v in kwargs.items() if k not in ("rtol", "atol")})

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """`inputs` has a value for each of the node's that is named. Kiln infers the outputs."""
        names = [name for name in node.input if name]
        if len(inputs) != len(names):
            raise InputError(f"the node has {len(names)} inputs, not {len(inputs)}")
        feeds = dict(zip(names, inputs, strict=True))
        graph = helper.make_graph(
            [node],
            node.op_type,
            [_declare(name, value) for name, value in feeds.items()],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        version = kwargs.pop("opset_version", None) or _latest_opset(node.domain)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, version)])
        return cls.run_model(model, feeds, device, **kwargs)


is_compatible = KilnBackend.is_compatible
prepare = KilnBackend.prepare
run_model = KilnBackend.run_model
run_node = KilnBackend.run_node
supports_device = KilnBackend.supports_device
