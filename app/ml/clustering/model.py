"""What every clustering offers: centroids, sizes, a distortion, and a cluster for a new row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from app.arrays import Design, Integers, Matrix, Vector
from app.errors import InvalidInput
from app.ml.clustering.distances import central, distances_to, squared_lengths
from app.ml.data import Block, Data
from app.ml.estimator import Estimator, P, Shape
from app.ml.legend import Legend
from app.ml.telling import telling_features

DEFAULT_CLUSTERS = 8
_MOST_SCORES_AT_ONCE = 2**20
_CELLS_IN_CACHE, _FEWEST_ROWS_IN_CACHE = 2**16, 512


def check_cluster_count(k: int | None, shape: Shape) -> None:
    if k is not None and k > shape.rows:
        raise InvalidInput(
            f"{k} clusters cannot be made from {shape.rows} rows. Set k to at most {shape.rows}."
        )


class Nearest:
    """Finds which of some points each row is nearest to."""

    def __init__(self, points: Matrix) -> None:
        # Measured from amid the points, so that large values such as times do not cancel.
        self.origin = central(points)
        shifted = points - self.origin
        self.factors = np.ascontiguousarray(shifted.T)
        self.thresholds = squared_lengths(shifted) / 2
        self.sparse_thresholds = self.thresholds + self.origin @ self.factors
        self.rows_at_once = max(1, _MOST_SCORES_AT_ONCE // len(points))
        self.rows_in_cache = max(_CELLS_IN_CACHE // sum(points.shape), _FEWEST_ROWS_IN_CACHE)

    def to(self, X: Design) -> Integers:
        count, step = X.shape[0], self.rows_at_once
        step = min(step, self.rows_in_cache) if isinstance(X, np.ndarray) else step
        if count > step:
            return np.concatenate([self.to(X[at : at + step]) for at in range(0, count, step)])
        if isinstance(X, np.ndarray):
            closeness = (X - self.origin) @ self.factors
            closeness -= self.thresholds
        else:
            closeness = X @ self.factors - self.sparse_thresholds
        nearest: Integers = closeness.argmax(axis=1)
        return nearest


@dataclass(frozen=True, eq=False)
class Clustering(Estimator[P]):
    centroids: Matrix  # (k, features), on the prepared features
    sizes: Vector  # the weight of each cluster's rows
    distortion: float  # mean squared distance from a row to its centroid, as prepared

    def summary(self, legend: Legend) -> dict[str, Any]:
        contrasts = self.centroids - np.average(self.centroids, 0, self.sizes)
        return {
            "k": len(self.sizes),
            "features": legend.features.names,
            "centroids": legend.features.in_own_units(self.centroids).tolist(),
            "sizes": [int(size) if size.is_integer() else size for size in self.sizes.tolist()],
            "distortion": self.distortion,
            "telling_features": telling_features(contrasts, legend.features),
        }

    def metrics(self, data: Data, held_out: bool) -> dict[str, Any]:
        cost, weight = data.sum(_cost, self)
        return {"distortion": cost / weight}


def _cost(block: Block, model: Clustering[Any]) -> tuple[float, float]:
    clusters = model.predict(block.X).values
    distances = distances_to(block.X, model.centroids, clusters)
    return float(block.weights @ distances), float(block.weights.sum())
