"""What the benchmark runs: a model of the suite on one of its data sets."""

from dataclasses import dataclass

from tests.bench.results import LITERT, NCNN


@dataclass(frozen=True)
class Workload:
    name: str
    model: str
    data_set: int = 0
    # Small enough that the cost of a call shows. These are averaged apart.
    small: bool = False
    # As in Job.
    full_range: bool = False
    # The peers to try that need it converted. They take no caches, control flow or sizes that
    # depend on data, and only LiteRT has a twin of a statically quantised model.
    twins: tuple[str, ...] = (NCNN, LITERT)


DEFAULT = [
    Workload("resnet18", "resnet18"),
    Workload("resnet50", "resnet50"),
    Workload("mobilenetv2", "mobilenetv2"),
    Workload("convnext", "convnext"),
    Workload("yolo", "yolo"),
    Workload("deeplabv3", "deeplabv3"),
    Workload("dinov2", "dinov2"),
    Workload("minilm-16", "minilm"),
    Workload("minilm-128", "minilm", 1),
    Workload("minilm-int8-16", "minilm-int8", twins=()),
    Workload("minilm-int8-128", "minilm-int8", 1, twins=()),
    Workload("resnet18-qdq", "resnet18-qdq", twins=()),
    Workload("resnet18-qdq8", "resnet18-qdq8", full_range=True, twins=(LITERT,)),
    Workload("mobilenetv2-qdq8", "mobilenetv2-qdq8", 2, full_range=True, twins=(LITERT,)),
    Workload("feed-forward-qdq8", "feed-forward-qdq8", full_range=True, twins=(LITERT,)),
    Workload("efficientnet-qdq", "efficientnet-qdq", twins=()),
    Workload("wav2vec2-int8", "wav2vec2-int8", twins=()),
    Workload("whisper-encoder", "whisper-encoder"),
    Workload("wav2vec2", "wav2vec2"),
    # The first step after the prompt.
    Workload("smollm2-step", "smollm2", 1, twins=()),
    Workload("smollm2-q4-step", "smollm2-q4", 1, twins=()),
    Workload("piper", "piper", twins=()),
    Workload("digits", "digits", small=True),
    Workload("silero-vad", "silero-vad", 1, small=True, twins=()),
    Workload("lstm", "lstm", small=True),
]


def select(name: str) -> list[Workload]:
    """Takes a default workload, a model of the suite, or MODEL:DATA_SET."""
    if chosen := [workload for workload in DEFAULT if name in (workload.name, workload.model)]:
        return chosen
    model, _, data_set = name.partition(":")
    return [Workload(name, model, int(data_set or 0))]
