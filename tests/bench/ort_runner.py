"""onnxruntime through its C API, with its outputs allocated beforehand.

The PyPI package has the library but not the header. The API is one table of functions that only
ever grows at its end, so a function's place in it is as stable as its signature.
"""

import ctypes
import enum
from ctypes import byref, c_char_p, c_int64, c_size_t, c_void_p
from importlib import metadata
from typing import Any

from onnx import helper

from tests.bench import runner
from tests.bench.runner import EngineError, Job
from tests.models.data_sets import Array, Tensors

_PACKAGE = metadata.distribution("onnxruntime")
LIBRARY = _PACKAGE.locate_file(f"onnxruntime/capi/libonnxruntime.so.{_PACKAGE.version}")
API_VERSION = 20
LOG_ERRORS = 3
OPTIMISE_ALL = 99


class Function(enum.IntEnum):
    GetErrorMessage = 2
    CreateEnv = 3
    DisableTelemetryEvents = 6
    CreateSession = 7
    Run = 9
    CreateSessionOptions = 10
    SetSessionGraphOptimizationLevel = 23
    SetIntraOpNumThreads = 24
    CreateTensorWithDataAsOrtValue = 49
    CreateCpuMemoryInfo = 69
    ReleaseSession = 95
    AddFreeDimensionOverrideByName = 124
    AddSessionConfigEntry = 130


class _Api:
    def __init__(self) -> None:
        library = ctypes.CDLL(str(LIBRARY))
        library.OrtGetApiBase.restype = ctypes.POINTER(c_void_p)
        get_api = ctypes.CFUNCTYPE(ctypes.POINTER(c_void_p), ctypes.c_uint32)
        self.table = get_api(library.OrtGetApiBase()[0])(API_VERSION)

    def invoke(self, function: Function, result: Any, *arguments: Any) -> Any:
        return ctypes.CFUNCTYPE(result)(self.table[function])(*arguments)

    def check(self, status: int | None) -> None:
        if status:
            message = self.invoke(Function.GetErrorMessage, c_char_p, c_void_p(status))
            raise EngineError(message.decode())

    def call(self, function: Function, *arguments: Any) -> None:
        self.check(self.invoke(function, c_void_p, *arguments))

    def create(self, function: Function, *arguments: Any) -> c_void_p:
        handle = c_void_p()
        self.call(function, *arguments, byref(handle))
        return handle


class OrtRunner:
    def __init__(self, job: Job, symbols: dict[str, int], exact_bytes: bool) -> None:
        self._job = job
        self._api = api = _Api()
        environment = api.create(Function.CreateEnv, LOG_ERRORS, b"bench")
        api.call(Function.DisableTelemetryEvents, environment)
        options = api.create(Function.CreateSessionOptions)
        api.call(Function.SetSessionGraphOptimizationLevel, options, OPTIMISE_ALL)
        api.call(Function.SetIntraOpNumThreads, options, job.threads)
        if exact_bytes:
            api.call(Function.AddSessionConfigEntry, options, b"session.x64quantprecision", b"1")
        for name, size in symbols.items():
            api.call(Function.AddFreeDimensionOverrideByName, options, name.encode(), c_int64(size))
        self._session = api.create(Function.CreateSession, environment, bytes(job.model), options)

        self._inputs = {name: runner.aligned_copy(value) for name, value in job.inputs.items()}
        self._outputs = {name: runner.aligned(v.shape, v.dtype) for name, v in job.outputs.items()}
        input_names, inputs = self._bind(self._inputs)
        output_names, outputs = self._bind(self._outputs)
        self._arguments = (
            *(c_void_p(api.table[Function.Run]), self._session),
            *(input_names, inputs, c_size_t(len(inputs))),
            *(output_names, c_size_t(len(outputs)), outputs),
        )
        self._repeat = ctypes.CDLL(str(job.loops)).RepeatOrt
        self._repeat.restype = c_void_p

    def _bind(self, tensors: Tensors) -> tuple[Any, Any]:
        """Returns C arrays of the names, and of values that refer to the tensors' memory."""
        memory = self._api.create(Function.CreateCpuMemoryInfo, 0, 0)
        values = [
            self._api.create(
                Function.CreateTensorWithDataAsOrtValue,
                *(memory, runner.address(tensor), c_size_t(tensor.nbytes)),
                *((c_int64 * tensor.ndim)(*tensor.shape), c_size_t(tensor.ndim)),
                helper.np_dtype_to_tensor_dtype(tensor.dtype),
            )
            for tensor in tensors.values()
        ]
        names = [name.encode() for name in tensors]
        return (c_char_p * len(names))(*names), (c_void_p * len(values))(*values)

    def time(self, count: int) -> float:
        start = runner.now(self._job.clock)
        status = self._repeat(c_int64(count), *self._arguments)
        seconds = runner.now(self._job.clock) - start
        self._api.check(status)
        return seconds

    def outputs(self) -> list[Array]:
        return list(self._outputs.values())

    def close(self) -> None:
        self._api.invoke(Function.ReleaseSession, None, self._session)
