"""The operators of ai.onnx.ml. tests/models/classical.py checks them on real exports."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from onnx.numpy_helper import from_array

from tests.operators.case import Array, Case, Input, Random
from tests.operators.texts import strings

TESTS = {
    "BRANCH_LEQ": operator.le,
    "BRANCH_LT": operator.lt,
    "BRANCH_GTE": operator.ge,
    "BRANCH_GT": operator.gt,
    "BRANCH_EQ": operator.eq,
    "BRANCH_NEQ": operator.ne,
}


def ml(
    op: str,
    x: Sequence[Input],
    y: Sequence[Any] | None = None,
    version: int = 1,
    /,
    **attributes: Any,
) -> Case:
    outputs = 2 if op.endswith("Classifier") else 1
    return Case(op, x, attributes, y, outputs, domain="ai.onnx.ml", domain_opset=version)


def single(values: Any) -> Array:
    return np.array(values, np.float32)


class Forest:
    """Random trees of every kind of test, whose thresholds the features often equal."""

    def __init__(self, r: Random, trees: int, targets: int) -> None:
        self.choose = r.generator.choice
        self.targets = targets
        self.branches: list[dict[Any, Any]] = []
        self.leaves: list[tuple[int, float]] = []
        self.roots = [self.grow(tree, 0) for tree in range(trees)]

    def grow(self, tree: int, depth: int) -> int:
        """A leaf is the complement of its position."""
        if depth > 0 and self.choose(12) < depth + 1:
            self.leaves.append((int(self.choose(self.targets)), float(self.choose(64) - 20) / 16))
            return ~(len(self.leaves) - 1)
        branch = {
            "tree": tree,
            "mode": str(self.choose(list(TESTS))),
            "feature": int(self.choose([0, 2, 3])),
            "value": float(self.choose([-1, -0.0, 0.5, 2, np.inf])),
            "missing": int(self.choose(2)),
            True: self.grow(tree, depth + 1),
            False: self.grow(tree, depth + 1),
        }
        self.branches.append(branch)
        return len(self.branches) - 1

    def rows(self, count: int, dtype: Any) -> Array:
        values = [-np.inf, -1, 0, 0.25, 0.5, 2, np.inf, np.nan]
        return np.asarray(
            self.choose(values if dtype != np.int64 else [-1, 0, 2], (count, 5)), dtype
        )

    def scores(self, x: Array, combine: Any) -> Array:
        y = np.zeros((len(x), self.targets))
        for row, scores in zip(x, y, strict=True):
            votes = []
            for at in self.roots:
                while at >= 0:
                    branch = self.branches[at]
                    value = row[branch["feature"]]
                    missing = branch["missing"] and np.isnan(value)
                    at = branch[bool(missing or TESTS[branch["mode"]](value, branch["value"]))]
                votes.append(self.leaves[~at])
            for target in {target for target, _ in votes}:
                scores[target] = combine([weight for t, weight in votes if t == target])
        return y

    def column(self, name: Any) -> list[Any]:
        return [branch[name] for branch in self.branches]

    def attributes(self, dtype: Any) -> dict[str, Any]:
        modes = [list(TESTS).index(mode) for mode in self.column("mode")]
        sides = {"true": self.column(True), "false": self.column(False)}
        return {
            **{f"nodes_{s}nodeids": [max(k, ~k) for k in ids] for s, ids in sides.items()},
            **{f"nodes_{s}leafs": [int(k < 0) for k in ids] for s, ids in sides.items()},
            "tree_roots": self.roots,
            "n_targets": self.targets,
            "nodes_modes": from_array(np.array(modes, np.uint8)),
            "nodes_featureids": self.column("feature"),
            "nodes_splits": from_array(np.array(self.column("value"), dtype)),
            "nodes_missing_value_tracks_true": self.column("missing"),
            "leaf_targetids": [target for target, _ in self.leaves],
            "leaf_weights": from_array(np.array([weight for _, weight in self.leaves], dtype)),
        }

    def older_attributes(self, prefix: str) -> dict[str, Any]:
        leaves = [~k for k in range(len(self.leaves))]
        tree_of = {b[side]: b["tree"] for b in self.branches for side in (True, False)}
        trees = [tree_of[leaf] for leaf in leaves]
        blanks = [0] * len(leaves)
        return {
            "nodes_treeids": self.column("tree") + trees,
            "nodes_nodeids": [*range(len(self.branches)), *leaves],
            "nodes_modes": self.column("mode") + ["LEAF"] * len(leaves),
            "nodes_featureids": self.column("feature") + blanks,
            "nodes_values": self.column("value") + [0.0] * len(leaves),
            "nodes_missing_value_tracks_true": self.column("missing") + blanks,
            "nodes_truenodeids": self.column(True) + blanks,
            "nodes_falsenodeids": self.column(False) + blanks,
            f"{prefix}_treeids": trees,
            f"{prefix}_nodeids": leaves,
            f"{prefix}_ids": [target for target, _ in self.leaves],
            f"{prefix}_weights": [weight for _, weight in self.leaves],
        }


def trees() -> Iterator[Case]:
    r = Random("trees")
    forest = Forest(r, 11, 3)
    aggregates = {"AVERAGE": lambda votes: sum(votes) / 11, "SUM": sum, "MIN": min, "MAX": max}
    for number, (name, combine) in enumerate(aggregates.items()):
        dtype = (np.float32, np.float64, np.float16, np.float32)[number]
        x = forest.rows((275, 8, 3, 20)[number], dtype)
        y = forest.scores(x, combine)
        attributes = forest.attributes(dtype)
        yield ml("TreeEnsemble", [x], [y.astype(dtype)], 5, aggregate_function=number, **attributes)
        attributes = {"aggregate_function": name, **forest.older_attributes("target")}
        attributes |= {"n_targets": 3, "base_values": [1.0, 2.0, 3.0]}
        yield ml("TreeEnsembleRegressor", [single(x)], [single(y + [1, 2, 3])], **attributes)
    yield ml("TreeEnsemble", [r(0, 5)], [r(0, 3)], 5, **forest.attributes(np.float32))

    x = forest.rows(30, np.int64)
    y = np.exp(forest.scores(x, sum))
    names = strings(["ant", "bee", "cat"])
    attributes = {"classlabels_strings": list(names), **forest.older_attributes("class")}
    expected = [names[y.argmax(1)], single(y / y.sum(1, keepdims=True))]
    yield ml("TreeEnsembleClassifier", [x], expected, 3, post_transform="SOFTMAX", **attributes)

    forest = Forest(r, 3, 1)
    y = 1 / (1 + np.exp((forest.scores(x, sum) - 2) * [1, -1]))
    attributes = {"classlabels_int64s": [5, 9], "base_values": [-2.0], "post_transform": "LOGISTIC"}
    expected = [np.array([5, 9])[y.argmax(1)], single(y)]
    yield ml(
        "TreeEnsembleClassifier", [x], expected, **attributes, **forest.older_attributes("class")
    )


def linear_models() -> Iterator[Case]:
    r = Random("linear_models")
    x = r(6, 4)
    weights = {"coefficients": r(12).tolist(), "intercepts": r(3).tolist()}
    for transform in ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"):
        labels = {"classlabels_ints": [4, 2, 7], "post_transform": transform}
        yield ml("LinearClassifier", [x], **weights, **labels)
    yield ml("LinearRegressor", [x], targets=3, **weights)
    quantiles = [single([[0], [1.2816], [-0.6745]])]
    probit = {"coefficients": [1.0], "post_transform": "PROBIT"}
    yield ml("LinearRegressor", [single([[0.5], [0.9], [0.25]])], quantiles, **probit)

    machine = {"support_vectors": r(24).tolist(), "kernel_params": [0.5, 0.25, 3.0]}
    classes = {"vectors_per_class": [1, 3, 2], "classlabels_ints": [4, 2, 7], "rho": r(3).tolist()}
    classes["coefficients"] = r(12).tolist()
    for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID"):
        machine["kernel_type"] = kernel
        yield ml(
            "SVMRegressor", [x], n_supports=6, coefficients=r(6).tolist(), rho=[0.5], **machine
        )
        yield ml("SVMClassifier", [x], **machine, **classes)
    platt = {"prob_a": [-2.0, -1.0, -3.0], "prob_b": r(3).tolist()}
    # These are onnxruntime's results: onnx.reference couples more than two classes wrongly.
    coupled = single([[0.38547546, 0.10223102, 0.5122936], [0.30744892, 0.24803759, 0.44451353]])
    yield ml("SVMClassifier", [x[:2]], [np.array([7, 2]), coupled], **machine, **classes, **platt)


def features() -> Iterator[Case]:
    x = single([[3, -4], [0, 0], [np.nan, 1]])
    whole = np.array([[3, -4], [0, 0]])
    for norm, size in (("MAX", 3), ("L1", 7), ("L2", 5)):
        yield ml("Normalizer", [whole], [single(whole / size)], norm=norm)
    yield ml("Scaler", [whole], [single([[4, -12], [-2, -4]])], offset=[1.0, 2.0], scale=[2.0])
    yield ml("Binarizer", [whole], [np.array([[1, 0], [1, 1]])], threshold=-0.5)
    filled = {"imputed_value_floats": [7.0, 8.0], "replaced_value_float": np.nan}
    yield ml("Imputer", [x], [np.nan_to_num(x, nan=7)], **filled)
    yield ml("Imputer", [whole], [np.array([[3, -4], [9, 9]])], imputed_value_int64s=[9])
    wide = single([[3, 3, -4, 0], [0, 0, 0, 0]])
    yield ml("FeatureVectorizer", [whole, whole], [wide], inputdimensions=[1, 3])

    words = strings(["b", "?", "a"])
    yield ml("ArrayFeatureExtractor", [words, np.array([[2], [0]])], [strings([["a", "b"]])])
    yield ml("OneHotEncoder", [words], [single([[1, 0], [0, 0], [0, 1]])], cats_strings=["b", "a"])
    yield ml("OneHotEncoder", [x], [single(x[..., None] == [0, -4])], cats_int64s=[0, -4])
    pairs = {"cats_strings": ["a", "b"], "cats_int64s": [0, 3]}
    yield ml("CategoryMapper", [words], [np.array([3, -1, 0])], **pairs)
    yield ml("CategoryMapper", [whole], [strings([["b", "_Unused"], ["a", "a"]])], **pairs)
    yield ml("LabelEncoder", [words], [np.array([0, -1, 1])], classes_strings=["b", "a"])
    table = {"keys_floats": [np.nan, 3.0, -0.0, 3.0], "values_int64s": [1, 2, 3, 4]}
    yield ml("LabelEncoder", [x], [np.array([[4, -1], [3, 3], [1, -1]])], 4, **table)


def maps() -> Iterator[Case]:
    x = single([[0.25, 0.75], [1, 0]])
    rows = [{"no": 0.25, "yes": 0.75}, {"no": 1.0, "yes": 0.0}]
    yield ml("ZipMap", [x], [rows], classlabels_strings=["no", "yes"])
    yield ml("ZipMap", [x[0]], [[{3: 0.25, 8: 0.75}]], classlabels_int64s=[3, 8])
    given = {"c": 3.0, "?": 9.0, "a": 1.0}
    yield ml("DictVectorizer", [given], [single([[1, 0, 3]])], string_vocabulary=["a", "b", "c"])
    yield ml("DictVectorizer", [{5: "x"}], [strings([["", "x"]])], int64_vocabulary=[2, 5])
    yield ml("CastMap", [{4: 1.5, 1: -2.0}], [strings([["-2", "1.5"]])], cast_to="TO_STRING")
    sparse = {"map_form": "SPARSE", "max_map": 4, "cast_to": "TO_INT64"}
    yield ml("CastMap", [{2: "7", 0: "-1"}], [np.array([[-1, 0, 7, 0]])], **sparse)


FAMILIES = (trees, linear_models, features, maps)
