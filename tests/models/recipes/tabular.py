"""scikit-learn models, trained on the data sets that it ships."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import skl2onnx
from sklearn import datasets, decomposition, ensemble, linear_model, pipeline, preprocessing

from tests.models.cache import Card
from tests.models.data_sets import Array
from tests.models.recipes.recipe import Recipe


def _classifier(card: Card, estimator: Any, load: Callable[[], Any]) -> Recipe:
    def rows() -> Array:
        return np.asarray(load().data, np.float32)

    def export(file: Path) -> None:
        estimator.fit(rows(), load().target)
        # The backend-test layout has no settled form for ZipMap's sequence of maps.
        onnx.save(skl2onnx.to_onnx(estimator, rows()[:1], options={"zipmap": False}), file)

    return Recipe(card, export, lambda _: ({"X": rows()[::step]} for step in (1000, 25, 1)))


RECIPES = [
    _classifier(
        Card("sklearn-pipeline", "scaler, PCA and logistic regression on the wine data"),
        pipeline.make_pipeline(
            preprocessing.StandardScaler(),
            decomposition.PCA(6),
            linear_model.LogisticRegression(),
        ),
        datasets.load_wine,
    ),
    _classifier(
        Card("boosted-forest", "100 gradient-boosted trees on the breast cancer data"),
        ensemble.GradientBoostingClassifier(max_depth=4, random_state=0),
        datasets.load_breast_cancer,
    ),
]
