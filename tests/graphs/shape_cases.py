"""Shape and indexing operators: old opsets, run-time operands, empty tensors and errors."""

import itertools
from typing import Any

import numpy as np

from tests.graphs.case import Case, iota

LOW, HIGH = -(2**63), 2**63 - 1
X = iota(2, 3, 4)
M = iota(3, 4)
V = iota(5)
BOUNDS = [LOW, -9, -5, -2, 0, 1, 4, 5, HIGH]

PAD_MODES: list[Any] = ["constant", "reflect", "edge", "wrap"]

CASES = [
    Case(
        "reshape_1",
        4,
        "(float[N,6] x) => (float[] y) { y = Reshape<shape=[0,-1,2]>(x) }",
        [([iota(2, 6)], [iota(2, 3, 2)]), ([iota(0, 6)], [iota(0, 3, 2)])],
    ),
    Case(
        "reshape_at_run_time",
        14,
        "(float[A,B,C] x, int64[2] s) => (float[] y) { y = Reshape(x, s) }",
        [
            ([X, [0, -1]], [iota(2, 12)]),
            ([X, [-1, 0]], [iota(8, 3)]),
            ([X, [6, 4]], [iota(6, 4)]),
            ([X, [5, -1]], "cannot reshape"),
            ([X, [-1, -1]], "only one size may be -1"),
            ([X, [-2, -12]], "negative dimension"),
            ([X, [2**61 + 3, 8]], "too many elements"),
        ],
    ),
    Case(
        "reshape_zero_from_another_shape",
        14,
        "(float[N,2] x, float[K,2] like) => (float[] y) { s = Shape(like) y = Reshape(x, s) }",
        [([iota(3, 2), iota(0, 2)], [iota(3, 2)]), ([iota(3, 2), iota(4, 2)], "cannot reshape")],
    ),
    Case(
        "squeeze_run_time_axes",
        13,
        "(float[A,B,C,D] x, int64[2] a) => (float[] y) { y = Squeeze(x, a) }",
        [
            ([iota(1, 2, 1, 3), [2, 0]], [iota(2, 3)]),
            ([iota(2, 3, 1, 1), [-1, 2]], [iota(2, 3)]),
            ([iota(2, 1, 3, 1), [1, -1]], [iota(2, 3)]),
            ([iota(1, 2, 1, 3), [0, 1]], "cannot squeeze"),
            ([iota(1, 2, 1, 3), [0, -4]], "given twice"),
            ([iota(1, 2, 1, 3), [0, 4]], "out of range"),
        ],
    ),
    Case(
        "squeeze_symbolic_without_axes",
        11,
        "(float[N,1,2] x) => (int64 rank) { y = Squeeze(x) s = Shape(y) rank = Size(s) }",
        [([iota(3, 1, 2)], [2]), ([iota(1, 1, 2)], [1])],
    ),
    Case(
        "unsqueeze_run_time_axes",
        13,
        "(float[A,B] x, int64[2] a) => (float[] y) { y = Unsqueeze(x, a) }",
        [([M, axes], [np.expand_dims(M, axes)]) for axes in [(0, 1), (3, 0), (-1, -2), (1, 2)]],
    ),
    Case(
        "rank_0",
        13,
        """(float x) =>
        (float[] flat, float[] tiled, float[] same, float[] padded, int64[] shape, int64[] where)
        <int64[0] none = {}> { flat = Flatten<axis=0>(x) tiled = Tile(x, none)
        t = Transpose(x) same = Reshape(t, none) padded = Pad(x, none) shape = Shape(x)
        where = NonZero(x) }""",
        [([7], [[[7]], 7, 7, 7, [], iota(0, 1)])],
    ),
    Case(
        "expand_at_run_time",
        13,
        "(float[A,B] x, int64[3] s) => (float[] y) { y = Expand(x, s) }",
        [
            ([iota(3, 1), [2, 1, 4]], [iota(3, 1) * np.ones((2, 1, 4))]),
            ([iota(1, 1), [1, 0, 2]], [iota(1, 0, 2)]),
            ([M, [1, 2, 4]], "cannot broadcast"),
            ([iota(1, 1), [2**32, 2**32, 1]], "too many elements"),
        ],
    ),
    Case(
        "tile_1",
        5,
        "(float[2,2] x, float n, float a) => (float[] y) { y = Tile(x, n, a) }",
        [([iota(2, 2), 3, 1], [np.tile(iota(2, 2), (1, 3))])],
    ),
    Case(
        "tile_at_run_time",
        13,
        "(int32[A,B] x, int64[2] r) => (int32[] y) { y = Tile(x, r) }",
        [
            ([M, [2, 3]], [np.tile(M, (2, 3))]),
            ([M, [0, 1]], [iota(0, 4)]),
            ([iota(0, 2), [2, 2]], [iota(0, 4)]),
            ([M, [1, 2**62]], "too many elements"),
        ],
    ),
    Case(
        "concat_1",
        3,
        "(float[A,B] x, float[C,D] z) => (float[] y) { y = Concat(x, z) }",
        [
            ([M, iota(3, 0)], [M]),
            ([M, iota(3, 1)], [np.hstack([M, iota(3, 1)])]),
            ([M, iota(2, 4)], "cannot concatenate"),
        ],
    ),
    Case(
        "split_uneven",
        18,
        "(float[N] x) => (float[] a, float[] b, float[] c) { a, b, c = Split<num_outputs=3>(x) }",
        [
            ([iota(7)], [[1, 2, 3], [4, 5, 6], [7]]),
            ([iota(4)], [[1, 2], [3, 4], []]),
            ([[]], [[], [], []]),
        ],
    ),
    Case(
        "split_at_run_time",
        13,
        "(float[N] x, int64[2] s) => (float[] a, float[] b) { a, b = Split(x, s) }",
        [([V, [0, 5]], [[], V]), ([V, [-1, 6]], "cannot split"), ([V, [2, 2]], "cannot split")],
    ),
    Case(
        "slice_every_bound",
        13,
        """(float[N] x, int64[1] s, int64[1] e, int64[1] a, int64[1] t) => (float[] y) {
        y = Slice(x, s, e, a, t) }""",
        [
            ([x, [start], [end], [0], [step]], [x[max(start, -len(x)) : end : step]])
            for x, start, end, step in itertools.product(
                [V, V[:0]], BOUNDS, BOUNDS[::2], [LOW, -2, 1, 3, HIGH]
            )
        ]
        + [([V, [0], [5], [0], [0]], "step must not be 0")],
    ),
    Case(
        "slice_symbolic",
        13,
        """(float[N] x) => (float[] last, float[] rest, float[] back)
        <int32[1] z = {0}, int32[1] m = {-1},
        int32[1] high = {2147483647}, int32[1] low = {-2147483648}>
        { last = Slice(x, m, high) rest = Slice(x, z, m) back = Slice(x, m, low, z, m) }""",
        [([x], [x[-1:], x[:-1], x[::-1]]) for x in [V, V[:1], V[:0]]],
    ),
    Case(
        "position_table_broadcast",
        13,
        """(float[S] x) => (float[] y) <float[4] table = {10,20,30,40}, int64[1] zero = {0}>
        { s = Shape(x) rows = Slice(table, zero, s) y = Add(x, rows) }""",
        [([[1, 2, 3]], [[11, 22, 33]]), ([[1]], [[11]]), ([[]], [[]]), ([V], "cannot broadcast")],
    ),
    Case(
        "pad_1",
        1,
        "(float[2] x) => (float[] y) { y = Pad<paddings=[1,2], value=9.0>(x) }",
        [([[1, 2]], [[9, 1, 2, 9, 9]])],
    ),
    *(
        Case(
            f"pad_{mode}",
            19,
            f"""(float[A,B] x, int64[2] p, int64[1] a) => (float[] y) {{
            y = Pad<mode="{mode}">(x, p, "", a) }}""",
            [
                ([M, [9, 8], [-1]], [np.pad(M, [(0, 0), (9, 8)], mode)]),
                *(([M, [n, n], [1]], [np.pad(M, [(0, 0), (n, n)], mode)]) for n in (3, 4)),
                ([M[:1], [2, 1], [0]], [np.pad(M[:1], [(2, 1), (0, 0)], mode)]),
                ([M, [-1, 2], [1]], [np.pad(M[:, 1:], [(0, 0), (0, 2)], mode)]),
                ([M, [-3, -2], [1]], "negative dimension"),
                ([M, [HIGH, HIGH], [1]], "too many elements"),
                ([iota(0, 2), [1, 0], [0]], [[[0, 0]]] if mode == "constant" else "empty axis"),
            ],
        )
        for mode in PAD_MODES
    ),
    Case(
        "strings_move",
        19,
        """(string[N] x, int64[2] i) => (string[] y) <int64[2] p = {1, 0}>
        { g = Gather(x, i) padded = Pad(g, p) y = Concat<axis=0>(padded, x) }""",
        [([["a", "bc"], [-1, 0]], [["", "bc", "a", "a", "bc"]])],
    ),
    Case(
        "packed_types_move",
        25,
        "(int4[A,B] x, uint2[N] u) => (int4[] y, uint2[] v) { y = Transpose(x) v = Identity(u) }",
        [
            ([iota(3, 5) - 8, [3, 0, 1, 2, 3]], [(iota(3, 5) - 8).T, [3, 0, 1, 2, 3]]),
            ([iota(0, 1), []], [iota(1, 0), []]),
        ],
    ),
    Case(
        "gather_checks",
        13,
        "(float[A,B] x, int32[N] i) => (float[] y) { y = Gather<axis=-1>(x, i) }",
        [
            ([M, [-4, 3]], [M[:, [0, 3]]]),
            ([iota(3, 0), []], [iota(3, 0)]),
            ([M, [0, 4]], "(Gather, opset 13): an index is out of range"),
            ([M, [-5]], "out of range"),
        ],
    ),
    Case(
        "gather_elements_checks",
        13,
        "(float[3,4] x, int64[A,B] i) => (float[] y) { y = GatherElements(x, i) }",
        [
            ([M, [[-1, 0]]], [[[9, 2]]]),
            ([M, [[LOW]]], "out of range"),
            ([M, [[0] * 5]], "larger than the data"),
        ],
    ),
    Case(
        "gather_nd_checks",
        13,
        "(float[2,3,4] x, int64[B,N,1] i) => (float[] y) { y = GatherND<batch_dims=1>(x, i) }",
        [
            ([X, [[[-1]], [[0]]]], [[[X[0, 2]], [X[1, 0]]]]),
            ([X, [[[3]], [[0]]]], "out of range"),
            ([X, [[[0]]]], "batch dimension"),
        ],
    ),
    Case(
        "scatter_9",
        9,
        "(float[N] x, int64[K] i, float[L] u) => (float[] y) { y = Scatter(x, i, u) }",
        [
            ([V, [4, 0], [8, 9]], [[9, 2, 3, 4, 8]]),
            ([V, [], []], [V]),
            ([V, [5], [0]], "out of range"),
            ([V, [0, 1], [0]], "updates"),
        ],
    ),
    Case(
        "scatter_nd_repeats",
        18,
        """(float16[3,2] x, int64[K,1] i, float16[K,2] u) => (float16[] y) {
        y = ScatterND<reduction="add">(x, i, u) }""",
        [
            ([iota(3, 2), [[0], [-3]], iota(2, 2)], [[[5, 8], [3, 4], [5, 6]]]),
            ([iota(3, 2), [[3]], [[0, 0]]], "out of range"),
        ],
    ),
    Case(
        "tensor_scatter_checks",
        24,
        """(float[1,4] c, float[1,S] u, int64[1] i) => (float[] y) {
        y = TensorScatter<axis=1>(c, u, i) }""",
        [
            ([iota(1, 4), [[8, 9]], [2]], [[[1, 2, 8, 9]]]),
            ([iota(1, 4), [[8, 9]], [3]], "out of range"),
        ],
    ),
    *(
        Case(
            f"one_hot_{opset}",
            opset,
            """(float[N] i, float d) => (int32[] y) <int32[2] v = {5, 7}> {
            y = OneHot<axis=0>(i, d, v) }""",
            [([[1, -1, 9], 2], [[[5, 5, 5], [7, last, 5]]]), ([[0], -1], "negative dimension")],
        )
        for opset, last in [(9, 5), (11, 7)]
    ),
    Case(
        "range_of_integers",
        11,
        "(int64 a, int64 b, int64 c) => (int64[] y) { y = Range(a, b, c) }",
        [
            *(
                ([*r], [list(range(*r))])
                for r in [
                    (1, 8, 3),
                    (8, 1, -3),
                    (3, 3, 1),
                    (3, 9, -1),
                    (LOW, HIGH, 2**62),
                    (HIGH, LOW, LOW),
                ]
            ),
            ([0, 1, 0], "delta must not be 0"),
            ([LOW, HIGH, 1], "too many elements"),
        ],
    ),
    Case(
        "constant_of_shape_checks",
        9,
        "(int64[2] s) => (float[] y) { y = ConstantOfShape(s) }",
        [
            ([[0, 3]], [iota(0, 3)]),
            ([[-1, -1]], "negative dimension"),
            ([[2**32, 2**32]], "too many elements"),
        ],
    ),
    Case(
        "constant_forms",
        13,
        """() => (float a, float[] b, int64 c, string d, string[] e) {
        a = Constant<value_float=1.5>() b = Constant<value_floats=[1.0, 2.0]>()
        c = Constant<value_int=3>() d = Constant<value_string="s">()
        e = Constant<value_strings=["t", ""]>() }""",
        [([], [1.5, [1, 2], 3, "s", ["t", ""]])],
    ),
    Case(
        "non_zero",
        13,
        "(float[A,B,C] x) => (int64[] y) { y = NonZero(x) }",
        [
            ([x], [np.nonzero(x)])
            for x in [X % 3, X * 0, iota(2, 0, 1), np.array([[[np.nan, -0.0]]])]
        ],
    ),
    Case(
        "compress_checks",
        11,
        "(float[3,4] x, bool[N] c) => (float[] y) { y = Compress<axis=-2>(x, c) }",
        [
            ([M, [0, 1]], [M[1:2]]),
            ([M, [1, 0, 1, 0]], [M[::2]]),
            ([M, []], [M[:0]]),
            ([M, [0, 0, 0, 1]], "out of range"),
        ],
    ),
    Case(
        "reverse_sequence_checks",
        10,
        "(float[3,2] x, int64[2] n) => (float[] y) { y = ReverseSequence(x, n) }",
        [
            ([iota(3, 2), [0, 2]], [[[1, 4], [3, 2], [5, 6]]]),
            ([iota(3, 2), [4, 1]], "out of range"),
        ],
    ),
    Case(
        "trilu_extreme_diagonals",
        14,
        "(float[3,4] x, int64 k) => (float[] y) { y = Trilu(x, k) }",
        [([M, LOW], [M]), ([M, HIGH], [M * 0])],
    ),
    Case(
        "space_and_depth_symbolic",
        13,
        """(float[N,C,H,W] x) => (float[] y) { d = SpaceToDepth<blocksize=2>(x)
        y = DepthToSpace<blocksize=2>(d) }""",
        [([iota(2, 3, 4, 2)], [iota(2, 3, 4, 2)]), ([iota(1, 1, 3, 2)], "cannot be divided")],
    ),
]
