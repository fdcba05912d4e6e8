"""Text encoders."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import transformers

from tests.models.cache import Card
from tests.models.data_sets import Tensors
from tests.models.oracle import Oracle
from tests.models.recipes import variants
from tests.models.recipes.recipe import Feeds, Recipe, copy, dynamo, optimum, trace
from tests.models.recipes.sources import TEXT, Hub

MINILM = Hub("Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9")
DISTILBERT = Hub(
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "714eb0fa89d2f80546fda750413ed43d93601a13",
)
T5 = Hub("google-t5/t5-small", "df1b051c49625cf57a3d0d8d3863ed4d13564fe4")
T5_TASK = "text2text-generation-with-past"

# Batch and length. The benchmark runs the first two.
SIZES = [(1, 16), (1, 128), (2, 37), (5, 9)]


def tokenise(hub: Hub, batch: int, length: int, prefix: str = "", pad: bool = True) -> Tensors:
    """Each row starts at a later sentence; with `pad`, it is also a token shorter."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(hub.snapshot())
    ids = np.zeros((batch, length), np.int64)
    mask = np.zeros_like(ids)
    for row in range(batch):
        text = prefix + TEXT.split(". ", row)[-1]
        tokens = tokenizer.encode(text, truncation=True, max_length=length - row * pad)
        ids[row, : len(tokens)] = tokens
        mask[row, : len(tokens)] = 1
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def _sentences(hub: Hub, prefix: str = "") -> Feeds:
    def feeds(_: Oracle) -> Iterator[Tensors]:
        return (tokenise(hub, batch, length, prefix) for batch, length in SIZES)

    return feeds


def _export_distilbert(file: Path) -> None:
    model = transformers.AutoModelForSequenceClassification.from_pretrained(DISTILBERT.snapshot())
    inputs = tokenise(DISTILBERT, 2, 16)
    del inputs["token_type_ids"]
    dynamo(model, file, inputs, ["logits"], {0: "batch", 1: "sequence"})


def _tokens(count: int) -> Tensors:
    return {"tokens": np.random.default_rng(count).standard_normal((count, 768), np.float32)}


def _export_feed_forward(file: Path) -> None:
    torch.manual_seed(0)
    layers = [
        layer
        for _ in range(2)
        for layer in (torch.nn.Linear(768, 3072), torch.nn.ReLU(), torch.nn.Linear(3072, 768))
    ]
    axes = {name: {0: "count"} for name in ("tokens", "features")}
    trace(torch.nn.Sequential(*layers), file, _tokens(2), ["features"], axes)


RECIPES = [
    Recipe(
        Card("minilm", str(MINILM)),
        copy(lambda: MINILM.file("onnx/model.onnx")),
        _sentences(MINILM),
    ),
    variants.derived(
        Card("minilm-int8", f"{MINILM}, dynamic int8", original="minilm"),
        "minilm",
        copy(lambda: MINILM.file("onnx/model_quantized.onnx")),
    ),
    variants.half("minilm"),
    variants.four_bit("minilm"),
    variants.fused_bert("minilm"),
    Recipe(
        Card("distilbert", f"{DISTILBERT}, torch.export exporter"),
        _export_distilbert,
        _sentences(DISTILBERT),
    ),
    Recipe(
        Card("t5-encoder", f"{T5}, Optimum"),
        optimum(T5, T5_TASK, "encoder_model.onnx"),
        _sentences(T5, "translate English to German: "),
    ),
    Recipe(
        Card("feed-forward", "two of BERT's feed-forward blocks, random weights"),
        _export_feed_forward,
        lambda _: map(_tokens, (128, 1, 37)),
    ),
    variants.static_qdq("feed-forward", full_range=True),
]
