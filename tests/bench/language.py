"""Times a 4-bit decoder's prompt and steps beside llama.cpp, on one thread."""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from tests.bench import decoder, decoder_runners, interleave, runner
from tests.bench.decoder_runners import Decoder, LlamaCpp
from tests.bench.interleave import Ratio
from tests.models import commands
from tests.models.accuracy import PEER_ALLOWANCE, QUANTISED_ALLOWANCE
from tests.models.data_sets import Array

INTERFACES: dict[str, Callable[[Path, Path, Path, list[str]], Decoder]] = {
    "C": decoder_runners.FromC,
    "Python": decoder_runners.FromPython,
    "JavaScript": decoder_runners.FromJavaScript,
}
# The tokens in the cache, and the new ones. Each needs only what those before leave in the cache.
CALLS = {
    "A step after 1000 tokens": (1000, 1),
    "A step after 256 tokens": (256, 1),
    "A step after 32 tokens": (32, 1),
    "A prompt of 256 tokens": (0, 256),
}
TOKENS = np.random.default_rng(1).integers(decoder.VOCABULARY, size=1001)


def _logits(model: onnx.ModelProto, layers: int) -> Array:
    """onnxruntime's, at every position."""
    empty = np.zeros((1, decoder.SHARED_HEADS, 0, decoder.DEPTH), np.float32)
    feeds = {"input_ids": TOKENS[None], "attention_mask": np.ones_like(TOKENS)[None]}
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return np.asarray(
        session.run(["logits"], feeds | dict.fromkeys(decoder.caches(layers), empty))[0][0]
    )


def _distance(actual: Array, expected: Array) -> float:
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def _write_models(layers: int, folder: Path) -> tuple[Array, Array]:
    """Returns the logits from products of floats, and from onnxruntime's run of this model."""
    weights = decoder.make_weights(layers)
    decoder.write_gguf(weights, layers, folder / "model.gguf")
    model = decoder.to_onnx(weights, layers, decoder.BYTES)
    onnx.save(model, folder / "model.onnx")
    return _logits(decoder.to_onnx(weights, layers, decoder.EXACT), layers), _logits(model, layers)


def _race(ours: list[Decoder], peers: list[Decoder], exact: Array, oracle: Array) -> list[str]:
    """Returns the time of the faster peer, and each interface's with its lead."""
    times = interleave.measure([*ours, *peers], seconds=2, threads=1)
    for engine in (*ours, *peers):
        allowance = QUANTISED_ALLOWANCE if engine in ours else PEER_ALLOWANCE
        error, limit = _distance(engine.outputs()[0], exact), allowance * _distance(oracle, exact)
        if not error <= limit:
            sys.exit(f"error: {type(engine).__name__} is off by {error:.1e}, over {limit:.1e}")
    best = min(times[len(ours) :], key=statistics.median)

    def milliseconds(samples: list[float]) -> str:
        return f"{statistics.median(samples) * 1e3:.1f} ms"

    leads = [f"{milliseconds(own)}, {Ratio.of(best, own)}" for own in times[: len(ours)]]
    return [milliseconds(best), *leads]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--layers", type=int, default=24, help="default: 24")
    parser.add_argument("--interface", action="append", choices=INTERFACES, help="default: all")
    commands.add_kiln_options(parser)
    args = parser.parse_args()
    names = args.interface or list(INTERFACES)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        runner.unpack_wheel(folder)
        exact, oracle = _write_models(args.layers, folder)
        cpu = [f"--cpu={args.cpu}"] if args.cpu else []
        ours = [
            INTERFACES[name](args.kiln, folder / "model.onnx", folder / name, cpu) for name in names
        ]
        peers: list[Decoder] = [LlamaCpp(folder / "model.gguf", flash) for flash in (False, True)]
        for engine in (*ours, *peers):
            stack.enter_context(closing(engine)).seek(0, TOKENS[:-1])
            engine.time(1)
        commands.print_header(["Call", "llama.cpp", *(f"Kiln from {name}" for name in names)])
        for title, (past, fresh) in CALLS.items():
            for engine in (*ours, *peers):
                engine.seek(past, TOKENS[past : past + fresh])
            last = past + fresh - 1
            commands.print_row([title, *_race(ours, peers, exact[last], oracle[last])])


if __name__ == "__main__":
    main()
