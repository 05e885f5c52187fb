"""Naive Bayes row by row: the same sufficient statistics as in training, slowly forgotten.

A number is Gaussian. The values of a category, or the words of a text, are outcomes of one draw.
"""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from app.arrays import Integers, Matrix, Vector
from app.ml.bayes import BERNOULLI, DISTRIBUTIONS, GAUSSIAN, MULTINOMIAL, Counts
from app.ml.estimator import Prediction
from app.ml.kernel import kernel
from app.ml.legend import Target
from app.ml.online.cells import source_of_key
from app.ml.online.learner import Batch, Features, Learner, Lesson
from app.ml.online.scaling import LARGEST, MEAN, MEMORY, STATISTICS, inherited, observe, tamed
from app.ml.online.state import Draft
from app.ml.optimize.rows import Rows
from app.ml.probabilities import likeliest, softmax
from app.tables.table import Table

# A row of any table begins with the example at which it was last faded, and its number of outcomes
# (for a feature, 1 once it has been seen). Then each class has a weight, a mean and a scatter.
_FADED_AT, _OUTCOMES, _HEAD = 0, 1, 2
_WEIGHT, _MEAN, _SCATTER, _PER_CLASS = 0, 1, 2, 3
_NO_VARIANCE = 1e-9
_MOST_FEATURES_SHOWN = 1000


class _Tables(NamedTuple):
    features: Matrix
    draws: Matrix  # totals over the features of each category or text
    prior: Matrix  # one row
    moments: Matrix  # of each number over all classes, to tame extreme values by
    distributions: Integers  # of each feature
    draw_of: Integers


class BayesLearner(Learner):
    honours = frozenset({"smoothing"})
    keeps_plan = True

    def lasting(self) -> Integers:
        """An absent word says nothing, but a number or a flag that is 0 does."""
        return np.flatnonzero(self._counts.distributions != MULTINOMIAL)

    @cached_property
    def _counts(self) -> Counts:
        assert self.origin
        counts: Counts = self.origin.estimator.counts
        return counts

    def start(self, draft: Draft, side_tables: Mapping[str, Table]) -> None:
        if self.origin is None:
            return
        counts, features = self._counts, self.origin.legend.features
        classes, width = counts.sums.shape
        table = draft.rows("bayes", np.arange(width) + 1, _width(classes))
        gaussian, rows = counts.distributions == GAUSSIAN, counts.rows[:, None]
        table[:, _OUTCOMES] = 1.0
        weights, means, scatters = _by_class(table)
        weights[:] = np.where(gaussian, rows, counts.sums).T
        means[:] = np.where(gaussian, counts.sums / (rows + (rows == 0)), 0.0).T
        scatters[:] = counts.scatter.T
        _by_class(draft.block("prior", 1, _width(classes)))[0][0] = counts.rows
        mean = np.average(means, 1, counts.rows)
        variance = ((means - mean[:, None]) ** 2 @ counts.rows + scatters.sum(1)) / rows.sum()
        draft.put("moments", np.arange(width) + 1, inherited(rows.sum(), mean, np.sqrt(variance)))
        for source in features.sources:
            draft.add("draws", source)
        draws = draft.block("draws", len(features.sources), _width(classes))
        drawn = counts.distributions == MULTINOMIAL
        np.add.at(draws, counts.groups[drawn], table[drawn])

    def run(self, draft: Draft, batch: Batch, lesson: Lesson) -> Prediction:
        classes = max(lesson.classes, 1)
        distributions, draws = self._kinds(draft, batch.features)
        used, draw_of = np.unique(draws, return_inverse=True)
        tables = _Tables(
            draft.rows("bayes", batch.features.slots, _width(classes)),
            draft.rows("draws", used, _width(classes)),
            draft.block("prior", 1, _width(classes)),
            draft.rows("moments", batch.features.slots, STATISTICS),
            distributions,
            draw_of,
        )
        scores = np.full((batch.count, classes), -np.inf)
        rows = batch.rows._replace(values=batch.raw)
        _run(tables, rows, self.params.smoothing, lesson.y, lesson.weights, lesson.known, scores)
        return likeliest(softmax(scores))

    def _kinds(self, draft: Draft, features: Features) -> tuple[Integers, Integers]:
        """Each feature's distribution, and the draw of which it is an outcome."""
        distributions = np.where(features.numeric, GAUSSIAN, MULTINOMIAL)
        draws = np.zeros(len(distributions), np.int64)
        own = np.ones(len(distributions), np.bool_)
        if self.origin:
            own = (features.slots < 1) | (features.slots > len(self._counts.groups))
            distributions[~own] = self._counts.distributions[features.slots[~own] - 1]
            draws[~own] = self._counts.groups[features.slots[~own] - 1]
        for index in np.flatnonzero(own).tolist():
            column = "" if features.numeric[index] else source_of_key(features.keys[index])
            draws[index] = draft.add("draws", column)
        return distributions, draws

    def summary(self, draft: Draft, features: Features, target: Target) -> dict[str, Any]:
        names, width = list(map(str, target.classes)), _width(len(target.classes))
        prior = _by_class(draft.peek("prior", 1, width))[0][0]
        weights, means, scatters = _by_class(draft.look("bayes", features.slots, width))
        distributions, _ = self._kinds(draft, features)
        described = {}
        for index in np.argsort(-weights.sum(axis=1), kind="stable")[:_MOST_FEATURES_SHOWN]:
            tables = {"count": weights[index]}
            if distributions[index] == GAUSSIAN:
                deviations = np.sqrt(scatters[index] / weights[index])
                tables = {"mean": means[index], "deviation": deviations}
            described[features.keys[index][1:]] = {
                "distribution": DISTRIBUTIONS[distributions[index]],
                **{key: dict(zip(names, row, strict=True)) for key, row in tables.items()},
            }
        return {"priors": dict(zip(names, prior / prior.sum(), strict=True)), "features": described}


def _width(classes: int) -> int:
    return _HEAD + _PER_CLASS * classes


def _by_class(table: Matrix) -> list[Matrix]:
    """Views of the weights, the means and the scatters."""
    return [table[:, _HEAD + part :: _PER_CLASS] for part in range(_PER_CLASS)]


@kernel
def _run(
    tables: _Tables,
    rows: Rows,
    smoothing: float,
    y: Vector,
    weights: Vector,
    known: Integers,
    scores: Matrix,
) -> None:
    features, draws, prior = tables.features, tables.draws, tables.prior
    for row in range(len(scores)):
        active = known[row] if len(y) else scores.shape[1]
        now, answer = prior[0, _FADED_AT], scores[row, :active]
        for label in range(active):
            answer[label] = math.log(max(prior[0, _HEAD + _PER_CLASS * label], _NO_VARIANCE))
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            feature = rows.columns[entry]
            if features[feature, _OUTCOMES]:
                _weigh(tables, feature, rows.values[entry], now, smoothing, answer)
        if not len(y) or weights[row] == 0.0:
            continue
        own = _HEAD + _PER_CLASS * int(y[row])
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            feature, value = rows.columns[entry], rows.values[entry]
            _fade(features, feature, now)
            if tables.distributions[feature] == GAUSSIAN:
                _observe(tables, feature, own, value, weights[row])
            elif tables.distributions[feature] == BERNOULLI:
                features[feature, own] += weights[row] * (value > 0.0)
            else:
                draw, amount = tables.draw_of[feature], weights[row] * min(max(value, 0.0), MEMORY)
                _fade(draws, draw, now)
                features[feature, own] += amount
                draws[draw, own] += amount
                draws[draw, _OUTCOMES] += 1.0 - features[feature, _OUTCOMES]
            features[feature, _OUTCOMES] = 1.0
        prior[0, own] += weights[row]
        _fade(prior, 0, now + 1.0)


@kernel
def _fade(table: Matrix, row: int, now: float) -> None:
    """A row is brought up to date only when it is next needed."""
    kept = math.exp((table[row, _FADED_AT] - now) / MEMORY)
    table[row, _FADED_AT] = now
    for own in range(_HEAD, table.shape[1], _PER_CLASS):
        table[row, own + _WEIGHT] *= kept
        table[row, own + _SCATTER] *= kept


@kernel
def _weigh(
    tables: _Tables, feature: int, value: float, now: float, smoothing: float, scores: Vector
) -> None:
    """Add each class's log likelihood of this value."""
    table, draws, draw = tables.features, tables.draws, tables.draw_of[feature]
    if tables.distributions[feature] == GAUSSIAN:
        _weigh_number(table, feature, value, scores)
        return
    kept = math.exp((table[feature, _FADED_AT] - now) / MEMORY)
    kept_of_draw = math.exp((draws[draw, _FADED_AT] - now) / MEMORY)
    for label in range(len(scores)):
        own = _HEAD + _PER_CLASS * label
        count, rows = table[feature, own] * kept, tables.prior[0, own]
        if tables.distributions[feature] == BERNOULLI:
            count = count if value > 0.0 else max(rows - count, 0.0)
            scores[label] += math.log((count + smoothing) / (rows + 2.0 * smoothing))
        else:
            total = draws[draw, own] * kept_of_draw + smoothing * draws[draw, _OUTCOMES]
            scores[label] += min(max(value, 0.0), LARGEST) * math.log((count + smoothing) / total)


@kernel
def _pooled(table: Matrix, feature: int, classes: int) -> tuple[float, float]:
    """The mean and variance over all classes."""
    weight = mean = scatter = 0.0
    for own in range(_HEAD, _HEAD + _PER_CLASS * classes, _PER_CLASS):
        more, gap = table[feature, own], table[feature, own + _MEAN] - mean
        if more > 0.0:
            scatter += table[feature, own + _SCATTER] + gap * gap * (
                weight * more / (weight + more)
            )
            weight += more
            mean += gap * (more / weight)
    return mean, scatter / weight if weight > 0.0 else 0.0


@kernel
def _weigh_number(table: Matrix, feature: int, value: float, scores: Vector) -> None:
    """A class in which the number has not varied is treated as in `Counts.gaussians`."""
    pooled_mean, pooled = _pooled(table, feature, len(scores))
    if pooled <= (_NO_VARIANCE * pooled_mean) ** 2:
        return
    for label in range(len(scores)):
        own = _HEAD + _PER_CLASS * label
        weight = table[feature, own]
        mean = table[feature, own + _MEAN] if weight > 0.0 else pooled_mean
        variance = table[feature, own + _SCATTER] / weight if weight > 0.0 else 0.0
        if variance <= _NO_VARIANCE * pooled:
            variance = pooled / (weight + 1.0)
        distance = min((value - mean) * (value - mean) / variance, LARGEST)
        scores[label] -= 0.5 * (distance + math.log(variance))


@kernel
def _observe(tables: _Tables, feature: int, own: int, value: float, weight: float) -> None:
    table, tame = tables.features, tamed(tables.moments, feature, value)
    if observe(tables.moments, feature, value, weight):
        for index in range(_HEAD, table.shape[1]):
            table[feature, index] = 0.0
        tame = tables.moments[feature, MEAN]
    before, gap = table[feature, own], tame - table[feature, own + _MEAN]
    share = weight / (before + weight)
    table[feature, own] += weight
    table[feature, own + _MEAN] += share * gap
    table[feature, own + _SCATTER] += before * share * gap * gap
