"""Patterns of element-wise, movement, indexing and reducing operators."""

import numpy as np

from tests.differential.graph import Graph, Size, Value, fixed, require, times


def partner(g: Graph, x: Value) -> Value:
    """A value of the same type that broadcasts to the shape of `x`."""

    def suits(v: Value) -> bool:
        sizes = zip(v.shape[::-1], x.shape[::-1], strict=False)
        fits = v.rank <= x.rank and all(a in (1, b) for a, b in sizes)
        return v is not x and v.dtype == x.dtype and fits

    if g.chance(0.5) and (known := g.find(suits)):
        return known
    if g.chance(0.2):
        return g.input(x.shape, x.dtype)
    shape = x.shape[g.random.randint(0, x.rank) :] if g.chance(0.5) else x.shape
    return g.weights([size if g.chance(0.5) else 1 for size in shape], x.dtype)


def some_axis(g: Graph, x: Value) -> int:
    return g.random.randrange(-x.rank, x.rank)


def wide(g: Graph, least_rank: int = 0) -> Value:
    """A value of a type that arithmetic takes in every opset."""
    x = g.pick(least_rank)
    return x if x.dtype.itemsize >= 4 else g.cast(x, g.choice(np.float32, np.int32))


def single(g: Graph, least_rank: int = 0) -> Value:
    x = g.pick(least_rank, "f")
    return x if x.dtype == np.float32 else g.cast(x, np.float32)


def activate(g: Graph, x: Value) -> Value:
    """Keeps the shape and the type, which is a float."""
    kind = g.choice("plain", "plain", "plain", "clip", "gated", "gelu", "positive", "residual")
    if kind == "clip":
        return g.op("Clip", x, g.constant(g.choice(0, -1), x.dtype), g.constant(1.5, x.dtype))
    if kind == "gated":
        return g.op("Mul", x, g.op(g.choice("Sigmoid", "HardSigmoid"), x))
    if kind == "gelu":
        erf = g.op("Erf", g.op("Div", x, g.constant(2**0.5, x.dtype)))
        return g.op("Mul", x, g.op("Add", erf, g.constant(1, x.dtype)))
    if kind == "positive":
        above = g.op("Add", g.op("Abs", x), g.constant(0.5, x.dtype))
        return g.op(g.choice("Sqrt", "Log", "Reciprocal"), above)
    if kind == "residual":
        return g.op(g.choice("Add", "Add", "Mul", "PRelu"), x, partner(g, x))
    rare = ["Exp", "Sin", "Cos", "Softplus", "Elu", "Neg", "Floor", "Round", "Sign", "Identity"]
    return g.op(g.choice("Relu", "Relu", "LeakyRelu", "Tanh", "Sigmoid", g.choice(*rare)), x)


def unary(g: Graph) -> Value:
    return activate(g, g.pick(0, "f"))


def binary(g: Graph) -> Value:
    x = wide(g) if g.opset < 14 else g.pick(0, "fiu")
    if x.dtype.kind != "f" and g.chance(0.3):
        divisor = g.constant(g.choice(2, 3, 8, -3 if x.dtype.kind == "i" else 5), x.dtype)
        return g.op(g.choice("Div", "Mod"), x, divisor)
    operands = [x, x if g.chance(0.1) else partner(g, x)]
    g.random.shuffle(operands)
    extremes = ["Min", "Max"] if g.opset >= 13 or x.dtype.kind == "f" else []
    return g.op(g.choice("Add", "Add", "Sub", "Mul", *extremes), *operands)


def outer(g: Graph) -> Value:
    """Both operands are broadcast."""
    x = wide(g)
    shape = [g.any_size() if size == 1 else g.size(1) for size in [1, *x.shape]]
    return g.op(g.choice("Add", "Mul"), x, g.weights(shape, x.dtype))


def select(g: Graph) -> Value:
    x = wide(g)
    condition = g.op(g.choice("Less", "Greater", "Equal"), x, partner(g, x))
    if g.chance(0.3):
        condition = g.op(g.choice("And", "Or", "Xor"), condition, partner(g, condition))
    return g.op("Where", condition, x, partner(g, x))


def cast(g: Graph) -> Value:
    x = g.pick()
    narrow = [] if x.dtype.kind == "f" else [np.int8, np.uint8, np.int16, np.uint16]
    y = g.cast(x, g.choice(np.float16, np.float32, np.float64, np.int32, np.int64, bool, *narrow))
    return g.cast(y, np.float32) if y.dtype == np.float16 else y


def transpose(g: Graph) -> Value:
    x = g.pick(2)
    return g.op("Transpose", x, perm=g.random.sample(range(x.rank), x.rank))


def reshape(g: Graph) -> Value:
    x = g.pick(1)
    shape = x.shape
    k = g.random.randrange(x.rank)
    kind = g.choice("merge", "split", "split", "swap", "unit", "flatten")
    if kind == "flatten":
        return g.op("Flatten", x, axis=k)
    if kind == "unit":
        return g.with_axes("Squeeze" if shape[k] == 1 else "Unsqueeze", x, [k])
    if kind == "merge":
        shape[k : k + 2] = [times(*shape[k : k + 2])]
    elif kind == "swap":
        shape[k : k + 2] = shape[k : k + 2][::-1]
    else:
        size = fixed(shape[k])
        factor = g.choice(*(f for f in range(2, size) if size % f == 0))
        shape[k : k + 1] = [factor, size // factor]
    require(len(shape) <= 6)
    return g.reshape(x, shape)


def slice_(g: Graph) -> Value:
    x = g.pick(1)
    axes = g.random.sample(range(x.rank), min(x.rank, g.choice(1, 1, 2)))
    far = 2**63 - 1
    forward = [
        (0, far, 2),
        (1, far, 1),
        (0, -1, 1),
        (1, far, 3),
        (0, 1, 1),
        (-2, far, 1),
        (2, 7, 1),
    ]
    starts, ends, steps = zip(
        *(g.choice(*forward, (-1, -far, -1), (-1, 0, -2)) for _ in axes), strict=True
    )
    return g.op("Slice", x, g.ints(*starts), g.ints(*ends), g.ints(*axes), g.ints(*steps))


def pad(g: Graph) -> Value:
    x = wide(g, 1)
    mode = g.choice("constant", "constant", "constant", "edge", "reflect")
    amounts = [0, 0, 1, 1, 2, *([-1] if mode == "constant" else [])]
    padded = [g.chance(0.15 if x.rank > 2 and k < 2 else 0.7) for k in range(x.rank)]
    pads = g.ints(*(g.choice(*amounts) * on for on in padded * 2))
    fill = [g.constant(g.choice(0, -2), x.dtype)] if mode == "constant" and g.chance(0.4) else []
    return g.op("Pad", x, pads, *fill, mode=mode)


def concat(g: Graph) -> Value:
    x = g.pick(1)
    axis = g.choice(1 % x.rank, some_axis(g, x) % x.rank)

    def around(v: Value) -> list[Size]:
        return v.shape[:axis] + v.shape[axis + 1 :]

    parts = [x]
    for _ in range(g.choice(1, 1, 2, 3)):
        other = g.find(lambda v: (v.dtype, v.rank, around(v)) == (x.dtype, x.rank, around(x)))
        if other is None or g.chance(0.25):
            other = g.weights([*x.shape[:axis], g.any_size(), *x.shape[axis + 1 :]], x.dtype)
        parts.append(activate(g, other) if x.dtype.kind == "f" and g.chance(0.4) else other)
    g.random.shuffle(parts)
    return g.op("Concat", *parts, axis=axis)


def split(g: Graph) -> Value:
    x = g.pick(1)
    axis = some_axis(g, x)
    size = fixed(x.shape[axis])
    first = g.choice(size // 2, g.random.randint(0, size))
    if g.opset < 13:
        return g.several("Split", 2, x, axis=axis, split=[first, size - first])[0]
    return g.several("Split", 2, x, g.ints(first, size - first), axis=axis)[0]


def repeat(g: Graph) -> Value:
    x = g.pick(1)
    if g.chance(0.5):
        return g.op("Tile", x, g.ints(*(g.choice(1, 1, 2, 3) for _ in x.shape)))
    sizes = [g.choice(1, 3, 8) if size == 1 else 1 for size in [1, *x.shape]]
    return g.op("Expand", x, g.ints(*sizes))


def triangle(g: Graph) -> Value:
    require(g.opset >= 14)
    return g.op("Trilu", wide(g, 2), g.constant(g.choice(0, 1, -2), np.int64), upper=g.choice(0, 1))


def _indices(g: Graph, x: Value, axis: int, shape: list[Size]) -> Value:
    limit = min(array.shape[axis] for array in x.arrays)
    require(limit > 0)
    if all(isinstance(size, int) for size in shape) and g.chance(0.5):
        return g.constant(g.numbers.integers(-limit, limit, [fixed(size) for size in shape]))
    arrays = g.input(shape).arrays
    return g.feed([np.asarray(g.numbers.integers(-limit, limit, a.shape)) for a in arrays])


def gather(g: Graph) -> Value:
    x = g.pick(1)
    axis = some_axis(g, x)
    if g.chance(0.3):
        shape = x.shape
        shape[axis] = g.any_size()
        return g.op("GatherElements", x, _indices(g, x, axis, shape), axis=axis)
    shape = [g.any_size() for _ in range(g.choice(0, 1, 1, 2))]
    return g.op("Gather", x, _indices(g, x, axis, shape), axis=axis)


def look_up(g: Graph) -> Value:
    """Indexes a table by computed values."""
    x = wide(g)
    rows = g.choice(2, 5, 16)
    index = g.op("Mod", g.cast(x, np.int64), g.constant(rows, np.int64))
    return g.op("Gather", g.weights([rows, *g.choice([], [], [3], [16])]), index)


def scatter(g: Graph) -> Value:
    x = wide(g, 1)
    limit = min(len(array) for array in x.arrays)
    rows = g.random.sample(range(limit), g.random.randint(0, min(limit, 4)))
    attributes = {"reduction": "add"} if g.opset >= 16 and g.chance(0.5) else {}
    rows *= 2 if attributes else 1
    if g.chance(0.5):
        updates = g.op("Gather", x, g.ints(*rows[::-1]))
    else:
        updates = g.weights([len(rows), *x.shape[1:]], x.dtype)
    places = g.constant(np.reshape(rows, (-1, 1)), np.int64)
    return g.op("ScatterND", x, places, updates, **attributes)


def compress(g: Graph) -> Value:
    """Makes a size that depends on data."""
    x = wide(g, 1)
    axis = some_axis(g, x)
    mask = g.input([x.shape[axis]], bool)
    if g.chance(0.5):
        return g.op("Compress", x, mask, axis=axis)
    return g.op("Gather", x, g.with_axes("Squeeze", g.op("NonZero", mask), [0]), axis=axis)


def reduce(g: Graph) -> Value:
    x = wide(g, 1)
    axes = g.random.sample(range(x.rank), g.choice(1, 1, g.random.randint(1, x.rank)))
    floats = ["Mean", "Mean", "L1", "L2", "SumSquare", "Prod"] if x.dtype.kind == "f" else []
    op = "Reduce" + g.choice("Sum", "Sum", "Max", "Min", *floats)
    require("Sum" in op or all(array.size for array in x.arrays))
    y = g.with_axes(op, x, axes, keepdims=(keep := g.choice(0, 1)))
    return g.op(g.choice("Sub", "Mul"), x, y) if keep and g.chance(0.5) else y


def order(g: Graph) -> Value:
    x = wide(g, 1)
    axis = some_axis(g, x)
    kind = g.choice("ArgMax", "ArgMin", "CumSum", "TopK")
    if kind == "CumSum":
        along = g.constant(axis, np.int64)
        return g.op(kind, x, along, exclusive=g.choice(0, 1), reverse=g.choice(0, 1))
    require(all(array.size for array in x.arrays))
    if kind == "TopK":
        count = g.random.randint(1, min(array.shape[axis] for array in x.arrays))
        return g.several(kind, 2, x, g.ints(count), axis=axis)[0]
    return g.op(kind, x, axis=axis, keepdims=g.choice(0, 1))


PATTERNS = [unary, unary, binary, binary, outer, select, cast, transpose, transpose, reshape]
PATTERNS += [reshape, slice_, pad, concat, concat, split, repeat, triangle, gather, look_up]
PATTERNS += [scatter, compress, reduce, reduce, order]
