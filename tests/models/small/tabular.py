"""Small models as scikit-learn's converter writes them."""

from onnx import TensorProto

from tests.models.small.net import Architecture, Net

FEATURES = 6
CLASSES = [0, 1, 2]
ROWS = [{"rows": rows} for rows in (1, 7, 100)]


def _classify(net: Net, kind: str, x: str, **attributes: object) -> None:
    label, scores = net.ops(2, f"ai.onnx.ml.{kind}", x, post_transform="SOFTMAX", **attributes)
    net.output("label", label, ["rows"], TensorProto.INT64)
    net.output("probabilities", scores, ["rows", len(CLASSES)])


def pipeline(net: Net) -> None:
    x = net.input("X", ["rows", FEATURES])
    offset, scale = net.normal(FEATURES).tolist(), net.gain(FEATURES).tolist()
    x = net.op("ai.onnx.ml.Scaler", x, offset=offset, scale=scale)
    x = net.op("MatMul", net.op("Sub", x, net.normal(FEATURES)), net.normal(FEATURES, 4, scale=0.4))
    _classify(
        net,
        "LinearClassifier",
        x,
        classlabels_ints=CLASSES,
        coefficients=net.normal(4 * len(CLASSES)).tolist(),
        intercepts=net.normal(len(CLASSES)).tolist(),
    )


def forest(net: Net) -> None:
    """Twelve full trees of depth three, each voting for one class."""
    branches = 7
    nodes = [(tree, node) for tree in range(12) for node in range(2 * branches + 1)]
    leaves = [(tree, node) for tree, node in nodes if node >= branches]
    _classify(
        net,
        "TreeEnsembleClassifier",
        net.input("X", ["rows", FEATURES]),
        classlabels_int64s=CLASSES,
        nodes_treeids=[tree for tree, _ in nodes],
        nodes_nodeids=[node for _, node in nodes],
        nodes_featureids=[(tree + 5 * node) % FEATURES for tree, node in nodes],
        nodes_modes=["BRANCH_LEQ" if node < branches else "LEAF" for _, node in nodes],
        nodes_values=net.normal(len(nodes), scale=0.5).tolist(),
        nodes_truenodeids=[2 * node + 1 if node < branches else 0 for _, node in nodes],
        nodes_falsenodeids=[2 * node + 2 if node < branches else 0 for _, node in nodes],
        nodes_missing_value_tracks_true=[0] * len(nodes),
        class_treeids=[tree for tree, _ in leaves],
        class_nodeids=[node for _, node in leaves],
        class_ids=[tree % len(CLASSES) for tree, _ in leaves],
        class_weights=net.normal(len(leaves)).tolist(),
    )


ARCHITECTURES = [
    Architecture("pipeline", pipeline, 17, ROWS),
    Architecture("forest", forest, 17, ROWS),
]
