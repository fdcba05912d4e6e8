"""Convolution, pooling and resampling."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from tests.operators.case import Array, Case, Fixed, Random, floats, ints, reference


def convolutions() -> Iterator[Case]:
    r = Random("convolutions")
    attributes: dict[str, Any]
    for x, w, attributes in (
        ((2, 6, 7, 8), (4, 3, 3, 2), {"group": 2, "pads": [2, 0, 1, 3], "dilations": [2, 1]}),
        ((1, 5, 6, 7), (10, 1, 3, 3), {"group": 5, "strides": [2, 3], "pads": [1, 1, 1, 1]}),
        ((2, 2, 4, 5, 3), (3, 2, 2, 3, 1), {"strides": [1, 2, 2]}),
        ((1, 3, 9), (2, 3, 4), {"pads": [5, 5]}),
    ):
        yield Case("Conv", [r(*x), Fixed(r(*w)), Fixed(r(w[0]))], attributes)
    x1, w1 = r(1, 2, 8, 7), r(3, 2, 3, 4)
    for mode, pads in (("SAME_UPPER", [0, 1, 1, 2]), ("SAME_LOWER", [1, 2, 0, 1])):
        y = reference("Conv", x1, w1, strides=[2, 2], pads=pads)
        yield Case("Conv", [x1, w1], {"auto_pad": mode, "strides": [2, 2]}, [y])
    yield Case("Conv", [r(0, 2, 5), Fixed(r(3, 2, 2))], {}, [r(0, 3, 4)])
    yield Case(
        "DeformConv",
        [r(2, 4, 5, 6), Fixed(r(6, 2, 2, 3)), r(2, 24, 3, 4) * 3, r(6), r(2, 12, 3, 4)],
        {"group": 2, "offset_group": 2, "strides": [2, 1], "pads": [1, 0, 1, 0]},
    )
    sliding = {"strides": [2, 3], "dilations": [2, 1], "pads": [1, 0, 1, 2]}
    yield Case("Col2Im", [r(2, 12, 6), ints(6, 5), ints(2, 3)], sliding)


def scatter_kernels(x: Array, w: Array, a: dict[str, Any]) -> Array:
    """A two-dimensional ConvTranspose, by its definition."""
    (s0, s1), (d0, d1), pads = a["strides"], a["dilations"], a["pads"]
    batch, _, height, width = x.shape
    spans = [(height - 1) * s0 + 1, (width - 1) * s1 + 1]
    whole = np.add(spans, (np.array(w.shape[2:]) - 1) * [d0, d1]) + a["output_padding"]
    y = np.zeros((batch, a["group"], w.shape[1], *whole), np.float32)
    images = x.reshape(batch, a["group"], -1, height, width)
    for i, j in np.ndindex(*w.shape[2:]):
        taps = w[:, :, i, j].reshape(a["group"], -1, w.shape[1])
        places = y[..., i * d0 : i * d0 + spans[0] : s0, j * d1 : j * d1 + spans[1] : s1]
        places += np.einsum("ngchw,gcm->ngmhw", images, taps)
    y = y.reshape(batch, -1, *whole)
    return y[..., pads[0] : whole[0] - pads[2], pads[1] : whole[1] - pads[3]]


def transposed_convolutions() -> Iterator[Case]:
    r = Random("transposed_convolutions")
    names = ("strides", "dilations", "pads", "output_padding", "group")
    for kernel, *values in (
        ((4, 2), [2, 2], [1, 1], [1, 0, 1, 0], [0, 0], 1),
        ((3, 5), [2, 3], [1, 1], [1, 4, 1, 0], [1, 2], 2),
        ((3, 3), [1, 3], [2, 2], [2, 0, 1, 1], [0, 1], 4),
        ((2, 4), [4, 4], [1, 6], [0, 3, 0, 5], [3, 0], 1),
        ((1, 4), [2, 5], [1, 3], [0, 0, 0, 0], [0, 0], 2),
    ):
        attributes = dict(zip(names, values, strict=True))
        x, w = r(2, 4, 3, 4), r(4, 3, *kernel)
        yield Case("ConvTranspose", [x, Fixed(w)], attributes, [scatter_kernels(x, w, attributes)])
    for mode in ("SAME_UPPER", "SAME_LOWER"):
        inputs = [r(1, 2, 5), r(2, 3, 5), r(3)]
        yield Case("ConvTranspose", inputs, {"auto_pad": mode, "strides": [2]})


def pooling() -> Iterator[Case]:
    r = Random("pooling")
    x = r(2, 3, 7, 8)
    window = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 2, 1], "dilations": [1, 2]}
    largest = reference("MaxPool", x, **window)
    positions = np.vectorize(lambda value: np.flatnonzero(x == value)[0])(largest)
    yield Case("MaxPool", [x], window, [largest, positions])
    n, c, h, w = np.unravel_index(positions, x.shape)
    columns = np.asarray(np.ravel_multi_index((n, c, w, h), (2, 3, 8, 7)))
    yield Case("MaxPool", [x], window | {"storage_order": 1}, [largest, columns])
    halving = {"kernel_shape": [2, 2], "strides": [2, 2]}
    peaks = reference("MaxPool", x, **halving)
    places = np.vectorize(lambda value: np.flatnonzero(x == value)[0])(peaks)
    yield Case("MaxUnpool", [peaks, places, ints(*x.shape)], halving, [x * np.isin(x, peaks)])
    levels = r.whole(np.int8, 1, 2, 7, 8, low=-128, high=0)
    pooled = reference("MaxPool", levels.astype(np.float32), **window).astype(np.int8)
    yield Case("MaxPool", [levels], window, [pooled])
    for include in (0, 1):
        yield Case("AveragePool", [x], window | {"count_include_pad": include})
    yield Case("AveragePool", [x], {"kernel_shape": [3, 3], "auto_pad": "SAME_LOWER"})
    row = np.arange(6, dtype=np.float32).reshape(1, 1, 6)
    overhang = {"kernel_shape": [3], "strides": [2], "ceil_mode": 1, "count_include_pad": 1}
    yield Case("AveragePool", [row], overhang, [np.array([[[1, 3, 4.5]]], np.float32)])
    cubes = (np.abs(x) ** 3).sum((2, 3), keepdims=True) ** np.float32(1 / 3)
    yield Case("GlobalLpPool", [x], {"p": 3}, [cubes], opset=2)
    yield Case("GlobalAveragePool", [r(2, 3, 5)])
    yield Case("SpaceToDepth", [r(2, 3, 4, 6)], {"blocksize": 2, "mode": "CRD"}, opset=28)


def resizing() -> Iterator[Case]:
    r = Random("resizing")
    x = r(2, 2, 5, 7)
    transform = "coordinate_transformation_mode"
    modes = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric")
    for mode, coordinates in zip(("linear", "cubic", "nearest", "linear"), modes, strict=True):
        attributes = {"mode": mode, transform: coordinates}
        yield Case("Resize", [x, None, floats(1, 1, 1.75, 0.65)], attributes)
    for mode in ("nearest", "linear", "cubic"):
        attributes = {"mode": mode, transform: "align_corners"}
        yield Case("Resize", [x, None, None, ints(2, 2, 9, 3)], attributes)
        yield Case("Resize", [x, None, floats(1, 1, 0.25, 1.5)], attributes)
    for rounding, coordinates in product(("floor", "round_prefer_floor", "ceil"), modes[::3]):
        attributes = {"nearest_mode": rounding, transform: coordinates}
        yield Case("Resize", [x, None, floats(1, 1, 2, 3)], attributes)
    for mode, exclude in (("linear", 1), ("cubic", 0)):
        smooth = {"mode": mode, "antialias": 1, "exclude_outside": exclude, "axes": [3, 2]}
        yield Case("Resize", [x, None, None, ints(2, 8)], smooth)
    fitting = {"axes": [2, 3], "keep_aspect_ratio_policy": "not_larger"}
    yield Case("Resize", [x, None, None, ints(4, 20)], fitting)
    cropping = {"mode": "linear", transform: "tf_crop_and_resize", "extrapolation_value": 9.0}
    roi = floats(0, 0, -0.3, 0.2, 1, 1, 0.8, 1.5)
    yield Case("Resize", [x, roi, None, ints(2, 2, 5, 4)], cropping)
    yield Case("Resize", [x, roi, floats(1, 1, 1.5, 0.5)], cropping)
    yield Case(
        "Resize", [r.whole(np.uint8, 1, 1, 4, 4), None, floats(1, 1, 2, 2)], {"mode": "cubic"}
    )
    legacy = reference(
        "Resize", x, None, floats(1, 1, 2, 3), mode="linear", **{transform: modes[3]}
    )
    yield Case("Resize", [x, floats(1, 1, 2, 3)], {"mode": "linear"}, [legacy], opset=10)
    first = {"mode": "bilinear", "height_scale": 2.0, "width_scale": 3.0}
    yield Case("Upsample", [x], first, [legacy], opset=1)
    yield Case("Upsample", [x], {"scales": [1.0, 1.0, 1.0, 2.0]}, [x.repeat(2, 3)], opset=7)


def sampling() -> Iterator[Case]:
    r = Random("sampling")
    choices = product(("linear", "nearest", "cubic"), ("zeros", "border", "reflection"))
    for k, (mode, padding) in enumerate(choices):
        attributes = {"mode": mode, "padding_mode": padding, "align_corners": k % 2}
        x, grid = r(2, 2, 5, 5), r(2, 3, 4, 2) * 3.5
        y = reference("GridSample", x, grid, **attributes)
        if (mode, padding) == ("cubic", "border"):
            # Each tap is clamped, as in PyTorch; onnx.reference clamps the point.
            wide = np.pad(x, ((0, 0), (0, 0), (10, 10), (10, 10)), "edge")
            y = reference("GridSample", wide, grid / 6, **attributes)
        yield Case("GridSample", [x, grid], attributes, [y])
    yield Case("GridSample", [r(1, 2, 6), r(1, 9, 1) * 1.5])
    for padding in ("zeros", "border"):
        many_channels = [r(2, 11, 4, 5), r(2, 3, 7, 2) * 1.5]
        yield Case("GridSample", many_channels, {"padding_mode": padding})
    yield Case("AffineGrid", [r(2, 2, 3), ints(2, 1, 3, 5)], {"align_corners": 1})


FAMILIES = (convolutions, transposed_convolutions, pooling, resizing, sampling)
