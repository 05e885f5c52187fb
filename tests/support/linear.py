"""Made-up problems for linear models, and fitting them in process."""

import json

import numpy as np
import pytest

from app.ml.data import Data
from app.ml.legend import Target
from app.ml.registry import ALGORITHMS
from app.ml.run import Run

NO_VALIDATION = {"method": "none"}
AS_IS = {"prepare": {"scale": "none"}, "validation": NO_VALIDATION}


def problem(rows=300, width=6, classes=0, seed=0):
    """Correlated features, of which every second one matters, and a noisy number or class."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, width)) + 0.5 * random.normal(size=(rows, 1))
    X *= random.random(X.shape) < 0.7
    weights = random.normal(size=(width, max(classes, 1))) * (np.arange(width) % 2 == 0)[:, None]
    if classes:
        return X, (X @ weights + random.gumbel(size=(rows, classes))).argmax(axis=1)
    return X, X @ weights[:, 0] + 3 + random.normal(size=rows)


def as_data(X, y, weights=None):
    """Whole numbers in `y` are classes."""
    if y.dtype.kind == "f":
        return Data.from_arrays(X, y, Target("regression"), weights=weights)
    target = Target("classification", classes=list(range(y.max() + 1)))
    return Data.from_arrays(X, y, target, weights=weights)


def fit(name, data, run=None, **settings):
    algorithm = ALGORITHMS[name]
    return algorithm.estimator.fit(data, algorithm.params(**settings), run or Run())


def theta(model):
    """The intercept and coefficients of a model as the API gives it."""
    return [model["summary"]["intercept"], *model["summary"]["coefficients"].values()]


def published(shared, check):
    """A reference value, within the tolerance that its source allows."""
    checks = json.loads((shared / "expected.json").read_text())["checks"]
    found = next(each for each in checks if each["id"] == check)
    if found["published"] is None:
        return pytest.approx(found["recomputed"], rel=1e-6)
    return pytest.approx(found["published"], rel=0, abs=found["abs_tolerance"])
