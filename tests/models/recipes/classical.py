"""Trains small models on the data that scikit-learn ships, and exports them as users do."""

from collections.abc import Callable
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import onnx
import onnxmltools
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import compose, datasets, ensemble, impute, linear_model, neighbors, svm
from sklearn import preprocessing as prepare
from sklearn.feature_extraction import text
from sklearn.pipeline import make_pipeline

from tests.models.data_sets import Array, Tensors

Export = tuple[onnx.ModelProto, Tensors]
Data = Callable[[], tuple[Array, Array]]


def _table(load: Any, named: bool = False, gaps: bool = False) -> tuple[Array, Array]:
    table = load()
    x = prepare.scale(table.data).astype(np.float32)
    if gaps:
        x[np.random.default_rng(0).random(x.shape) < 0.1] = np.nan
    return x, table.target_names[table.target] if named else table.target


CANCER = partial(_table, datasets.load_breast_cancer)
DIGITS = partial(_table, datasets.load_digits)
DIABETES = partial(_table, datasets.load_diabetes)
WINE = partial(_table, datasets.load_wine, named=True)


def _categories() -> tuple[Array, Array]:
    x, y = DIGITS()
    return np.abs(x * 6).round(), y


def _words() -> tuple[Array, Array]:
    x, y = WINE()
    return np.array(["low", "usual", "high"], object)[np.digitize(x, [-0.5, 0.5])], y


def _sentences() -> tuple[Array, Array]:
    lines = [line for line in datasets.load_wine().DESCR.splitlines() if line.strip()]
    return np.array(lines, object), np.array([":" in line for line in lines], np.int64)


def _export(estimator: Any, data: Data, **fitting: Any) -> Export:
    """Trains on half of the rows, and gives all of them as the input."""
    x, y = data()
    estimator.fit(x[::2], y[::2], **fitting)
    if isinstance(estimator, lightgbm.LGBMModel | xgboost.XGBModel):
        is_xgboost = isinstance(estimator, xgboost.XGBModel)
        convert = onnxmltools.convert_xgboost if is_xgboost else onnxmltools.convert_lightgbm
        model = convert(estimator, initial_types=[("X", FloatTensorType([None, x.shape[1]]))])
    else:
        # onnxruntime's default locale may not be installed.
        options = {text.TfidfVectorizer: {"locale": "C.UTF-8"}}
        opsets = {"": 21, "ai.onnx.ml": 3}
        model = skl2onnx.to_onnx(estimator, x[:1], target_opset=opsets, options=options)
    return model, {"X": x}


def _of(estimator: Any, data: Data, **fitting: Any) -> Callable[[], Export]:
    return partial(_export, estimator, data, **fitting)


_LOGISTIC = linear_model.LogisticRegression
_SEEDED: dict[str, Any] = {"random_state": 0}
_ALONE: dict[str, Any] = {"n_jobs": 1, **_SEEDED}
_QUIET: dict[str, Any] = {"verbose": -1, **_ALONE}
_COLUMNS = compose.make_column_transformer(
    (prepare.Binarizer(), [0, 1]),
    (prepare.Normalizer("l1"), [2, 3, 4]),
    (prepare.RobustScaler(), [5, 9]),
    (prepare.KBinsDiscretizer(3, encode="onehot-dense"), [6]),
)

EXPORTS: dict[str, Callable[[], Export]] = {
    "logistic": _of(_LOGISTIC(), WINE),
    "logistic-binary": _of(_LOGISTIC(), CANCER),
    "ridge": _of(linear_model.Ridge(), DIABETES),
    "linear-svc": _of(svm.LinearSVC(**_SEEDED), CANCER),
    "svc": _of(svm.SVC(), DIGITS),
    "svc-binary": _of(svm.SVC(kernel="poly"), CANCER),
    "svc-probabilities": _of(svm.SVC(probability=True, **_SEEDED), WINE),
    "svr": _of(svm.SVR(kernel="sigmoid"), DIABETES),
    "one-class-svm": _of(svm.OneClassSVM(), DIABETES),
    "neighbours": _of(neighbors.KNeighborsClassifier(), WINE),
    "random-forest": _of(ensemble.RandomForestClassifier(**_SEEDED), DIGITS),
    "random-forest-binary": _of(ensemble.RandomForestClassifier(101, **_SEEDED), CANCER),
    "extra-trees": _of(ensemble.ExtraTreesRegressor(**_SEEDED), DIABETES),
    "gradient-boosting": _of(ensemble.GradientBoostingClassifier(**_SEEDED), CANCER),
    "isolation-forest": _of(ensemble.IsolationForest(n_estimators=5, **_SEEDED), DIABETES),
    "columns": _of(make_pipeline(_COLUMNS, _LOGISTIC()), WINE),
    "imputer": _of(make_pipeline(impute.SimpleImputer(), _LOGISTIC()), partial(WINE, gaps=True)),
    "one-hot": _of(make_pipeline(prepare.OneHotEncoder(), _LOGISTIC()), _words),
    "ordinal": _of(make_pipeline(prepare.OrdinalEncoder(), _LOGISTIC()), _words),
    "tf-idf": _of(make_pipeline(text.TfidfVectorizer(ngram_range=(1, 2)), _LOGISTIC()), _sentences),
    "lightgbm": _of(lightgbm.LGBMClassifier(**_QUIET), DIGITS),
    "lightgbm-binary": _of(lightgbm.LGBMClassifier(**_QUIET), partial(CANCER, gaps=True)),
    "lightgbm-categories": _of(
        lightgbm.LGBMRegressor(**_QUIET), _categories, categorical_feature=list(range(32))
    ),
    "xgboost": _of(xgboost.XGBClassifier(**_ALONE), DIGITS),
    "xgboost-binary": _of(xgboost.XGBClassifier(**_ALONE), partial(CANCER, gaps=True)),
    "xgboost-regressor": _of(xgboost.XGBRegressor(**_ALONE), DIABETES),
}
