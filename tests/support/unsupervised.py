"""Fits without a target, in process."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

from app.ml.data import Data, on_threads
from app.ml.legend import Target
from app.ml.registry import ALGORITHMS
from app.ml.run import Run

seeds = st.integers(0, 2**31)


def unlabelled(X, task, weights=None, executor=on_threads):
    return replace(Data.from_arrays(X, None, Target(task), weights=weights), executor=executor)


def fit(name, X, weights=None, executor=on_threads, run=None, **settings):
    algorithm = ALGORITHMS[name]
    params = algorithm.params(**settings)
    data = unlabelled(X, params.tasks[0], weights, executor)
    return algorithm.estimator.fit(data, params, run or Run())


def blobs(count, width, clusters, spread=3.0, seed=0):
    random = np.random.default_rng(seed)
    centres = spread * random.standard_normal((clusters, width))
    return centres[random.integers(clusters, size=count)] + random.standard_normal((count, width))


def submit(api, dataset, **algorithm):
    """The answer to a training request, for one that should be refused at once."""
    request = {"dataset": dataset["id"], "model": "refused", "algorithm": algorithm}
    return api.post("/v1/jobs/train?wait=60", json=request)
