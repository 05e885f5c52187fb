"""Sequential k-means (MacQueen, 1967), with old rows slowly forgotten.

Alone, that stays stuck with two centroids in one group, and never finds a group that is new. So a
rival with one spare centroid learns beside it. Now and then the rival merges its two least
distinct clusters, by Ward's criterion, and takes over (after Guedalia, London and Werman, 1999).
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from app.arrays import Integers, Mask, Matrix, Vector
from app.ml.estimator import Prediction
from app.ml.kernel import kernel
from app.ml.legend import Target
from app.ml.online.learner import Batch, Features, Learner, Lesson
from app.ml.online.scaling import CLIP, COUNT, LARGEST, STATISTICS, VARIANCE, inherited, observe
from app.ml.online.state import Draft
from app.ml.online.whole import WholeRows, spread_row, whole_rows
from app.tables.table import Table

_MEMORY_PER_CLUSTER = 1000.0
_FEWEST_TRIAL_ROWS_PER_CLUSTER = 3.0
_TRIALS_PER_MEMORY = 5.0
_TRIAL_ROWS, _DISTORTION = range(2)


class _Clusters(NamedTuple):
    """The first k are the model's, and the k + 1 after them the rival's."""

    centroids: Matrix  # features by clusters, in the units of the raw entries
    sizes: Vector
    moments: Matrix  # running statistics, by which distances in numbers are scaled
    trial: Vector


class KMeansLearner(Learner):
    honours = frozenset({"k"})
    keeps_plan = True
    vocabulary = 2**8

    @property
    def _k(self) -> int:
        if self.origin is None:
            return int(self.params.clusters)
        return len(self.origin.estimator.sizes)

    def start(self, draft: Draft, side_tables: Mapping[str, Table]) -> None:
        if self.origin is None:
            return
        trained = self.origin.estimator
        k, width = trained.centroids.shape
        table = draft.rows("centroids", np.arange(width) + 1, 2 * k + 1)
        table[:, :-1] = np.tile(trained.centroids.T, 2)
        remembered = min(1.0, k * _MEMORY_PER_CLUSTER / trained.sizes.sum())
        draft.vector("sizes", 2 * k + 1)[:-1] = np.tile(trained.sizes * remembered, 2)
        draft.vector("trial", 2)[_DISTORTION] = trained.distortion
        mean = np.average(trained.centroids, 0, trained.sizes)
        variance = (
            np.average((trained.centroids - mean) ** 2, 0, trained.sizes) + trained.distortion
        )
        draft.put(
            "moments", np.arange(width) + 1, inherited(self.origin.examples, mean, variance**0.5)
        )

    def run(self, draft: Draft, batch: Batch, lesson: Lesson) -> Prediction:
        whole = whole_rows(draft, batch)
        clusters = _Clusters(
            draft.rows("centroids", whole.slots, 2 * self._k + 1),
            draft.vector("sizes", 2 * self._k + 1),
            draft.rows("moments", whole.slots, STATISTICS),
            draft.vector("trial", 2),
        )
        nearest, distances = np.zeros(batch.count, np.int64), np.zeros(batch.count)
        _run(clusters, whole, lesson.weights, nearest, distances)
        return Prediction(nearest, scores=-distances)

    def summary(self, draft: Draft, features: Features, target: Target) -> dict[str, Any]:
        k, sizes = self._k, draft.peek("sizes", 1, 2 * self._k + 1)[0]
        centroids = draft.look("centroids", features.slots, 2 * k + 1)[:, :k].T.copy()
        if self.origin:
            trained = self.origin.legend.features
            planned = centroids[:, : len(trained.names)]
            planned[:] = trained.in_own_units(planned)
        return {
            "k": k,
            "features": features.names,
            "centroids": centroids,
            "sizes": [round(size) for size in sizes[:k].tolist()],
            "distortion": draft.peek("trial", 1, 2)[0, _DISTORTION],
        }


@kernel
def _run(
    clusters: _Clusters, whole: WholeRows, weights: Vector, nearest: Integers, distances: Vector
) -> None:
    _, sizes, moments, trial = clusters
    k, x, units = len(sizes) // 2, np.empty(len(moments)), np.empty(len(moments))
    for row in range(len(nearest)):
        spread_row(whole, row, x)
        _find_units(moments, whole.numeric, units)
        nearest[row], distances[row] = _nearest(clusters, 0, k, x, units)
        if not len(weights) or weights[row] == 0.0:
            continue
        _observe_row(clusters, whole.numeric, x, weights[row], nearest[row])
        _find_units(moments, whole.numeric, units)
        total = 0.0
        for cluster in range(len(sizes)):
            sizes[cluster] *= 1.0 - 1.0 / (k * _MEMORY_PER_CLUSTER)
            total += sizes[cluster] if cluster < k else 0.0
        own, distance = _nearest(clusters, 0, k, x, units)
        _join(clusters, _vacant_or(own, sizes, 0, k, distance > 0.0), x, weights[row])
        # The spare starts at a row that is served worse than most.
        far = distance > (trial[_DISTORTION] if sizes[2 * k - 1] else 0.0)
        own, _ = _nearest(clusters, k, 2 * k + 1, x, units)
        _join(clusters, _vacant_or(own, sizes, k, 2 * k + 1, far), x, weights[row])
        trial[_DISTORTION] += (
            (distance - trial[_DISTORTION]) * weights[row] / (total + weights[row])
        )
        trial[_TRIAL_ROWS] += sizes[2 * k] > 0.0
        if trial[_TRIAL_ROWS] >= max(
            k * _FEWEST_TRIAL_ROWS_PER_CLUSTER, total / _TRIALS_PER_MEMORY
        ):
            _end_trial(clusters, units)


@kernel
def _find_units(moments: Matrix, numeric: Mask, units: Vector) -> None:
    for feature in range(len(units)):
        variance = moments[feature, VARIANCE] if numeric[feature] else 1.0
        units[feature] = 1.0 / variance if variance > 0.0 else 0.0


@kernel
def _nearest(
    clusters: _Clusters, first: int, last: int, x: Vector, units: Vector
) -> tuple[int, float]:
    """Among the clusters that have rows. A missing number is left out of the distance."""
    best, least = first, math.inf
    for cluster in range(first, last):
        if clusters.sizes[cluster] == 0.0:
            continue
        distance = 0.0
        for feature in range(len(x)):
            gap = x[feature] - clusters.centroids[feature, cluster]
            if units[feature] and gap == gap:
                distance += min(gap * gap * units[feature], LARGEST)
        if distance < least:
            best, least = cluster, distance
    return best, least if least < math.inf else 0.0


@kernel
def _observe_row(clusters: _Clusters, numeric: Mask, x: Vector, weight: float, own: int) -> None:
    """Also pulls extreme values in, to within CLIP deviations of the row's own centroid."""
    centroids, moments = clusters.centroids, clusters.moments
    for feature in range(len(x)):
        if x[feature] != x[feature]:
            continue
        value, variance = min(max(x[feature], -LARGEST), LARGEST), moments[feature, VARIANCE]
        measured = numeric[feature] or moments[feature, COUNT] > 0.0
        if measured and observe(moments, feature, value, weight):
            for cluster in range(len(clusters.sizes)):
                centroids[feature, cluster] = value
        reach = CLIP * math.sqrt(variance) if variance > 0.0 else math.inf
        x[feature] = min(
            max(value, centroids[feature, own] - reach), centroids[feature, own] + reach
        )


@kernel
def _vacant_or(own: int, sizes: Vector, first: int, last: int, may_found: bool) -> int:
    if may_found:
        for cluster in range(first, last):
            if sizes[cluster] == 0.0:
                return cluster
    return own


@kernel
def _join(clusters: _Clusters, cluster: int, x: Vector, weight: float) -> None:
    clusters.sizes[cluster] += weight
    share = weight / clusters.sizes[cluster]
    for feature in range(len(x)):
        if x[feature] == x[feature]:
            before = clusters.centroids[feature, cluster]
            clusters.centroids[feature, cluster] = (1.0 - share) * before + share * x[feature]


@kernel
def _end_trial(clusters: _Clusters, units: Vector) -> None:
    centroids, sizes, _, trial = clusters
    k, spare = len(sizes) // 2, len(sizes) - 1
    kept, freed, least = k, spare, math.inf
    for first in range(k, spare):
        for second in range(first + 1, spare + 1):
            cost = 0.0
            for feature in range(len(units)):
                cost += (centroids[feature, first] - centroids[feature, second]) ** 2 * units[
                    feature
                ]
            cost *= sizes[first] * sizes[second] / (sizes[first] + sizes[second])
            if cost < least:
                kept, freed, least = first, second, cost
    # The larger keeps its number, and the spare takes the one that is freed.
    if freed != spare and sizes[freed] > sizes[kept]:
        kept, freed = freed, kept
    _join(clusters, kept, centroids[:, freed].copy(), sizes[freed])
    for cluster in range(k):
        source = spare if cluster + k == freed else cluster + k
        sizes[cluster] = sizes[cluster + k] = sizes[source]
        for feature in range(len(units)):
            centroids[feature, cluster] = centroids[feature, cluster + k] = centroids[
                feature, source
            ]
    sizes[spare] = trial[_TRIAL_ROWS] = 0.0
