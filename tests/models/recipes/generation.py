"""Decoders with a key-value cache. Each greedy step of onnxruntime is a data set."""

from collections.abc import Iterator

import numpy as np

from tests.models import cache, data_sets
from tests.models.cache import Card
from tests.models.data_sets import Tensors
from tests.models.oracle import Oracle
from tests.models.recipes import variants
from tests.models.recipes.audio import WHISPER, WHISPER_TASK
from tests.models.recipes.recipe import Feeds, Recipe, optimum
from tests.models.recipes.sources import Hub
from tests.models.recipes.text import T5, T5_TASK, tokenise

DISTILGPT2 = Hub("distilbert/distilgpt2", "2290a62682d06624634c1f46a6ad5be0f47f38aa")
SMOLLM2 = Hub("HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac")
PAST = "past_key_values."
# Start of transcript, English, transcribe, no timestamps.
WHISPER_PROMPT = [50258, 50259, 50359, 50363]
T5_PROMPT = [0]


def _decode(oracle: Oracle, prompt: Tensors, steps: int) -> Iterator[Tensors]:
    feed = dict(prompt)
    batch = len(feed["input_ids"])
    for name, shape in oracle.inputs.items():
        if name.startswith(PAST):
            feed[name] = np.zeros((batch, shape[1], 0, shape[3]), np.float32)
    seen = 0
    for step in range(steps):
        positions = np.arange(seen, seen + feed["input_ids"].shape[1], dtype=np.int64)
        seen += len(positions)
        feed["position_ids"] = np.tile(positions, (batch, 1))
        feed["attention_mask"] = np.ones((batch, seen), np.int64)
        feed["use_cache_branch"] = np.array([step > 0])
        yield dict(feed)
        outputs = oracle.run(feed)
        feed["input_ids"] = outputs.pop("logits")[:, -1:].argmax(-1)
        for name, value in outputs.items():
            # A merged decoder computes the encoder's keys and values in its first step only.
            if step == 0 or ".encoder." not in name:
                feed[name.replace("present.", PAST)] = value


def _continuations(hub: Hub) -> Feeds:
    def feeds(oracle: Oracle) -> Iterator[Tensors]:
        for batch, length, steps in ((1, 32, 12), (2, 7, 2), (3, 3, 2)):
            yield from _decode(oracle, tokenise(hub, batch, length, pad=False), steps)

    return feeds


def _language_model(name: str, hub: Hub) -> Recipe:
    card = Card(name, f"{hub}, Optimum", greedy=True)
    return Recipe(card, optimum(hub, "text-generation-with-past"), _continuations(hub))


def _merged_decoder(family: str, hub: Hub, task: str, prompt: list[int]) -> Recipe:
    encoder = f"{family}-encoder"

    def feeds(oracle: Oracle) -> Iterator[Tensors]:
        for index, data_set in enumerate(data_sets.paths(cache.MODELS / encoder)):
            (states,) = data_sets.read_values(data_set, "output")
            feed = {
                "input_ids": np.tile(np.array(prompt, np.int64), (len(states), 1)),
                "encoder_hidden_states": states,
            }
            if (mask := data_sets.read(data_set, "input").get("attention_mask")) is not None:
                feed["encoder_attention_mask"] = mask
            yield from _decode(oracle, feed, 2 if index else 6)

    card = Card(f"{family}-decoder", f"{hub}, Optimum, merged", greedy=True)
    return Recipe(card, optimum(hub, task, "decoder_model_merged.onnx"), feeds, needs=encoder)


RECIPES = [
    _language_model("distilgpt2", DISTILGPT2),
    _language_model("smollm2", SMOLLM2),
    variants.four_bit("smollm2"),
    _merged_decoder("t5", T5, T5_TASK, T5_PROMPT),
    _merged_decoder("whisper", WHISPER, WHISPER_TASK, WHISPER_PROMPT),
]
