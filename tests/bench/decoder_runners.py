"""A decoder that keeps its cache, behind each of Kiln's interfaces and in llama.cpp."""

import ctypes
import importlib
import json
from ctypes import c_int64
from pathlib import Path
from typing import Any, Protocol

import llama_cpp
import numpy as np

from tests.bench import decoder, runner, web_runner
from tests.bench.runner import EngineError, Runner
from tests.models import commands
from tests.models.data_sets import Array

HERE = Path(__file__).parent
_LARGEST = {"past": decoder.CONTEXT, "fresh": 1, "total": decoder.CONTEXT + 1}


class Decoder(Runner, Protocol):
    def seek(self, past: int, tokens: Array) -> None:
        """Each run will then take these tokens, after the first `past` of the cache."""


def _compile(kiln: Path, model: Path, folder: Path, *options: str) -> None:
    state = ["--cache=past.*=present.*", "--last-position=logits"]
    commands.run(kiln, "compile", model, "-o", folder, "--name=decoder", *state, *options)


def _sizes(past: int, tokens: Array) -> dict[str, int]:
    return {"past": past, "fresh": len(tokens), "total": past + len(tokens)}


class FromC:
    def __init__(self, kiln: Path, model: Path, folder: Path, cpu: list[str]) -> None:
        _compile(kiln, model, folder, "--static-library", *cpu)
        sources = HERE / "decoder_loop.c", folder / "libdecoder.a"
        library = runner.link(folder / "loop.so", "-O2", "-fPIC", f"-I{folder}", *sources)
        self._library = ctypes.CDLL(str(library))
        self._library.Scores.restype = ctypes.POINTER(ctypes.c_float * decoder.VOCABULARY)
        self._call("Start", c_int64(decoder.CONTEXT))

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise EngineError(f"status {status}")

    def seek(self, past: int, tokens: Array) -> None:
        mask = np.ones(past + len(tokens), np.int64)
        self._inputs = tokens, mask
        self._call("Seek", c_int64(past), c_int64(len(tokens)), *map(runner.address, self._inputs))

    def time(self, count: int) -> float:
        start = runner.now("wall")
        self._call("Repeat", c_int64(count))
        return runner.now("wall") - start

    def outputs(self) -> list[Array]:
        return [np.array(self._library.Scores().contents)]

    def close(self) -> None:
        pass


class FromPython:
    def __init__(self, kiln: Path, model: Path, folder: Path, cpu: list[str]) -> None:
        _compile(kiln, model, folder, "--python", *cpu)
        self._step = importlib.import_module("kiln").load(folder).bind(_LARGEST)

    def seek(self, past: int, tokens: Array) -> None:
        self._past, self._tokens = past, tokens

    def time(self, count: int) -> float:
        start = runner.now("wall")
        for _ in range(count):
            self._step.resize(_sizes(self._past, self._tokens))
            self._step.inputs["input_ids"][0] = self._tokens
            self._step.inputs["attention_mask"][0] = 1
            self._step.run()
        return runner.now("wall") - start

    def outputs(self) -> list[Array]:
        return [np.array(self._step.outputs["logits"][0, -1])]

    def close(self) -> None:
        pass


class FromJavaScript:
    def __init__(self, kiln: Path, model: Path, folder: Path, _cpu: list[str]) -> None:
        _compile(kiln, model, folder, "--target=wasm")
        self._host = web_runner.Host(
            HERE / "decoder_host.ts", folder / "decoder.mjs", json.dumps(_LARGEST)
        )

    def seek(self, past: int, tokens: Array) -> None:
        self._request = {"sizes": _sizes(past, tokens), "tokens": tokens.tolist()}

    def time(self, count: int) -> float:
        reply = self._host.ask(self._request | {"count": count})
        self._scores = np.array(reply["scores"], np.float32)
        return float(reply["seconds"])

    def outputs(self) -> list[Array]:
        return [self._scores]

    def close(self) -> None:
        self._host.close()


class LlamaCpp:
    def __init__(self, model: Path, flash_attention: bool) -> None:
        self._llama = llama_cpp.Llama(
            str(model),
            n_ctx=decoder.CONTEXT,
            n_batch=decoder.CONTEXT,
            n_threads=1,
            n_threads_batch=1,
            flash_attn=flash_attention,
            verbose=False,
        )

    def seek(self, past: int, tokens: Array) -> None:
        self._past, self._tokens = past, tokens.astype(np.int32)

    def time(self, count: int) -> float:
        context = self._llama.ctx
        tokens = self._tokens.ctypes.data_as(llama_cpp.llama_token_p)
        batch = llama_cpp.llama_batch_get_one(tokens, len(self._tokens))
        start = runner.now("wall")
        for _ in range(count):
            llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(context), 0, self._past, -1)
            if status := llama_cpp.llama_decode(context, batch):
                raise EngineError(f"llama.cpp failed with status {status}")
        return runner.now("wall") - start

    def outputs(self) -> list[Array]:
        scores = llama_cpp.llama_get_logits_ith(self._llama.ctx, -1)
        return [np.ctypeslib.as_array(scores, (decoder.VOCABULARY,)).copy()]

    def close(self) -> None:
        self._llama.close()
