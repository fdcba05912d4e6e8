"""Element-wise operators, casts, reductions and products."""

from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper

from tests.operators.case import Array, Case, Fixed, Random, ints, reference


def elementwise() -> Iterator[Case]:
    r = Random("elementwise")
    x = r(2, 3, 4, 5)
    b = r(3, 4)
    yield Case("Sub", [x, b], {"broadcast": 1, "axis": 1}, [x - b[..., None]], opset=6)
    yield Case("Less", [x, x[0, 0, 0]], {"broadcast": 1}, [x < x[0, 0, 0]], opset=1)
    yield Case("Add", [r(3, 1, 5), r(4, 1)])
    yield Case("Mul", [r(0, 3), r()])
    yield Case("Max", [r(1, 1), r(2, 1), r(3), r()])
    terms = [r(2, 1), r(3), r()]
    yield Case("Mean", terms, {}, [(terms[0] + terms[1] + terms[2]) / 3])
    yield Case("Where", [r(2, 1) > 0, r.whole(np.int16, 3), r.whole(np.int16)])
    slope = r(3)
    leaky = np.where(x < 0, x * slope[:, None, None], x)
    yield Case("PRelu", [x, Fixed(slope)], {}, [leaky], opset=6)
    zeros = np.zeros(3, np.float32)
    yield Case("PRelu", [zeros, np.array([np.nan, np.inf, 2], np.float32)], {}, [zeros])
    yield Case("Clip", [r.whole(np.int8, 9), None, Fixed(np.array(5, np.int8))])
    yield Case("Mod", [r.whole(np.int8, 40), r.whole(np.int8, 40) | 1])
    halves = r(21, dtype=np.float16)
    yield Case("Mod", [halves * 9, halves[::-1]], {"fmod": 1})
    yield Case("Mod", [halves * 9, halves[::-1]], opset=28)
    distances = Fixed(np.array([-128, -1, 0, 3, 7, 8, 127], np.int8))
    for direction in ("LEFT", "RIGHT"):
        shifted = r.whole(np.int8, 5, 1)
        yield Case("BitShift", [shifted, distances], {"direction": direction}, opset=28)
    yield Case("Sqrt", [halves])
    bases = np.array([3, -3, 1, -1, -1, 2, 0, 0, 7])
    powers = np.array([39, 39, -5, -3, 1000, -1, 0, 70, 1])
    yield Case("Pow", [bases, powers], {}, [np.array([3**39, -(3**39), 1, -1, 1, 0, 1, 0, 7])])
    edges = np.array([-np.inf, -2, -0.0, 0.25, 3, np.inf, np.nan], np.float32)
    for power in (0.5, -1, 3, 2.5):
        exact = np.float_power(edges, np.full(7, power)).astype(np.float32)
        yield Case("Pow", [edges, Fixed(np.array(power, np.float32))], {}, [exact])


def transcendental() -> Iterator[Case]:
    sizes = [0, 1e-30, 1e-4, 0.5, 0.9999, 1, 1.0001, 3, 45, 89.2, 1e10, 3e38, np.inf, np.nan]
    x = np.array(sizes + [-size for size in sizes], np.float32)
    for op in ("Asin", "Acos", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Sign"):
        yield Case(op, [x])
        yield Case(op, [x.astype(np.float64)])
    for op in ("Expm1", "Log1p"):
        yield Case(op, [x], opset=29)


def casts() -> Iterator[Case]:
    x = np.array([0, 1e-9, 0.3, 1.5, 465, -1e6, 61441, np.inf, np.nan])
    for to in (TensorProto.FLOAT8E4M3FN, TensorProto.FLOAT8E5M2FNUZ, TensorProto.FLOAT16):
        yield Case("Cast", [x], {"to": to})
    for six_bits in (ml_dtypes.float6_e2m3fn, ml_dtypes.float6_e3m2fn):
        # Every code, and then a group of three bytes that is not full.
        every = (np.arange(67, dtype=np.uint8) % 64).view(six_bits)
        yield Case("Cast", [Fixed(every)], {"to": TensorProto.FLOAT}, opset=28)
        to = helper.np_dtype_to_tensor_dtype(every.dtype)
        yield Case("Cast", [every.astype(np.float32) * 1.125], {"to": to}, opset=28)
    yield Case("Cast", [np.array([-500, 17, 2**40])], {"to": TensorProto.FLOAT8E4M3FN})
    yield Case("Cast", [x[:5]], {"to": "INT32"}, [x[:5].astype(np.int32)], opset=1)
    sizes = np.array([0, 0.75, 1, 1.49, 1.5, 3e38, np.inf], np.float32)
    for mode, saturate, codes in (
        ("up", 1, [0, 127, 127, 128, 128, 254, 254]),
        ("down", 1, [0, 126, 127, 127, 127, 254, 254]),
        ("nearest", 0, [255, 127, 127, 127, 128, 255, 255]),
    ):
        attributes = {"to": TensorProto.FLOAT8E8M0, "round_mode": mode, "saturate": saturate}
        powers = np.array(codes, np.uint8).view(ml_dtypes.float8_e8m0fnu)
        yield Case("Cast", [sizes], attributes, [powers])
    nibbles = np.array([-8, -1, 0, 7, 3]).astype(ml_dtypes.int4)
    unsigned = np.array([8, 15, 0, 7, 3]).astype(ml_dtypes.uint4)
    yield Case("BitCast", [nibbles], {"to": TensorProto.UINT4}, [unsigned], opset=26)


def reductions() -> Iterator[Case]:
    r = Random("reductions")
    x = r(2, 3, 1, 5)
    for op in ("ReduceSum", "ReduceMean", "ReduceL2", "ReduceLogSumExp", "ReduceMin"):
        yield Case(op, [x, ints(-1, 0)], {"keepdims": 0})
    yield Case("ReduceProd", [x, np.array([1, -1])])
    yield Case("ReduceSum", [r(2, 0, 3), ints(2)], {"keepdims": 0})
    yield Case("ReduceMax", [r(2, 0, 3), ints(1)])
    yield Case("ReduceSumSquare", [r()])
    yield Case("ReduceSum", [np.ones(5000, np.float16)], {}, [np.array([5000], np.float16)])
    large = np.full((2, 3), 2**30, np.int32)
    yield Case("ReduceMean", [large, ints(1)], {}, [large[:, :1]])
    infinite = np.array([[-np.inf, -np.inf], [np.inf, 0], [1000, 1000]], np.float32)
    sums = np.logaddexp.reduce(infinite, 1, keepdims=True)
    yield Case("ReduceLogSumExp", [infinite, ints(1)], {}, [sums])
    extreme = np.array([[3e30, 4e30], [3e-30, 4e-30], [0, 0], [np.inf, 1]], np.float32)
    yield Case("ReduceL2", [extreme, ints(1)])
    yield Case("LpNormalization", [extreme[:3]])
    for terms, along in ((x, -3), (infinite, 1), (r(2, 0), 1)):
        totals = np.logaddexp.accumulate(terms, along)
        yield Case("LogCumSumExp", [terms], {"axis": along}, [totals], opset=29)
    counts = np.log(np.arange(1, 2**18 + 1)).astype(np.float32) + 100
    yield Case("LogCumSumExp", [np.full(2**18, 100, np.float32)], {}, [counts], opset=29)
    ties = np.array([[1, 5, 5, 1], [2, np.nan, 9, np.nan]], np.float32)
    for op in ("ArgMax", "ArgMin"):
        for last in (0, 1):
            yield Case(op, [ties], {"axis": -1, "select_last_index": last, "keepdims": last})
    for op in ("CumSum", "CumProd"):
        axis = Fixed(np.array(-3, np.int32))
        yield Case(op, [x, axis], {"exclusive": 1, "reverse": 1}, opset=26)
    yield Case("CumSum", [r(2, 0, 3), Fixed(np.array(2))])
    for op in ("Softmax", "LogSoftmax", "Hardmax"):
        rows = reference(op, x.reshape(2, -1)).reshape(x.shape)
        yield Case(op, [x], {}, [rows], opset=11)
        yield Case(op, [x.astype(np.float64)], {"axis": 1})


def products() -> Iterator[Case]:
    r = Random("products")
    for left, right in (
        ((2, 1, 3, 4), (5, 4, 19)),
        ((4,), (2, 4, 3)),
        ((2, 3, 4), (4,)),
        ((3, 0), (0, 2)),
        ((0, 3), (3, 2)),
    ):
        yield Case("MatMul", [r(*left), r(*right)])
    dtype: Any
    for dtype in (np.int32, np.uint64, np.float64, np.float16):
        a: Array = r.whole(dtype, 7, 9, high=9)
        yield Case("MatMul", [a, Fixed(r.whole(dtype, 9, 5, high=9))])
    scaled = {"transA": 1, "transB": 1, "alpha": 0.5, "beta": -2.0}
    yield Case("Gemm", [r(4, 3), Fixed(r(5, 4)), r(3, 1)], scaled)
    for shape in ((4,), (2, 4, 3)):
        yield Case("Gemm", [r(*shape), Fixed(r(5, 4)), r(5)], scaled, opset=29)
    experts = (r(5, 19), Fixed(r(3, 19, 19)), r.whole(np.int32, 5, 2, high=3), Fixed(r(3, 19)))
    for transposed in (0, 1):
        yield Case("GroupedMatMul", experts, {"transB": transposed}, opset=29)
    for op in ("GeGLU", "SwiGLU"):
        yield Case(op, [r(3, 5) * 4, r(3, 5)], opset=29)
    for equation, shapes in (
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("iij,k->jk", [(3, 3, 2), (4,)]),
        ("bhqd, bkhd -> bqhk", [(2, 3, 4, 5), (2, 6, 3, 5)]),
        ("aB", [(2, 3)]),
        (",i->", [(), (3,)]),
    ):
        operands = [r(*shape) for shape in shapes]
        yield Case("Einsum", operands, {"equation": equation}, [np.einsum(equation, *operands)])


FAMILIES = (elementwise, transcendental, casts, reductions, products)
