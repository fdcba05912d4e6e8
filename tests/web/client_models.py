"""Writes tiny models with random weights, laid out as on a hub: client_models.py FOLDER."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx

TEXT = "the a cat dog sat ran on under mat tree big small and very"
WORDS = ["[UNK]", "[END]", *TEXT.split()]
WIDTH = 16
RANDOM = np.random.default_rng(0)

ENCODER = """
    rows = Gather(table, input_ids) mixed = MatMul(rows, mix)
    turned = Transpose<perm = [0, 2, 1]>(rows) scores = MatMul(mixed, turned)
    shares = Softmax(scores) seen = MatMul(shares, rows) hidden = LayerNormalization(seen, gain)
"""
TOKENS = "int64[B,T] input_ids, int64[B,T] attention_mask"

# One head attends to all positions so far.
STEP = """
    rows = Gather(table, input_ids) heads = Unsqueeze(rows, one) keys = MatMul(heads, mix)
    {key} = Concat<axis = 2>({past_key}, keys) {value} = Concat<axis = 2>({past_value}, heads)
    turned = Transpose<perm = [0, 1, 3, 2]>({key}) scores = MatMul(heads, turned)
    shares = Softmax(scores) attended = MatMul(shares, {value}) seen = Squeeze(attended, one)
"""


def cache_ports(prefix: str, length: str) -> tuple[list[str], str]:
    return [f'"{prefix}.{part}"' for part in ("key", "value")], f"float[B,1,{length},{WIDTH}]"


def decoder(part: str, more_inputs: str, tail: str) -> str:
    (past_key, past_value), past = cache_ports(f"past_key_values.0{part}", "past")
    (key, value), present = cache_ports(f"present.0{part}", "total")
    step = STEP.format(key=key, value=value, past_key=past_key, past_value=past_value)
    return f"""g (int64[B,T] input_ids, {more_inputs}, {past} {past_key}, {past} {past_value})
        => (float[B,T,{len(WORDS)}] logits, {present} {key}, {present} {value})
        {{ {step} {tail} logits = MatMul(hidden, head) }}"""


def save(folder: Path, name: str, graph: str, external: bool = False) -> None:
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {graph}')
    shapes = {
        "table": (len(WORDS), WIDTH),
        "mix": (WIDTH, WIDTH),
        "gain": (WIDTH,),
        "head": (WIDTH, len(WORDS)),
        "pair": (WIDTH, 2),
        "filters": (WIDTH, 80, 3),
        "timbre": (256, WIDTH),
    }
    weights = {key: RANDOM.normal(0, 0.6, shape).astype("f") for key, shape in shapes.items()}
    weights |= {"one": np.array([1]), "row": np.array([1, -1])}
    used = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, key) for key, array in weights.items() if key in used
    )
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    onnx.save(
        model,
        folder / f"onnx/{name}.onnx",
        save_as_external_data=external,
        location=f"{name}.onnx_data",
        size_threshold=100,
    )


def describe(folder: Path, **config: object) -> None:
    tokenizer = {
        "added_tokens": [{"id": len(WORDS), "content": "<|notimestamps|>", "special": True}],
        "normalizer": None,
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": None,
        "decoder": {"type": "WordPiece", "prefix": "##"},
        "model": {
            "type": "WordPiece",
            "unk_token": WORDS[0],
            "continuing_subword_prefix": "##",
            "vocab": {word: k for k, word in enumerate(WORDS)},
        },
    }
    files = {
        "config": config,
        "generation_config": {"decoder_start_token_id": 2, "is_multilingual": False},
        "tokenizer": tokenizer,
        "tokenizer_config": {
            "pad_token": WORDS[0],
            "model_max_length": 64,
            "tokenizer_class": "WhisperTokenizer" if "d_model" in config else "PreTrainedTokenizer",
        },
        "preprocessor_config": {
            "feature_extractor_type": "WhisperFeatureExtractor",
            "processor_class": "WhisperProcessor",
            "feature_size": 80,
            "hop_length": 160,
            "n_fft": 400,
            "chunk_length": 1,
            "n_samples": 16000,
            "nb_max_frames": 100,
            "sampling_rate": 16000,
        },
    }
    for name, contents in files.items():
        (folder / f"{name}.json").write_text(json.dumps(contents))


def main(root: Path) -> None:
    hidden = f"float[B,T,{WIDTH}] last_hidden_state"
    graph = f"g ({TOKENS}) => ({hidden}) {{ {ENCODER} last_hidden_state = Tanh(hidden) }}"
    save(root / "embedder", "model", graph, external=True)
    external = {"transformers.js_config": {"use_external_data_format": True}}
    describe(root / "embedder", model_type="bert", **external)

    graph = f"""g ({TOKENS}) => (float[B,2] logits) {{ {ENCODER}
        mean = ReduceMean<keepdims = 0>(hidden, one) logits = MatMul(mean, pair) }}"""
    save(root / "classifier", "model", graph)
    describe(root / "classifier", model_type="bert", id2label={0: "no", 1: "yes"})

    graph = decoder("", "int64[B,all] attention_mask", "hidden = Add(seen, rows)")
    save(root / "writer", "model", graph)
    sizes = {"num_hidden_layers": 1, "num_key_value_heads": 1, "num_attention_heads": 1}
    describe(root / "writer", model_type="llama", hidden_size=WIDTH, **sizes)

    graph = f"""g (float[B,80,frames] input_features) => ({hidden}) {{
        heard = Conv<strides = [2]>(input_features, filters) bounded = Sin(heard)
        last_hidden_state = Transpose<perm = [0, 2, 1]>(bounded) }}"""
    save(root / "listener", "encoder_model", graph)
    tail = "sound = ReduceMean(encoder_hidden_states, one) hidden = Sum(seen, rows, sound)"
    graph = decoder(".decoder", f"float[B,S,{WIDTH}] encoder_hidden_states", tail)
    save(root / "listener", "decoder_model_merged", graph)
    sizes = {
        f"{side}_{part}": 1
        for side in ("encoder", "decoder")
        for part in ("layers", "attention_heads")
    }
    describe(
        root / "listener", model_type="whisper", is_encoder_decoder=True, d_model=WIDTH, **sizes
    )

    graph = f"""g (int64[1,T] input_ids, float[1,256] style, float[1] speed)
        => (float[1,samples] waveform) {{ {ENCODER} voice = MatMul(style, timbre)
        spoken = Add(hidden, voice) paced = Div(spoken, speed) waveform = Reshape(paced, row) }}"""
    save(root / "speaker", "model", graph)
    describe(root / "speaker", model_type="style_text_to_speech_2")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
