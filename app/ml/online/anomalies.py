"""The Gaussian detector on running moments, so that what counts as normal follows the stream.

Without a `log_epsilon`, the threshold is a distance: the chi-square quantile for the number of
features, times a factor that is nudged until the wanted share is flagged (Robbins and Monro).
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from app.arrays import Integers, Mask, Matrix, Vector
from app.errors import TooLarge
from app.ml.algorithms.gaussian_anomaly import DEFAULT_ANOMALY_SHARE, GaussianAnomaly
from app.ml.estimator import Prediction
from app.ml.gaussian import Gaussian
from app.ml.kernel import kernel
from app.ml.legend import Features as Named
from app.ml.legend import Kind, Legend, Target
from app.ml.online.features import HASHED, every_key
from app.ml.online.learner import Batch, Features, Learner, Lesson
from app.ml.online.scaling import (
    CLIP,
    COUNT,
    MEAN,
    MEMORY,
    STATISTICS,
    VARIANCE,
    inherited,
    observe,
    standardised,
)
from app.ml.online.state import Draft
from app.ml.online.whole import WholeRows, spread_row, whole_rows
from app.tables.table import Table

_FEWEST_VALUES = 3
_MORE_THAN_ONCE = 1.01
_MOST_CORRELATED = 512
_NUDGE = 0.02
_LEAST_SHARE = 1e-9
_ROWS, _LOG_FACTOR = range(2)


class AnomalyLearner(Learner):
    honours = frozenset({"covariance", "log_epsilon", "anomaly_share"})
    keeps_plan = True
    predicts_quickly = False
    vocabulary = 2**6

    def start(self, draft: Draft, side_tables: Mapping[str, Table]) -> None:
        if self.origin is None:
            return
        trained = self.origin.estimator
        slots, full = np.arange(len(trained.mean)) + 1, trained.covariance.ndim == 2
        deviations = np.sqrt(np.diag(trained.covariance) if full else trained.covariance)
        draft.put("moments", slots, inherited(trained.count, trained.mean, deviations))
        if full:
            divisors = np.where(deviations > 0, deviations, 1.0)
            draft.put("correlations", slots, trained.covariance / divisors / divisors[:, None])
        limit = 2 * (trained.density.log_peak - trained.log_epsilon)
        factor = max(limit, _LEAST_SHARE) / self.usual_limit(len(slots))
        draft.vector("threshold", 2)[:] = trained.count, math.log(factor)

    @property
    def share(self) -> float:
        share = self.params.anomaly_share
        return DEFAULT_ANOMALY_SHARE if share is None else max(float(share), _LEAST_SHARE)

    def usual_limit(self, features: int) -> float:
        return float(scipy.special.chdtri(features, self.share))

    def run(self, draft: Draft, batch: Batch, lesson: Lesson) -> Prediction:
        whole = whole_rows(draft, batch)
        normal = _Normal(self, draft, whole.slots, whole.numeric)
        if not lesson.learning:
            return normal.judge(_spread(whole, 0, batch.count))
        said = []
        for row, weight in enumerate(lesson.weights.tolist()):
            X = _spread(whole, row, row + 1)
            said.append(normal.judge(X))
            if weight:
                normal.learn(X[0], weight, bool(said[-1].values[0]))
        normal.keep(draft)
        return Prediction.joined(said)

    def details(self, draft: Draft, batch: Batch) -> dict[str, list[Any]]:
        whole = whole_rows(draft, batch)
        normal = _Normal(self, draft, whole.slots, whole.numeric)
        if (fitted := normal.fitted()) is None:
            return {"unusual_features": [[]] * batch.count}
        return fitted[0].details(normal.filled(_spread(whole, 0, batch.count)), fitted[1])

    def summary(self, draft: Draft, features: Features, target: Target) -> dict[str, Any]:
        fitted = _Normal(self, draft, features.slots, features.numeric).fitted()
        return fitted[0].summary(fitted[1]) if fitted else {"log_epsilon": None}


class _Normal:
    """The statistics of the normal rows, for the features in these slots."""

    def __init__(
        self, learner: AnomalyLearner, draft: Draft, slots: Integers, numeric: Mask
    ) -> None:
        self._learner, self._slots, self._numeric = learner, slots, numeric
        self._moments = draft.rows("moments", slots, STATISTICS)
        self._threshold = draft.vector("threshold", 2)
        keys = every_key(draft)
        self._names = np.array([keys[slot - 1][1:] for slot in slots.tolist()], object)
        self._kinds = np.where(numeric, Kind.CONTINUOUS, Kind.INDICATOR)
        self._offsets, self._scales = np.zeros(len(slots)), np.ones(len(slots))
        self._named = np.array([not name.startswith(HASHED) for name in self._names], np.bool_)
        self._new_terms = ~numeric
        if learner.origin:
            trained = learner.origin.legend.features
            planned = slots <= len(trained.names)
            self._new_terms &= ~planned
            for own, theirs in zip(
                (self._kinds, self._offsets, self._scales),
                (trained.kinds, trained.offset, trained.scale),
                strict=True,
            ):
                own[planned] = theirs[slots[planned] - 1]
        self._correlations = np.empty((0, 0))
        if learner.params.covariance == "full":
            if learner.origin is None and len(slots) > _MOST_CORRELATED:
                raise TooLarge(
                    f"A full covariance takes {_MOST_CORRELATED} features online. Use `diagonal`."
                )
            self._correlations = draft.look("correlations", slots, len(slots)).take(slots - 1, 1)

    def keep(self, draft: Draft) -> None:
        if self._correlations.size:
            by_slot = self._correlations.take(self._slots.argsort(), axis=1)
            draft.put("correlations", self._slots, by_slot)

    @property
    def _active(self) -> Mask:
        """Not values met once, nor hashed ones: a column of ids would drown all the others."""
        counts = self._moments[:, COUNT]
        recurs = np.abs(self._moments[:, MEAN]) * np.minimum(counts, MEMORY) > _MORE_THAN_ONCE
        active: Mask = (counts >= _FEWEST_VALUES) & self._named & (recurs | ~self._new_terms)
        return active

    def filled(self, X: Matrix) -> Matrix:
        """The active features, with the mean for a missing number."""
        return np.where(np.isnan(X), self._moments[:, MEAN], X).compress(self._active, axis=1)

    def fitted(self) -> tuple[GaussianAnomaly, Legend] | None:
        """The detector that training would give on these statistics."""
        if not (active := np.flatnonzero(self._active)).size:
            return None
        mean, covariance = self._moments[active, MEAN], self._moments[active, VARIANCE]
        if self._correlations.size:
            correlations = self._correlations[active[:, None], active]
            own = np.diag(correlations)
            factors = np.sqrt(covariance / np.where(own > 0, own, 1.0))
            variances, covariance = covariance, correlations * factors * factors[:, None]
            np.fill_diagonal(covariance, variances)
        names = self._names[active].tolist()
        parts = self._kinds[active], self._offsets[active], self._scales[active]
        features = Named(names, *parts, names, np.arange(len(active)))
        count, log_factor = self._threshold.tolist()
        density = Gaussian.of(count, mean, covariance, features)
        log_epsilon = self._learner.params.log_epsilon
        if log_epsilon is None:
            limit = self._learner.usual_limit(len(active)) * math.exp(log_factor)
            log_epsilon = density.log_peak - limit / 2
        detector = GaussianAnomaly(count, mean, covariance, density, log_epsilon, {})
        return detector, Legend(features, Target("anomaly"))

    def judge(self, X: Matrix) -> Prediction:
        if fitted := self.fitted():
            return fitted[0].predict(self.filled(X))
        return Prediction(np.zeros(len(X), np.bool_), scores=np.full(len(X), np.nan))

    def learn(self, x: Vector, weight: float, flagged: bool) -> None:
        rows = self._threshold[_ROWS]
        _observe_row(self._moments, self._correlations, self._numeric, x, weight, rows)
        self._threshold[_ROWS] += weight
        # A threshold that training chose by labelled anomalies is not one for a share.
        if self._learner.origin is None or self._learner.target is None:
            self._threshold[_LOG_FACTOR] += _NUDGE * (flagged - self._learner.share)


def _spread(whole: WholeRows, start: int, stop: int) -> Matrix:
    X = np.empty((stop - start, len(whole.slots)))
    for row, x in enumerate(X, start):
        spread_row(whole, row, x)
    return X


@kernel
def _observe_row(
    moments: Matrix, correlations: Matrix, numeric: Mask, x: Vector, weight: float, rows: float
) -> None:
    standard = np.zeros(len(x))
    for feature in range(len(x)):
        if not numeric[feature] and moments[feature, COUNT] == 0.0:
            if x[feature] == 0.0:
                continue
            moments[feature, COUNT] = rows  # all of which lacked this new value
        if x[feature] == x[feature]:
            standard[feature] = min(max(standardised(moments, feature, x[feature]), -CLIP), CLIP)
            observe(moments, feature, x[feature], weight)
    share = min(weight / min(rows + weight, MEMORY), 1.0)
    for first in range(len(correlations)):
        for second in range(len(correlations)):
            product = standard[first] * standard[second]
            correlations[first, second] += share * (product - correlations[first, second])
