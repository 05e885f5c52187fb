"""Trees, forests, boosting and the network, each scored on the standard split's held-out rows."""

from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np

from app.ml.data import Data
from app.ml.legend import Features, Kind, Target
from app.ml.registry import ALGORITHMS
from app.ml.run import Run
from app.ml.threads import CORES
from benchmarks.harness import OURS, SHARED_DATA, Case, Contender


class Split(NamedTuple):
    X: np.ndarray
    y: np.ndarray  # whole numbers for classes
    X_test: np.ndarray
    y_test: np.ndarray
    levels: dict

    @property
    def classes(self):
        return list(range(self.y.max() + 1)) if self.y.dtype.kind == "i" else []


def split(X, y, levels=None):
    held = np.arange(len(y)) % 5 == 4
    return Split(X[~held], y[~held], X[held], y[held], levels or {})


def synthetic(rows):
    from sklearn.datasets import make_classification

    settings = {"n_informative": 20, "n_clusters_per_class": 4, "random_state": 0}
    return split(*make_classification(rows * 5 // 4, 50, **settings))


def adult():
    import pandas as pd

    table = pd.read_csv(SHARED_DATA / "tables/adult.data.gz", header=None, skipinitialspace=True)
    levels = {}
    for column in table.select_dtypes(exclude="number"):
        table[column], found = pd.factorize(table[column], sort=True)
        levels[column] = list(found)
    y, _ = table.pop(14).to_numpy(), levels.pop(14)
    return split(np.ascontiguousarray(table, float), y, levels)


def wine():
    table = np.loadtxt(SHARED_DATA / "tables/winequality-red.csv", delimiter=";", skiprows=1)
    table = table[np.sort(np.unique(table, axis=0, return_index=True)[1])]
    X = table[:, :-1]
    return split((X - X.mean(axis=0)) / X.std(axis=0), table[:, -1])


def digits():
    pixels = np.loadtxt(SHARED_DATA / "course/mnist_5k.csv.gz", delimiter=",")
    return split(pixels[:, :-1] / 255, pixels[:, -1].astype(int))


def score(data, answers):
    from sklearn.metrics import r2_score, roc_auc_score

    if len(data.classes) > 2:
        return np.mean(answers.argmax(axis=1) == data.y_test)
    if data.classes:
        return roc_auc_score(data.y_test, answers[:, 1])
    return r2_score(data.y_test, answers)


def ours(name, **settings):
    def run(data):
        features = Features.plain(data.X.shape[1])
        features.levels.update(data.levels)
        features.kinds[list(data.levels)] = Kind.CODE
        target = Target("classification" if data.classes else "regression", classes=data.classes)
        algorithm = ALGORITHMS[name]
        prepared = Data.from_arrays(data.X, data.y, target, features)
        return algorithm.estimator.fit(prepared, algorithm.params(**settings), Run())

    def quality(model, data):
        answer = model.predict(data.X_test)
        return score(data, answer.probabilities if data.classes else answer.values)

    return Contender(run, quality)


def peer(module, family, precision=np.float64, **settings):
    """`family` is the name of an estimator without its Classifier or Regressor."""

    def run(data):
        kind = getattr(
            import_module(module), family + ("Classifier" if data.classes else "Regressor")
        )
        return kind(random_state=0, **settings).fit(data.X.astype(precision, copy=False), data.y)

    def quality(model, data):
        return score(data, (model.predict_proba if data.classes else model.predict)(data.X_test))

    return Contender(run, quality)


lightgbm = partial(peer, "lightgbm", "LGBM", verbose=-1, n_jobs=CORES)
xgboost = partial(peer, "xgboost", "XGB", n_jobs=CORES)
forest = peer("sklearn.ensemble", "RandomForest", n_jobs=CORES)
network = partial(peer, "sklearn.neural_network", "MLP", np.float32)


def boosting(name, make_data, quality, **settings):
    contenders = {
        OURS: ours("gradient_boosting", **settings),
        "LightGBM": lightgbm(),
        "XGBoost": xgboost(learning_rate=0.1),
    }
    return Case(f"boosting, {name}", make_data, quality, contenders)


def random_forest(name, make_data, quality):
    contenders = {OURS: ours("random_forest"), "scikit-learn": forest}
    return Case(f"forest, {name}", make_data, quality, contenders)


CASES = [
    Case(
        "tree of depth 12, 200,000 x 50",
        partial(synthetic, 200_000),
        "AUC",
        {
            OURS: ours("decision_tree", max_depth=12, min_leaf_rows=20),
            "LightGBM": lightgbm(n_estimators=1, max_depth=12, num_leaves=4096),
        },
    ),
    Case(
        "tree of depth 4, wine",
        wine,
        "R²",
        {
            OURS: ours("decision_tree", max_depth=4),
            "scikit-learn": peer("sklearn.tree", "DecisionTree", max_depth=4),
        },
    ),
    random_forest("wine", wine, "R²"),
    random_forest("Adult", adult, "AUC"),
    random_forest("digits", digits, "accuracy"),
    boosting("wine", wine, "R²"),
    boosting("Adult", adult, "AUC"),
    # Left to stop by itself, it goes on to a score that the peers' 100 trees do not reach.
    boosting("200,000 x 50, 35 rounds", partial(synthetic, 200_000), "AUC", max_iterations=35),
    Case("network, wine", wine, "R²", {OURS: ours("neural_network"), "scikit-learn": network()}),
    Case(
        "network, digits",
        digits,
        "accuracy",
        {OURS: ours("neural_network"), "scikit-learn": network(early_stopping=True)},
    ),
    Case(
        "network, digits, 100 units, 30 passes",
        digits,
        "accuracy",
        {
            OURS: ours(
                "neural_network",
                hidden_layers=[100],
                batch_size=200,
                max_iterations=30,
                tolerance=0,
            ),
            "scikit-learn": network(max_iter=30, learning_rate_init=0.003, n_iter_no_change=30),
        },
    ),
]
