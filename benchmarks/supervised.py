"""Our algorithms and their peers, as contenders on a `Split`."""

from contextlib import nullcontext
from functools import partial
from importlib import import_module

import numpy as np

from app.ml.data import Data
from app.ml.legend import Features, Kind, Target
from app.ml.registry import ALGORITHMS
from app.ml.run import Run
from app.ml.threads import CORES, parallel
from benchmarks.goals import LIMIT
from benchmarks.harness import Contender

INTELEX = "scikit-learn-intelex"


def fit(name, split, **settings):
    features = Features.plain(split.X.shape[1])
    features.levels.update(split.levels)
    features.kinds[list(split.levels)] = Kind.CODE
    target = Target("classification" if split.classes else "regression", "y", split.classes)
    data, algorithm = Data.from_arrays(split.X, split.y, target, features), ALGORITHMS[name]
    return algorithm.estimator.fit(data, algorithm.params(**settings), Run())


def score(answers, split):
    """On the held-out rows: accuracy of labels, AUC of two classes' probabilities, or R²."""
    y = split.test_y
    if not split.classes:
        return 1 - np.mean((answers - y) ** 2) / y.var()
    if answers.ndim == 1 or len(split.classes) > 2:
        return np.mean((answers if answers.ndim == 1 else answers.argmax(axis=1)) == y)
    negatives, positives = np.sort(answers[y == 0, 1]), answers[y == 1, 1]
    below = sum(np.searchsorted(negatives, positives, side) for side in ("left", "right")) / 2
    return below.mean() / len(negatives)


def _contender(run, answer, with_answers, **options):
    if with_answers:
        return Contender(lambda split: answer(run(split), split), score, **options)
    return Contender(run, lambda model, split: score(answer(model, split), split), **options)


def ours(name, labels=False, with_answers=False, **settings):
    """It is scored by `labels` or else probabilities, which `with_answers` times as well."""

    def answer(model, split):
        found = model.predict(split.test_X)
        return found.probabilities if split.classes and not labels else found.values

    return _contender(partial(fit, name, **settings), answer, with_answers)


def in_float32(split):
    return nullcontext(
        split._replace(X=split.X.astype(np.float32), test_X=split.test_X.astype(np.float32))
    )


def peer(path, labels=False, with_answers=False, start=nullcontext, **settings):
    """`path` leads to a class like scikit-learn's, and {} in it is Classifier or Regressor."""
    library, name = path.rsplit(".", 1)

    def run(split):
        ending = "Classifier" if split.classes else "Regressor"
        kind = getattr(import_module(library), name.format(ending))
        return kind(**settings).fit(split.X, split.y)

    def answer(model, split):
        return (model.predict_proba if split.classes and not labels else model.predict)(
            split.test_X
        )

    return _contender(run, answer, with_answers, library=library, start=start)


lightgbm = partial(peer, "lightgbm.LGBM{}", verbose=-1, n_jobs=CORES, random_state=0)


def _gram_matrix(data):
    return sum(parallel(lambda part: part.T @ part, np.array_split(data.X, 4 * CORES)))


GRAM_LIMIT = {LIMIT: Contender(_gram_matrix)}
