"""Labelled rows for timing classifiers, with held-out rows to score them on."""

from typing import NamedTuple

import numpy as np
import scipy

from app.arrays import Design
from app.ml.data import Data
from app.ml.legend import Features, Target
from app.ml.run import Run
from benchmarks.harness import SHARED_DATA

_HELD_OUT = 5000


class Split(NamedTuple):
    X: Design
    y: np.ndarray
    test_X: Design
    test_y: np.ndarray
    features: Features


def fit(estimator, params, split):
    target = Target("classification", "y", list(range(split.y.max() + 1)))
    return estimator.fit(Data.from_arrays(split.X, split.y, target, split.features), params, Run())


def accuracy(labels, split):
    return float(np.mean(labels == split.test_y))


def _split(X, y, held):
    y = np.asarray(y, np.int64)
    return Split(X[~held], y[~held], X[held], y[held], Features.plain(X.shape[1]))


def _standard_split(X, y):
    return _split(X, y, np.arange(len(y)) % 5 == 4)


def synthetic(count, width):
    """Two classes of two overlapping clouds each."""
    random = np.random.default_rng(0)
    cloud = random.integers(4, size=count + _HELD_OUT)
    X = random.standard_normal((len(cloud), width))
    X += (2.5 / np.sqrt(width) * random.standard_normal((4, width)))[cloud]
    return _split(X, cloud % 2, np.arange(len(cloud)) >= count)


def documents(count, width=50_000, words=40):
    """Rows of about unit length over a Zipf-like vocabulary, labelled by a noisy linear rule."""
    random, total = np.random.default_rng(0), count + _HELD_OUT
    columns = (width ** random.random(total * words)).astype(np.int32)
    starts = np.arange(total + 1, dtype=np.int32) * words
    X = scipy.sparse.csr_array(
        (np.full(len(columns), words**-0.5), columns, starts), (total, width)
    )
    X.sum_duplicates()
    scores = X @ random.standard_normal(width) + 0.3 * random.standard_normal(total)
    return _split(X, scores > np.median(scores), np.arange(total) >= count)


def heart():
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(SHARED_DATA / "tables/heart_scale")
    return _standard_split(X.toarray(), y > 0)


def digits():
    table = np.loadtxt(SHARED_DATA / "course/mnist_5k.csv.gz", delimiter=",")
    return _standard_split(table[:, :-1] / 255, table[:, -1])


def spam():
    train, test = (
        scipy.io.loadmat(SHARED_DATA / f"course/spam{part}.mat") for part in ("Train", "Test")
    )
    X = np.ascontiguousarray(np.vstack([train["X"], test["Xtest"]]), np.float64)
    return _split(X, np.append(train["y"], test["ytest"]), np.arange(len(X)) >= len(train["X"]))


def sms():
    from sklearn.feature_extraction.text import TfidfVectorizer

    lines = (SHARED_DATA / "tables/SMSSpamCollection").read_text(encoding="utf-8").strip()
    labels, messages = zip(*(line.split("\t", 1) for line in lines.split("\n")), strict=True)
    X = scipy.sparse.csr_array(TfidfVectorizer().fit_transform(messages))
    return _standard_split(X, np.array(labels) == "spam")
