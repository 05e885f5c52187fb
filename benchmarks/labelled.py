"""Labelled rows for timing fits, with held-out rows to score them on."""

from typing import NamedTuple

import numpy as np
import scipy

from app.arrays import Design
from benchmarks.harness import SHARED_DATA, scaled

_HELD_OUT = 5000


class Split(NamedTuple):
    X: Design
    y: np.ndarray  # whole numbers for classes
    test_X: Design
    test_y: np.ndarray
    classes: list[int]  # none in a regression
    levels: dict  # by column, for those that hold a category's codes


def _split(X, y, count=None, levels=None):
    """Trains on the first `count` rows, or else on all but every fifth."""
    held = np.arange(len(y)) >= count if count else np.arange(len(y)) % 5 == 4
    classes = [] if y.dtype.kind == "f" else list(range(int(y.max()) + 1))
    y = y.astype(np.int64) if classes else y
    return Split(X[~held], y[~held], X[held], y[held], classes, levels or {})


def correlated(rows, columns, classes=0):
    """Correlated features of unit variance, and a noisy linear number or class."""
    random, rows = np.random.default_rng(0), scaled(rows)
    X = random.standard_normal((rows + min(rows, _HELD_OUT), columns))
    X += 0.5 * random.standard_normal((len(X), 1))
    X[:, 1:] += 0.5 * X[:, :-1]
    X /= 1.8**0.5
    scores = X @ random.standard_normal((columns, max(classes, 1))) * 2 / columns**0.5
    if classes:
        return _split(X, (scores + random.gumbel(size=scores.shape)).argmax(axis=1), rows)
    return _split(X, scores[:, 0] + random.standard_normal(len(X)), rows)


def clouds(rows, columns):
    """Two classes of two overlapping clouds each."""
    random, rows = np.random.default_rng(0), scaled(rows)
    cloud = random.integers(4, size=rows + _HELD_OUT)
    X = random.standard_normal((len(cloud), columns))
    X += (2.5 / np.sqrt(columns) * random.standard_normal((4, columns)))[cloud]
    return _split(X, cloud % 2, rows)


def tangled(rows, columns=50):
    """Two classes that no line separates."""
    from sklearn.datasets import make_classification

    settings = {"n_informative": 20, "n_clusters_per_class": 4, "random_state": 0}
    return _split(*make_classification(scaled(rows) * 5 // 4, columns, **settings))


def documents(rows, columns=50_000, words=40, unit_length=True):
    """Counts over a Zipf-like vocabulary, labelled by a noisy linear rule."""
    random, rows = np.random.default_rng(0), scaled(rows)
    total = rows + _HELD_OUT
    chosen = (columns ** random.random(total * words)).astype(np.int32)
    starts = np.arange(total + 1, dtype=np.int32) * words
    X = scipy.sparse.csr_array((np.ones(len(chosen)), chosen, starts), (total, columns))
    X.sum_duplicates()
    scores = X @ random.standard_normal(columns) / words**0.5 + 0.3 * random.standard_normal(total)
    return _split(X / words**0.5 if unit_length else X, scores > np.median(scores), rows)


def heart():
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(SHARED_DATA / "tables/heart_scale")
    return _split(X.toarray(), y > 0)


def digit_pixels():
    table = np.loadtxt(SHARED_DATA / "course/mnist_5k.csv.gz", delimiter=",")
    return table[:, :-1] / 255, table[:, -1].astype(int)


def digits():
    return _split(*digit_pixels())


def spam():
    train, test = (
        scipy.io.loadmat(SHARED_DATA / f"course/spam{part}.mat") for part in ("Train", "Test")
    )
    X = np.ascontiguousarray(np.vstack([train["X"], test["Xtest"]]), np.float64)
    return _split(X, np.append(train["y"], test["ytest"]), len(train["X"]))


def sms():
    from sklearn.feature_extraction.text import TfidfVectorizer

    lines = (SHARED_DATA / "tables/SMSSpamCollection").read_text(encoding="utf-8").strip()
    labels, messages = zip(*(line.split("\t", 1) for line in lines.split("\n")), strict=True)
    X = scipy.sparse.csr_array(TfidfVectorizer().fit_transform(messages))
    return _split(X, np.array(labels) == "spam")


def adult():
    import pandas as pd

    table = pd.read_csv(SHARED_DATA / "tables/adult.data.gz", header=None, skipinitialspace=True)
    levels = {}
    for column in table.select_dtypes(exclude="number"):
        table[column], found = pd.factorize(table[column], sort=True)
        levels[column] = list(found)
    y, _ = table.pop(14).to_numpy(), levels.pop(14)
    return _split(np.ascontiguousarray(table, float), y, levels=levels)


def wine():
    table = np.loadtxt(SHARED_DATA / "tables/winequality-red.csv", delimiter=";", skiprows=1)
    table = table[np.sort(np.unique(table, axis=0, return_index=True)[1])]
    X = table[:, :-1]
    return _split((X - X.mean(axis=0)) / X.std(axis=0), table[:, -1])
