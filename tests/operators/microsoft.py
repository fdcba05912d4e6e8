"""onnxruntime's own operators, with expected values made from the standard ones."""

from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import Any

import ml_dtypes
import numpy as np

from tests.operators.case import MICROSOFT, Array, Case, Fixed, Input, Random, plain, reference


def case(op: str, inputs: Sequence[Input], *expected: Array | None, **attributes: Any) -> Case:
    return Case(op, inputs, attributes, expected, opset=21, domain=MICROSOFT)


def fused() -> Iterator[Case]:
    r = Random("fused")
    x, skip, scale, shift, bias = r(2, 3, 8) * 4, r(2, 3, 8), r(8), r(8), r(8)
    yield case("Gelu", [x], reference("Gelu", x))
    yield case("BiasGelu", [x, Fixed(bias)], reference("Gelu", x + bias))
    yield case("FastGelu", [x, Fixed(bias)], reference("Gelu", x + bias, approximate="tanh"))
    yield case("QuickGelu", [x], reference("Swish", x, alpha=1.702))
    w = r(3, 3, 1)
    y = np.clip(reference("Conv", x, w) + skip, 0, 2)
    clip = {"activation": "Clip", "activation_params": [0.0, 2.0]}
    yield case("FusedConv", [x, Fixed(w), None, skip], y, **clip)
    y = reference("LeakyRelu", x[0] @ skip[0].T, alpha=0.5)
    leaky = {"activation": "LeakyRelu", "activation_alpha": 0.5}
    yield case("FusedGemm", [x[0], skip[0]], y, transB=1, **leaky)
    yield case("FusedMatMul", [x, skip], x.swapaxes(1, 2) @ skip / 2, transA=1, alpha=0.5)
    y = x.swapaxes(0, 1) @ skip.transpose(1, 2, 0)
    yield case("FusedMatMul", [x, skip], y, transBatchA=1, transBatchB=1, transB=1)

    y = reference("RMSNormalization", x, scale)
    yield Case("SimplifiedLayerNormalization", [x, Fixed(scale)], {}, [y], opset=14)
    total = x + skip + bias
    y = reference("LayerNormalization", total, scale, shift)
    inputs: list[Input] = [x, skip, Fixed(scale), Fixed(shift), Fixed(bias)]
    yield case("SkipLayerNormalization", inputs, y, None, None, total, epsilon=1e-5)
    y = reference("RMSNormalization", total, scale)
    inputs = [x, skip, Fixed(scale), Fixed(bias)]
    yield case("SkipSimplifiedLayerNormalization", inputs, y, None, None, total, epsilon=1e-5)
    ids, segments = r.whole(np.int32, 2, 3, high=9), r.whole(np.int32, 2, 3, high=2)
    tables = [r(9, 8), r(5, 8), r(2, 8)]
    total = tables[0][ids] + tables[1][:3] + tables[2][segments]
    y = reference("LayerNormalization", total, scale, shift)
    mask = np.array([[1, 1, 1], [1, 0, 0]], np.int32)
    inputs = [ids, segments, *map(Fixed, [*tables, scale, shift]), mask]
    yield case("EmbedLayerNormalization", inputs, y, np.array([3, 1], np.int32), epsilon=1e-5)


def heads(x: Array, count: int = 2) -> Array:
    return x.reshape(*x.shape[:2], count, -1).swapaxes(1, 2)


def attend(queries: Array, keys: Array, values: Array, bias: Any = 0, **attributes: Any) -> Any:
    mask = np.zeros((*queries.shape[:3], keys.shape[2]), np.float32) + bias
    y = reference("Attention", queries, keys, values, mask.astype(np.float32), **attributes)
    return y.swapaxes(1, 2).reshape(len(y), y.shape[2], -1)


def hide(visible: Array) -> Array:
    return np.where(visible, 0, -1e4)


def multi_head_attention() -> Iterator[Case]:
    r = Random("multi_head_attention")
    x, w, bias, past, extra = r(2, 3, 5), r(5, 24), r(24), r(2, 2, 2, 4, 4), r(1, 2, 3, 7)
    q, k, v = (heads(part) for part in np.split(x @ w + bias, 3, -1))
    layer: list[Input] = [x, Fixed(w), Fixed(bias)]
    flags = np.array([[1, 1, 0], [0, 1, 1]], np.int32)
    y = attend(q, k, v, hide(flags[:, None, None]))
    yield case("Attention", [*layer, flags], y, num_heads=2)
    yield case("Attention", [*layer, np.array([2, 3, 0, 1], np.int32)], y, num_heads=2)
    present = np.concatenate([past, np.stack([k, v])], 3)
    causal = hide(np.tri(3, 7, 4))
    y = attend(q, present[0], present[1], causal)
    yield case("Attention", [*layer, None, past], y, present, num_heads=2, unidirectional=1)
    whole = r.whole(np.int32, 2, 1, 9, 9, high=2) | np.eye(9, dtype=np.int32)
    y = attend(q, present[0], present[1], hide(whole[:, :, 4:7, :7]))
    yield case("Attention", [*layer, whole, past], y, present, num_heads=2)
    for width in (4, 2):
        angles = np.arange(4, 7)[:, None] * 1e4 ** -(np.arange(0, width, 2) / width)
        tables = [np.stack([f(angles)] * 2).astype(np.float32) for f in (np.cos, np.sin)]
        turned = [
            reference("RotaryEmbedding", part, *tables, rotary_embedding_dim=width)
            for part in (q, k)
        ]
        cache = np.concatenate([past, np.stack([turned[1], v])], 3)
        y = attend(turned[0], cache[0], cache[1])
        rotary = {"do_rotary": 1, "rotary_embedding_dim": width % 4}
        yield case("Attention", [*layer, None, past], y, cache, num_heads=2, **rotary)
    uneven = [heads(part) for part in np.split(x @ w + bias, [6, 12], -1)]
    y = attend(uneven[0], uneven[1], uneven[2], scale=0.25)
    yield case("Attention", layer, y, num_heads=2, qkv_hidden_sizes=[6, 6, 12], scale=0.25)

    parts = np.split(x @ w, 3, -1)
    lengths = np.array([7, 5], np.int32)
    y = attend(q, present[0], present[1], extra + hide(np.arange(7) < lengths[:, None, None, None]))
    inputs = [*parts, Fixed(bias), lengths, extra, *past]
    yield case("MultiHeadAttention", inputs, y, *present, num_heads=2)
    y = attend(heads(parts[0]), past[0], past[1])
    yield case("MultiHeadAttention", [parts[0], *past], y, num_heads=2)
    packed = np.stack([q, k, v], 3).swapaxes(1, 2)
    yield case("MultiHeadAttention", [packed], attend(q, k, v), num_heads=2)


def group_query_attention() -> Iterator[Case]:
    r = Random("group_query_attention")
    cos, sin = r(12, 8), r(12, 8)
    x, positions = r(2, 3, 32), r.whole(np.int64, 2, 3, high=12)
    y = reference("RotaryEmbedding", x, cos, sin, positions, num_heads=2)
    yield case("RotaryEmbedding", [x, positions, Fixed(cos), Fixed(sin)], y)
    y = reference("RotaryEmbedding", heads(x), cos, sin, np.array([[5, 6, 7]] * 2), interleaved=1)
    inputs: list[Input] = [heads(x), Fixed(np.array([5])), Fixed(cos), Fixed(sin)]
    yield case("RotaryEmbedding", inputs, y, interleaved=1)

    options: dict[str, Any]
    for fresh, held, starts, options in (
        (3, 0, [0, 0], {"do_rotary": 1}),
        (1, 4, [4, 2], {"do_rotary": 1, "softcap": 1.5}),
        (2, 8, [3], {"local_window_size": 2}),
        (1, 3, [3], {"smooth_softmax": 1}),
    ):
        batch, total = len(starts), max(starts) + fresh
        parts = [r(batch, fresh, width) for width in (64, 32, 32)]
        q, k, v = heads(parts[0], 4), heads(parts[1]), heads(parts[2])
        positions = np.add.outer(starts, np.arange(fresh))
        if "do_rotary" in options:
            q, k = (reference("RotaryEmbedding", t, cos, sin, positions) for t in (q, k))
        past = r(2, batch, 2, held, 16)
        # One more key, of zeros, is the sink of a smooth softmax.
        cache = np.zeros((2, batch, 2, max(total, held) + 1, 16), np.float32)
        for n, start in enumerate(starts):
            past[:, n, :, start:] = 0
            cache[:, n, :, :held] = past[:, n]
            cache[:, n, :, start : start + fresh] = k[n], v[n]
        age = positions[:, None, :, None] - np.arange(cache.shape[3])
        visible = (age >= 0) & (age < options.get("local_window_size", total))
        visible[..., -1] = "smooth_softmax" in options
        y = attend(q, cache[0], cache[1], hide(visible), softcap=options.get("softcap", 0.0))
        inputs = [np.concatenate(parts, -1), None, None] if batch == 1 else [*parts]
        inputs += [*past, positions[:, -1].astype(np.int32), Fixed(np.array(total, np.int32))]
        inputs += [Fixed(cos), Fixed(sin)] if "do_rotary" in options else []
        present = cache[..., :-1, :]
        yield case(
            "GroupQueryAttention", inputs, y, *present, num_heads=4, kv_num_heads=2, **options
        )


def quantized() -> Iterator[Case]:
    r = Random("quantized")

    def parameters(scale: float, zero: int) -> list[Input]:
        return [Fixed(np.array(scale, np.float32)), Fixed(np.array(zero, np.uint8))]

    a = [r.whole(np.uint8, 2, 3, 4, 5), *parameters(0.02137, 120)]
    b = [r.whole(np.uint8, 2, 3, 1, 5), *parameters(0.01093, 99)]
    out = parameters(0.01871, 110)
    x, y = reference("DequantizeLinear", *a), reference("DequantizeLinear", *b)
    window = {"kernel_shape": [2, 3], "pads": [1, 1, 0, 0]}
    pooled = reference("AveragePool", x.transpose(0, 3, 1, 2), **window).transpose(0, 2, 3, 1)
    flags = r(2, 3, 4, 5) > 0
    rows: list[tuple[str, list[Input], Array, dict[str, Any]]] = [
        ("Add", [*a, *b, *out], x + y, {}),
        ("Mul", [*a, *b, *out], x * y, {}),
        ("Sigmoid", [*a, *out], reference("Sigmoid", x), {}),
        ("LeakyRelu", [*a, *out], reference("LeakyRelu", x, alpha=0.25), {"alpha": 0.25}),
        ("AveragePool", [*a, *out], pooled, window | {"channels_last": 1}),
        ("GlobalAveragePool", [*a, *out], x.mean((2, 3), keepdims=True), {}),
        ("ReduceMean", [*a, *out], x.mean(1), {"axes": [1], "keepdims": 0}),
        ("Concat", [*out, *a, *b], np.concatenate([x, y], 2), {"axis": -2}),
        ("Where", [flags, *a, *b, *out], np.where(flags, x, y), {}),
    ]
    for op, inputs, real, attributes in rows:
        yield case("QLinear" + op, inputs, reference("QuantizeLinear", real, *out), **attributes)
    unit = parameters(1 / 256, 0)
    levels = reference("QuantizeLinear", reference("Softmax", x), *unit)
    yield case("QLinearSoftmax", [*a, *unit], levels, axis=-1, opset=13)

    w = [Fixed(r.whole(np.uint8, 5, 6)), Fixed(r(6) / 200 + 0.01), Fixed(r.whole(np.uint8, 6))]
    weights, bias = reference("DequantizeLinear", *w), r(6)
    inputs = [a[0], w[0], a[1], w[1], a[2], w[2], Fixed(bias)]
    yield case("MatMulIntegerToFloat", inputs, x @ weights + bias)
    rounded = reference(
        "DequantizeLinear", *Case("DynamicQuantizeLinear", [y], outputs=3).results()
    )
    yield case("DynamicQuantizeMatMul", [y, *w, Fixed(bias)], rounded @ weights + bias)
    q, k, v = (heads(part) for part in np.split(x[0] @ weights + bias, 3, -1))
    inputs = [plain(a[0])[0], w[0], Fixed(bias), a[1], w[1], None, a[2], w[2]]
    yield case("QAttention", inputs, attend(q, k, v), num_heads=2)
    offsets = r.whole(np.int32, 6, high=999)
    real = ((x[0, 0] @ weights + offsets * plain(a[1]) * w[1].array) / 2).astype(np.float32)
    inputs = [plain(a[0])[0, 0], *a[1:], Fixed(w[0].array.T), *w[1:], Fixed(offsets)]
    yield case("QGemm", inputs, real, transB=1, alpha=0.5)
    yield case("QGemm", inputs + out, reference("QuantizeLinear", real, *out), transB=1, alpha=0.5)


def pack(fields: Array, bits: int) -> Array:
    """Packs along the last axis, from the low end of each byte."""
    digits = np.unpackbits(fields[..., None], axis=-1, count=bits, bitorder="little")
    return np.packbits(digits.reshape(*fields.shape[:-1], -1), axis=-1, bitorder="little")


def block_quantized() -> Iterator[Case]:
    r = Random("block_quantized")
    x, scales, bias = r(2, 3, 40), r(7, 3) / 8, r(7)
    ids = np.array([[6, -2], [0, 3]])
    for bits, has_zeros in ((4, False), (4, True), (8, True), (2, False)):
        levels = r.whole(np.uint8, 7, 48, high=2**bits)
        zeros = r.whole(np.uint8, 7, 3, high=2**bits)
        centres = zeros.repeat(16, 1) if has_zeros else 2 ** (bits - 1)
        weights = (levels.astype(np.float32) - centres) * scales.repeat(16, 1)
        packed = pack(levels, bits)
        parameters = [Fixed(scales), Fixed(pack(zeros, bits)) if has_zeros else None]
        inputs = [x, Fixed(packed.reshape(7, 3, -1)), *parameters, None, Fixed(bias)]
        layout = {"bits": bits, "block_size": 16}
        yield case("MatMulNBits", inputs, x @ weights[:, :40].T + bias, K=40, N=7, **layout)
        yield case(
            "GatherBlockQuantized", [Fixed(packed), ids, *parameters], weights[ids], **layout
        )
    table = r.whole(ml_dtypes.int4, 7, 40, low=-8, high=8)
    weights = reference("DequantizeLinear", table, scales, block_size=16)
    inputs = [Fixed(table), ids, Fixed(scales)]
    yield case("GatherBlockQuantized", inputs, weights[:, ids], block_size=16, gather_axis=1)


def bitsandbytes() -> Iterator[Case]:
    r = Random("bitsandbytes")
    fp4 = np.array([0, 1 / 16, 8, 12, 4, 6, 2, 3]) / 12
    # NF4's codes are quantiles of the normal distribution.
    quantile, edge = np.vectorize(NormalDist().inv_cdf), 0.9677083
    sides = [-quantile(np.linspace(edge, 0.5, 8)), quantile(np.linspace(0.5, edge, 9))[1:]]
    books = [np.concatenate([fp4, -fp4]), np.concatenate(sides) / quantile(edge)]
    for quant_type, (n, k) in ((0, (7, 9)), (1, (7, 9)), (1, (80, 128))):
        x, largest = r(2, 3, k), r(-(-n * k // 16)) / 4
        packed = r.whole(np.uint8, -(-n * k // 2))
        codes = np.stack([packed >> 4, packed & 15], 1).ravel()[: n * k]
        weights = (books[quant_type][codes] * largest.repeat(16)[: n * k]).reshape(n, k)
        y = x @ weights.T.astype(np.float32)
        inputs: list[Input] = [x, Fixed(packed), Fixed(largest)]
        yield case("MatMulBnb4", inputs, y, K=k, N=n, block_size=16, quant_type=quant_type)


def rounded(x: Array) -> Any:
    level, scale, zero = Case("DynamicQuantizeLinear", [x], outputs=3).results()
    return (level.astype(np.float32) - zero) * scale


def quantized_lstm() -> Iterator[Case]:
    r = Random("quantized_lstm")
    x, bias, h0, c0 = r(3, 2, 5), r(2, 32), r(2, 2, 4), r(2, 2, 4)
    for dtype, shape in ((np.int8, (2, 16)), (np.uint8, (2,))):
        levels = [r.whole(dtype, 2, depth, 16, high=64) for depth in (5, 4)]
        scale, zero = (r(*shape) + 2) / 200, np.full(shape, 0 if dtype is np.int8 else 50, dtype)
        w, u = ((q.astype("f") - zero.reshape(2, 1, -1)) * scale.reshape(2, 1, -1) for q in levels)
        y, h, c = np.zeros((3, 2, 2, 4), np.float32), h0.copy(), c0.copy()
        for d, times in enumerate([(0, 1, 2), (2, 1, 0)]):
            for t in times:
                sums = rounded(x)[t] @ w[d] + rounded(h[d]) @ u[d] + bias[d, :16] + bias[d, 16:]
                enter, leave, keep, _ = np.split(1 / (1 + np.exp(-sums)), 4, 1)
                c[d] = keep * c[d] + enter * np.tanh(sums[:, 12:])
                y[t, d] = h[d] = leave * np.tanh(c[d])
        parameters = [Fixed(scale), Fixed(zero)] * 2
        inputs = [x, *map(Fixed, levels), Fixed(bias), None, h0, c0, None, *parameters]
        yield case("DynamicQuantizeLSTM", inputs, y, h, c, hidden_size=4, direction="bidirectional")


FAMILIES = (
    fused,
    multi_head_attention,
    group_query_attention,
    quantized,
    block_quantized,
    bitsandbytes,
    quantized_lstm,
)
