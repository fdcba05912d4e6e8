"""Single operators at the sizes that models use them."""

from collections.abc import Iterator

import numpy as np

from tests.operators.case import Case, Fixed, Random, floats, ints

Rows = Iterator[tuple[str, Case]]
r = Random("bench")


def _scalar(value: int) -> Fixed:
    return Fixed(np.array(value, np.int64))


def _elementwise() -> Rows:
    x = r(512, 1024)
    for op in ("Relu", "Sigmoid", "Tanh", "Erf", "Exp", "Sin", "Softplus", "Gelu"):
        yield "", Case(op, [x])
    yield "row", Case("Add", [x, Fixed(r(1024))])
    yield "column", Case("Div", [x, r(512, 1) + 2])
    yield "", Case("Pow", [x + 1, Fixed(np.array(1.7, np.float32))])
    yield "", Case("Where", [x > 0, x, r(512, 1024)])
    yield "f32", Case("Mod", [x * 1000, r(512, 1024) + 2], {"fmod": 1})
    for dtype in (np.int32, np.int64):
        whole = r.whole(dtype, 512, 1024, low=-(10**6), high=10**6)
        divisors = r.whole(dtype, 512, 1024, low=1, high=1000)
        yield dtype.__name__, Case("Mod", [whole, divisors])
        yield f"{dtype.__name__} by 7", Case("Mod", [whole, Fixed(np.array(7, dtype))])


def _reductions() -> Rows:
    x = r(64, 128, 256)
    for axis in range(3):
        yield f"axis {axis}", Case("CumSum", [x, _scalar(axis)])
        yield f"axis {axis}", Case("ReduceSum", [x, ints(axis)])
        yield f"axis {axis}", Case("ArgMax", [x], {"axis": axis})
        yield f"axis {axis}", Case("Softmax", [x], {"axis": axis})
    yield "long axis 0", Case("CumSum", [r(1024, 1024), _scalar(0)])
    yield "axes 0, 2", Case("ReduceMean", [x, ints(0, 2)], {"keepdims": 0})
    yield "axis 2", Case("ReduceMax", [x, ints(2)])
    yield "", Case("LayerNormalization", [x, Fixed(r(256)), Fixed(r(256))])
    yield "10 of 32000", Case("TopK", [r(8, 32000), ints(10)], outputs=2)
    limits = [ints(100), floats(0.5), floats(0.8)]
    yield "80 classes", Case("NonMaxSuppression", [r(1, 2000, 4), r(1, 80, 2000), *limits])


def _windows() -> Rows:
    images = {"256x20x20": r(1, 256, 20, 20), "3x256x256": r(1, 3, 256, 256)}
    for name, x in images.items():
        for size in (3, 5, 13):
            window = {"kernel_shape": [size] * 2, "pads": [size // 2] * 4}
            yield f"{size}x{size} on {name}", Case("MaxPool", [x], window)
        yield f"13x13 on {name}", Case("AveragePool", [x], window)
    blur = Fixed(r(3, 1, 11, 11))
    yield "11x11 depthwise on RGB", Case("Conv", [images["3x256x256"], blur], {"group": 3})
    x = r(1, 32, 64, 64)
    yield "3x3", Case("Conv", [x, Fixed(r(64, 32, 3, 3))], {"pads": [1] * 4})
    for mode in ("nearest", "linear"):
        yield mode, Case("Resize", [x, None, floats(1, 1, 2, 2)], {"mode": mode})
    yield "", Case("GridSample", [x, r(1, 64, 64, 2)])


def _products() -> Rows:
    for rows in (1, 128):
        yield f"{rows}x768x768", Case("MatMul", [r(rows, 768), Fixed(r(768, 768))])
    yield "4x4", Case("Det", [r(10000, 4, 4)])


def _movement() -> Rows:
    x = r(32, 128, 256)
    yield "", Case("Tile", [r(16, 64, 128), ints(2, 2, 2)])
    yield "outer axis", Case("Tile", [r(1, 4096, 3), ints(64, 1, 1)])
    yield "", Case("Expand", [r(32, 1, 256), ints(32, 128, 256)])
    yield "", Case("Slice", [x, ints(8, 16), ints(120, 240), ints(1, 2), ints(1, 1)])
    yield "step 2", Case("Slice", [x, ints(0), ints(256), ints(2), ints(2)])
    yield "", Case("Pad", [x, ints(0, 1, 1, 0, 1, 1)])
    yield "", Case("Transpose", [x], {"perm": [0, 2, 1]})
    yield "", Case("Concat", [x, r(32, 128, 64)], {"axis": 2})
    yield "rows", Case("Gather", [Fixed(r(8000, 256)), r.whole(np.int64, 2048, high=8000)])
    rows = r.whole(np.int64, 2048, 1, high=4096)
    yield "rows", Case("ScatterND", [r(4096, 256), rows, r(2048, 256)], {"reduction": "add"})
    places = r.whole(np.int64, 32, 128, 256, high=128)
    yield "", Case("ScatterElements", [x, places, x], {"axis": 1, "reduction": "max"})
    yield "sparse", Case("NonZero", [x > 0.98])
    yield "half", Case("NonZero", [x > 0])


def _tables() -> Rows:
    for name, spacing in (("dense", 1), ("sparse", 7919)):
        keys = [spacing * k for k in range(1000)]
        table = {"keys_int64s": keys, "values_int64s": keys[::-1]}
        x = r.whole(np.int64, 200_000, high=1100) * spacing
        yield name, Case("LabelEncoder", [x], table, domain="ai.onnx.ml", domain_opset=2)
    named = {"keys_strings": [f"word{k}" for k in range(1000)], "values_int64s": keys}
    words = np.array([f"word{k}" for k in r.whole(np.int64, 20_000, high=1100)], object)
    yield "strings", Case("LabelEncoder", [words], named, domain="ai.onnx.ml", domain_opset=2)
    x = r.whole(np.int64, 10_000, high=100)
    yield "", Case("OneHotEncoder", [x], {"cats_int64s": range(100)}, domain="ai.onnx.ml")
    yield "", Case("Unique", [r.whole(np.int64, 100_000, high=1000)])
    for samples in (1, 1000):
        yield f"{samples} of 32000", Case("Multinomial", [r(4, 32000)], {"sample_size": samples})


def rows() -> Rows:
    """Each case, with what tells it from the others of its operator."""
    for family in (_elementwise, _reductions, _windows, _products, _movement, _tables):
        yield from family()
