"""Judging a clustering with no truth: Rousseeuw's silhouette, and the elbow of the distortion."""

from typing import Any

import numpy as np

from app.arrays import Vector, dense
from app.ml.data import Data
from app.ml.estimator import Estimator

_MOST_SILHOUETTE_ROWS = 2000
# At a clear elbow, further clusters help this many times less than the last one did.
_CLEAR_ELBOW = 2.0
_LEAST_SLOPE = 0.05


def silhouette(estimator: Estimator[Any], data: Data) -> float:
    """On a sample, since it compares every pair of rows. NaN for a single cluster."""
    chosen, size = np.zeros(data.count, np.bool_), min(data.count, _MOST_SILHOUETTE_ROWS)
    chosen[np.random.default_rng(0).choice(data.count, size, replace=False)] = True
    X = data.subset(chosen).collect().X
    _, cluster, sizes = np.unique(
        estimator.predict(X).values, return_inverse=True, return_counts=True
    )
    if len(sizes) < 2:
        return np.nan
    X = X if data.sparse else X - X.mean(axis=0)
    products = dense(X @ X.T)
    squares = products.diagonal()
    distances = np.sqrt(np.maximum(squares[:, None] + squares - 2 * products, 0))
    totals, own = distances @ np.eye(len(sizes))[cluster], (np.arange(len(cluster)), cluster)
    within = totals[own] / np.maximum(sizes[cluster] - 1, 1)
    totals[own] = np.inf
    nearest = (totals / sizes).min(axis=1)
    widths = (nearest - within) / np.maximum(np.maximum(nearest, within), np.finfo(float).tiny)
    return float(np.mean(widths * (sizes[cluster] > 1)))


def elbow(ks: list[int], distortions: Vector) -> int | None:
    """The k after which distortion falls much more slowly, on a log scale, than before it.

    Without clusters, distortion falls as a power of k, which is a straight line on that scale.
    """
    logs = np.log(np.maximum(distortions, distortions.max() * 1e-12 + np.finfo(float).tiny))
    steps = np.log(ks)
    if len(ks) < 3:
        return None
    before = (-np.diff(logs) / np.diff(steps))[:-1]
    after = (logs[1:-1] - logs[-1]) / (steps[-1] - steps[1:-1])
    bends = before / np.maximum(after, _LEAST_SLOPE)
    return ks[int(bends.argmax()) + 1] if bends.max() >= _CLEAR_ELBOW else None
