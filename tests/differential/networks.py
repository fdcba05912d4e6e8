"""The patterns that passes and kernels look for, and near misses of them."""

import math
from typing import Any

import numpy as np

from tests.differential.graph import Graph, Size, Value, fixed, require, times
from tests.differential.tensors import (
    activate,
    pad,
    partner,
    reshape,
    single,
    slice_,
    some_axis,
    transpose,
    wide,
)

_CHANNELS = (1, 2, 3, 4, 5, 8, 12, 16, 16, 17, 20, 24, 32, 33, 40)


def image_shape(g: Graph) -> list[Size]:
    rank = g.choice(1, 2, 2, 2, 2, 2, 3)
    sizes = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 13, 15, 18, 23)[: 6 if rank == 3 else None]
    symbolic = g.choice(0, 0.8)
    batch = g.size(1, 1, 1, 1, 1, 2, 2, 3, *([0] if g.chance(0.2) else []), symbolic=0.5)
    return [batch, g.choice(*_CHANNELS), *(g.size(*sizes, symbolic=symbolic) for _ in range(rank))]


def image(g: Graph) -> Value:
    def suits(v: Value) -> bool:
        return 3 <= v.rank <= 5 and v.dtype == np.float32 and v.shape[1] in range(1, 100)

    if known := g.find(suits):
        return known
    shape = image_shape(g)
    if g.chance(0.5):
        return g.input(shape)
    last = len(shape) - 1
    return g.op(
        "Transpose", g.input([shape[0], *shape[2:], shape[1]]), perm=[0, last, *range(1, last)]
    )


def window(g: Graph, rank: int, dilated: bool = True) -> dict[str, Any]:
    def per_axis(*options: int) -> list[int]:
        return (
            [g.choice(*options)] * rank
            if g.chance(0.6)
            else [g.choice(*options) for _ in range(rank)]
        )

    kernel = per_axis(1, 1, 2, 3, 3, 3, *([4, 5, 7] if rank < 3 else []))
    pads = [k // 2 for k in kernel] * 2
    if g.chance(0.4):
        pads = [g.random.randrange(k) for k in kernel * 2]
    attributes = {"kernel_shape": kernel, "pads": pads, "strides": per_axis(1, 1, 1, 1, 2, 2, 3)}
    return attributes | ({"dilations": per_axis(1, 2, 3)} if dilated and g.chance(0.2) else {})


def conv_form(g: Graph, x: Value) -> tuple[list[int], dict[str, Any]]:
    """The shape of a convolution's weights, and its attributes."""
    channels = fixed(x.shape[1])
    attributes = window(g, x.rank - 2)
    divisors = [d for d in range(1, channels + 1) if channels % d == 0]
    groups = g.choice(1, 1, 1, channels, channels, g.choice(*divisors))
    each = g.choice(*_CHANNELS) if groups == 1 else g.choice(1, 1, 1, 2, channels // groups)
    shape = [groups * each, channels // groups, *attributes["kernel_shape"]]
    return shape, attributes | {"group": groups}


def finish(g: Graph, y: Value) -> Value:
    while y.dtype.kind == "f" and g.chance(0.45):
        y = activate(g, y)
    if g.chance(0.2):  # Movement that may join the epilogue, or the next product's operand.
        with g.attempt():
            y = g.choice(transpose, reshape, slice_, pad)(g)
    return y


def _convolve(g: Graph, x: Value, shape: list[int], attributes: dict[str, Any]) -> Value:
    require(x.dtype == np.float32 and all(shape))
    weights = g.weights(shape, scale=math.prod(shape[1:]) ** -0.5)
    bias = [g.weights(shape[:1])] if g.chance(0.6) else []
    return finish(g, g.op("Conv", x, weights, *bias, **attributes))


def conv(g: Graph) -> Value:
    x = image(g)
    if g.chance(0.15):
        sides = [[0, 0, *(g.choice(0, 1, 2) for _ in x.shape[2:])] for _ in range(2)]
        x = g.op("Pad", x, g.ints(*sides[0], *sides[1]))
    return _convolve(g, x, *conv_form(g, x))


def winograd(g: Graph) -> Value:
    x = image(g)
    require(x.rank == 4)
    if fixed(x.shape[1]) < 16:
        x = _convolve(g, x, [g.choice(16, 19, 32), fixed(x.shape[1]), 1, 1], {})
        require(x.rank == 4)
    attributes = {"pads": [1] * 4 if g.chance(0.6) else [g.choice(0, 1, 2, 3) for _ in range(4)]}
    if g.chance(0.15):
        attributes |= {name: [2, 2] for name in ("strides", "dilations") if g.chance(0.7)}
    filters = g.choice(fixed(x.shape[1]), 16, 17, 24, 35, 48)
    return _convolve(g, x, [filters, fixed(x.shape[1]), 3, 3], attributes)


def line_form(g: Graph) -> tuple[list[Size], list[int], dict[str, Any]]:
    """An input, weights and attributes about large enough for Winograd's method along one axis."""
    channels, groups = g.choice(8, 16, 17, 24, 32), g.choice(1, 1, 1, 2)
    across = [g.size(3, 5, 9)] if g.chance(0.4) else []
    length = g.size(*((13, 22, 31) if across else (45, 64, 99, 230)))
    kernel = [g.choice(2, 3, 3, 3, 4, 5, 7, 11), *(g.choice(1, 3) for _ in across)]
    if across and g.chance(0.2):
        kernel, length, across = [1, kernel[0]], across[0], [length]
    return (
        [g.size(1, 1, 2), channels * groups, length, *across],
        [g.choice(16, 19, 32) * groups, channels, *kernel],
        {
            "group": groups,
            "pads": [g.choice(k // 2, k // 2, 0, k) for k in kernel * 2],
            "dilations": [g.choice(1, 1, 2, 3) for _ in kernel],
            "strides": [g.choice(*[1] * 9, 2), *(g.choice(1, 2) for _ in across)],
        },
    )


def line(g: Graph) -> Value:
    shape, weights, attributes = line_form(g)
    return _convolve(g, g.input(shape), weights, attributes)


def conv_transpose(g: Graph) -> Value:
    x = image(g)
    (filters, each, *kernel), attributes = conv_form(g, x)
    groups = attributes["group"]
    attributes["output_padding"] = [g.random.randrange(s) for s in attributes["strides"]]
    scale = (each * math.prod(kernel)) ** -0.5
    weights = g.weights([each * groups, filters // groups, *kernel], scale=scale)
    bias = [g.weights([filters])] if g.chance(0.5) else []
    return finish(g, g.op("ConvTranspose", x, weights, *bias, **attributes))


def pool(g: Graph) -> Value:
    x = image(g)
    op = g.choice("MaxPool", "AveragePool")
    attributes = window(g, x.rank - 2, op == "MaxPool" or g.opset >= 19)
    if op == "AveragePool":
        attributes["count_include_pad"] = g.choice(0, 1)
    return finish(g, g.op(op, x, ceil_mode=g.choice(0, 0, 1), **attributes))


def excite(g: Graph) -> Value:
    x = image(g)
    require(all(array.size for array in x.arrays))
    channels = fixed(x.shape[1])
    shape = [channels, channels, *[1] * (x.rank - 2)]
    return g.op("Mul", x, _convolve(g, g.op("GlobalAveragePool", x), shape, {}))


def branches(g: Graph) -> Value:
    """Layers joined along their channels, side by side or each after the join before."""
    x = image(g)
    for _ in range(g.choice(1, 1, 2, 3)):
        parts = [x] if g.chance(0.6) else []
        while len(parts) < 2 or g.chance(0.3):
            y = activate(g, x) if g.chance(0.6) else x
            size = g.choice(1, 3)
            shape = [g.choice(*_CHANNELS[-9:]), fixed(x.shape[1]), *[size] * (x.rank - 2)]
            parts.append(_convolve(g, y, shape, {"pads": [size // 2] * 2 * (x.rank - 2)}))
        require(all((part.dtype, part.rank) == (x.dtype, x.rank) for part in parts))
        g.random.shuffle(parts)
        x = g.op("Concat", *parts, axis=1)
    return x


def _enlarge(g: Graph, x: Value, factors: list[int]) -> Value:
    scales = g.constant([1, 1, *factors], np.float32)
    mode = g.choice("nearest", "nearest", "linear")
    require(all(0 not in array.shape[2:] for array in x.arrays))
    return g.op("Resize", x, g.constant([], np.float32), scales, mode=mode)


def resize(g: Graph) -> Value:
    x = image(g)
    if g.chance(0.5):
        return _enlarge(g, x, [g.choice(1, 2, 2, 3) for _ in x.shape[2:]])
    sizes = [fixed(size) for size in x.shape[2:]]
    factors = [g.choice(*(f for f in (2, 3, 4) if size % f == 0), 1) for size in sizes]
    coarse = g.input([*x.shape[:2], *(s // f for s, f in zip(sizes, factors, strict=True))])
    return g.op("Add", x, _enlarge(g, coarse, factors))


def _shuffle(g: Graph, x: Value, groups: int) -> Value:
    batch, channels, *rest = x.shape
    y = g.reshape(x, [batch, groups, fixed(channels) // groups, *rest])
    return g.reshape(g.op("Transpose", y, perm=[0, 2, 1, *range(3, y.rank)]), x.shape)


def shuffle(g: Graph) -> Value:
    x = image(g)
    channels = x.shape[1]
    if x.rank == 4 and fixed(channels) % 4 == 0 and g.chance(0.4):
        return g.op("DepthToSpace", x, blocksize=2, mode=g.choice("DCR", "CRD"))
    return _shuffle(g, x, g.choice(*(d for d in (2, 3, 4) if fixed(channels) % d == 0)))


def shuffle_unit(g: Graph) -> Value:
    x = image(g)
    groups, ones = g.choice(2, 2, 3, 4), [1] * (x.rank - 2)
    channels = groups * g.choice(15, 16, 17, 32, 16 * groups)
    x = g.op("Conv", x, g.weights([channels, fixed(x.shape[1]), *ones], scale=0.3))
    x = _shuffle(g, x, groups)
    if g.chance(0.3):
        start = g.choice(0, 1, groups, channels // 2)
        x = g.op("Slice", x, g.ints(start), g.ints(channels), g.ints(1))
    channels = fixed(x.shape[1])
    if g.chance(0.6):
        taps = g.weights([channels, 1, *(3 for _ in ones)], scale=0.3)
        strides = [g.choice(1, 2) for _ in ones]
        bias = g.weights([channels])
        x = g.op("Conv", x, taps, bias, group=channels, pads=ones * 2, strides=strides)
        x = activate(g, x) if g.chance(0.3) else x
    parts = g.choice(1, groups) if channels % groups == 0 else 1
    return _convolve(g, x, [parts * g.choice(3, 17), channels // parts, *ones], {"group": parts})


def normalize_channels(g: Graph) -> Value:
    x = image(g)
    channels = fixed(x.shape[1])
    scale, bias, mean = (g.weights([channels]) for _ in range(3))
    if g.opset >= 14 and g.chance(0.6):
        variance = g.constant(g.numbers.uniform(0.5, 2, channels), np.float32)
        return finish(g, g.op("BatchNormalization", x, scale, bias, mean, variance))
    require(all(array.size for array in x.arrays))
    return finish(g, g.op("InstanceNormalization", x, scale, bias))


def depth_scale(depth: Size) -> float:
    return float(max(np.max(depth), 1) ** -0.5)


def _swap_last(g: Graph, x: Value) -> Value:
    return g.op("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])


def project(g: Graph, x: Value, columns: Size) -> Value:
    depth = x.shape[-1]
    return g.op("MatMul", x, g.weights([depth, columns], x.dtype, depth_scale(depth)))


def siblings(g: Graph) -> Value:
    """Products of one input, which may become one if all that reads them can follow."""
    x = g.input([*(g.size(1, 2, 7, 13) for _ in range(g.choice(1, 2))), g.choice(64, 70)])
    widths = g.choice([64], [32, 64], [32, 40, 64])
    has_bias, parts = g.chance(0.5), []
    for _ in range(g.choice(2, 3, 3, 4)):
        y = project(g, x, g.choice(*widths))
        parts.append(g.op("Add", y, g.weights(y.shape[-1:])) if has_bias else y)
    for y in parts:
        if g.chance(0.5):
            y = g.reshape(y, [*y.shape[:-1], 4, fixed(y.shape[-1]) // 4])
        g.visible.append(y)
        g.choice(slice_, transpose, softmax, softmax, normalize_rows)(g)
    return g.visible[-1]


def matmul(g: Graph) -> Value:
    x = wide(g, 1)
    depth, columns = x.shape[-1], g.any_size(0.15)
    batch = [size if g.chance(0.7) else 1 for size in x.shape[:-2]] if g.chance(0.3) else []
    kind = g.choice("plain", "plain", "plain", "transposed", "left", "vector", "self")

    def weights(*shape: Size) -> Value:
        return g.weights(shape, x.dtype, depth_scale(depth))

    if kind == "vector":
        return finish(g, g.op("MatMul", x, weights(depth)))
    if kind == "left":
        return finish(g, g.op("MatMul", weights(*batch, columns, x.shape[-2:][0]), x))
    if kind == "self":
        require(x.rank >= 2)
        right = _swap_last(g, x)
    elif kind == "transposed":
        right = _swap_last(g, weights(*batch, columns, depth))
    else:
        right = weights(*batch, depth, columns)
    return finish(g, g.op("MatMul", x, right))


def gemm(g: Graph) -> Value:
    x = g.pick(1, "f")
    x = x if x.rank == 2 else g.op("Flatten", x, axis=g.choice(1, x.rank - 1))
    flip_a, flip_b = g.choice(0, 0, 1), g.choice(0, 1)
    rows, depth = x.shape[::-1] if flip_a else x.shape
    columns = g.any_size(0.1)
    weights = g.weights(
        [columns, depth] if flip_b else [depth, columns], x.dtype, depth_scale(depth)
    )
    bias = g.weights(g.choice([columns], [rows, 1], [rows, columns], []), x.dtype)
    factors = {"alpha": g.choice(1.0, 0.5), "beta": g.choice(1.0, -2.0)}
    return finish(g, g.op("Gemm", x, weights, bias, transA=flip_a, transB=flip_b, **factors))


def einsum(g: Graph) -> Value:
    require(g.opset >= 12)
    x = single(g, 2)
    own = "abcdefgh"[: x.rank]
    sizes = dict(zip(own, x.shape, strict=False)) | {"z": g.any_size()}
    other = g.random.sample(list(sizes), g.random.randint(1, 3))
    kept = [c for c in sorted({*own, *other}) if g.chance(0.4 if c in own and c in other else 0.95)]
    g.random.shuffle(kept)
    weights = g.weights([sizes[c] for c in other], scale=0.3)
    return g.op("Einsum", x, weights, equation=f"{own},{''.join(other)}->{''.join(kept)}")


def _softmax(g: Graph, x: Value, axis: int) -> Value:
    if g.chance(0.7):
        return g.op("Softmax", x, axis=axis if g.opset >= 13 else -1)
    require(all(array.size for array in x.arrays))
    exp = g.op("Exp", g.op("Sub", x, g.with_axes("ReduceMax", x, [axis])))
    return g.op("Div", exp, g.with_axes("ReduceSum", exp, [g.choice(axis, axis, some_axis(g, x))]))


def softmax(g: Graph) -> Value:
    x = g.pick(1, "f")
    if g.chance(0.2):
        return g.op("LogSoftmax", x, axis=-1)
    return _softmax(g, x, g.choice(-1, some_axis(g, x)))


def normalize_rows(g: Graph) -> Value:
    x = single(g, 1)
    require(all(array.shape[-1] for array in x.arrays))
    if g.opset >= 17 and g.chance(0.5):
        axis = g.choice(-1, -1, some_axis(g, x))
        scale, bias = (g.weights(x.shape[axis:]) for _ in range(2))
        return g.op("LayerNormalization", x, scale, bias, axis=axis)
    axes = [g.choice(-1, -1, some_axis(g, x))]
    if g.chance(0.6):
        x = g.op("Sub", x, g.with_axes("ReduceMean", x, axes))
    square = g.op("Mul", x, x) if g.chance(0.5) else g.op("Pow", x, g.constant(2, np.float32))
    variance = g.op("Add", g.with_axes("ReduceMean", square, axes), g.constant(0.01, np.float32))
    y = g.op("Div", x, g.op("Sqrt", variance))
    return g.op("Mul", y, partner(g, y))


def attention(g: Graph) -> Value:
    lengths = (1, 2, 5, 7, 16, 23, 24, 25, 37, 50)
    x = g.find(lambda v: v.rank == 3 and v.dtype == np.float32)
    x = x or g.input([g.size(1, 1, 2, 3), g.size(*lengths, symbolic=0.7), g.choice(4, 16, 19)])
    heads, width = g.choice(1, 2, 3), g.choice(1, 3, 4, 8, 16, 20)
    if g.chance(0.3):  # Projections that fill whole panels may be merged.
        heads, width, x = g.choice(2, 4), 16, project(g, x, 64)
    memory = x if g.chance(0.6) else g.input([x.shape[0], g.size(*lengths), 8])

    def to_heads(source: Value, perm: list[int]) -> Value:
        y = g.reshape(project(g, source, heads * width), [*source.shape[:2], heads, width])
        return g.op("Transpose", y, perm=perm)

    keys, values = to_heads(memory, [0, 2, 3, 1]), to_heads(memory, [0, 2, 1, 3])
    if g.chance(0.3):
        past = g.size(0, 1, 3, 9, symbolic=0.9)
        keys = g.op("Concat", g.input([x.shape[0], heads, width, past]), keys, axis=3)
        values = g.op("Concat", g.input([x.shape[0], heads, past, width]), values, axis=2)
    scores = g.op("MatMul", to_heads(x, [0, 2, 1, 3]), keys)
    scores = g.op("Mul", scores, g.constant(depth_scale(width), np.float32))
    if g.chance(0.3):
        scores = g.op("Add", scores, partner(g, scores))
    elif g.chance(0.4):
        scores = g.op("Where", g.input(scores.shape[2:], bool), scores, g.constant(-30, np.float32))
    y = g.op("MatMul", _softmax(g, scores, g.choice(-1, -1, -1, -2)), values)
    y = g.op("Transpose", y, perm=[0, 2, 1, 3])
    return g.reshape(y, [*x.shape[:2], times(heads, width)])


IMAGE_PATTERNS = [conv, conv, conv, conv, winograd, winograd, conv_transpose, pool, pool, excite]
IMAGE_PATTERNS += [line, branches, resize, shuffle, shuffle_unit, normalize_channels]
ROW_PATTERNS = [matmul, matmul, matmul, gemm, einsum, softmax, normalize_rows, attention, siblings]
