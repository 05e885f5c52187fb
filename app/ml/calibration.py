"""Probabilities from a classifier's scores, by Platt scaling (1999) with a slope and no offset.

An offset would move the boundary, and the likeliest class would then not always be the one that
the scores choose. With many classes the slope is the inverse of a softmax temperature, and offsets
may share out the probability that is left to the classes not chosen.
"""

from collections.abc import Callable

import numpy as np

from app.arrays import Integers, Mask, Matrix, Vector
from app.ml.data import Block, Data
from app.ml.evaluate.splits import inner_folds
from app.ml.linear import LinearWeights
from app.ml.optimize.solvers import minimize, overflow
from app.ml.probabilities import softmax
from app.ml.run import Run

_MOST_FOLDS = 3
_ROWS_WANTED = 1000
_ROWS_WANTED_OF_RAREST = 50
_MOST_ROWS_USED = 20_000
# With this many rows of each class for every weight, training scores are hardly flattered.
_ROWS_PER_WEIGHT = 20
_LEAST_SLOPE = 1e-3
_MOST_STEPS = 50
_SLOPE_TOLERANCE = 1e-4
_OFFSET_TOLERANCE = 1e-5
_LARGEST_SCORE = 1e100
LEAD = 1e-3


def calibration_folds(data: Data, seed: int, linear: bool) -> list[Mask]:
    """Sets of rows to hold out and score: no more than one slope needs, and perhaps none."""
    sizes = np.bincount(data.y.astype(np.int64))
    rarest = int(sizes[sizes > 0].min())
    if linear and rarest >= _ROWS_PER_WEIGHT * (data.width + 1):
        return []
    share = max(_ROWS_WANTED / data.count, _ROWS_WANTED_OF_RAREST / rarest)
    folds = max(_MOST_FOLDS, int(1 / share))
    numbers = inner_folds(data, folds, seed)
    masks = [numbers == fold for fold in range(min(max(round(share * folds), 1), folds))]
    return [mask for mask in masks if mask.any()]


def fit_slope(scores: Matrix, y: Vector, weights: Vector, positive: int) -> float:
    """The factor above 0 that makes `from_scores(factor * scores, positive)` fit `y` best."""
    if not weights.any():
        return 1.0
    scores, labels, weights = _thinned(scores, y, weights)
    by_class = np.ascontiguousarray(scores.T)
    if len(by_class) == 1:
        by_class = np.outer(np.arange(2) == positive, scores)
    gaps = by_class - by_class.max(axis=0)
    unit = -float(gaps.mean())
    if not unit > 0:
        return 1.0
    gaps /= unit
    wanted = float(weights @ (_targets(labels, len(gaps)).T * gaps).sum(axis=0))
    return _matching_slope(gaps, wanted, weights) / unit


def fit_offsets(scores: Matrix, y: Vector, weights: Vector, slope: float) -> tuple[float, Vector]:
    """A slope, starting from this one, and an offset for each of many classes, for `shifted`.

    A class that its own score cannot tell from the rest scores alike on all rows, however rare it
    is, and a slope alone would give it far too much probability.
    """
    scores, labels, weights = _thinned(scores, y, weights)
    gaps = slope * (scores - scores.max(axis=1, keepdims=True))
    targets, weights = _targets(labels, gaps.shape[1]), weights / weights.mean()

    def cost(point: Vector) -> tuple[float, Vector]:
        """Log loss, with a standard normal prior on the offsets and on the log of the factor."""
        scaled = np.exp(point[0]) * gaps
        chances = softmax(scaled + point[1:])
        errors = chances - targets
        loss = -weights @ (targets * np.log(chances + np.finfo(float).tiny)).sum(axis=1)
        gradient = np.append(weights @ (errors * scaled).sum(axis=1), weights @ errors) + point
        return float(loss + point @ point / 2) / len(gaps), gradient / len(gaps)

    start = np.zeros(1 + gaps.shape[1])
    found = minimize(
        cost, start, "lbfgs", Run(), max_iterations=_MOST_STEPS, tolerance=_OFFSET_TOLERANCE
    )
    return slope * float(np.exp(found.point[0])), found.point[1:]


def shifted(scores: Matrix, offsets: Vector) -> Matrix:
    """Scores plus offsets, except that each row's best class is kept in the lead."""
    moved: Matrix = scores - scores.max(axis=1, keepdims=True) + offsets
    moved[np.arange(len(moved)), scores.argmax(axis=1)] = moved.max(axis=1) + LEAD
    return moved


def _thinned(scores: Matrix, y: Vector, weights: Vector) -> tuple[Matrix, Integers, Vector]:
    """At most so many rows with weight, drawn at random since labels may come in a pattern."""
    rows = np.flatnonzero(weights)
    if len(rows) > _MOST_ROWS_USED:
        rows = np.random.default_rng(0).choice(rows, _MOST_ROWS_USED, replace=False)
    return scores[rows], y[rows].astype(np.int64), weights[rows]


def _targets(labels: Integers, classes: int) -> Matrix:
    """Platt's targets stop short of certainty, which keeps the slope finite on separable rows."""
    doubt = 1 / (np.bincount(labels)[labels, None] + 2)
    return np.where(labels[:, None] == np.arange(classes), 1 - doubt, doubt / (classes - 1))


def _matching_slope(gaps: Matrix, wanted: float, weights: Vector) -> float:
    """Newton's method, kept in a bracket, for the slope at which the expected gap is `wanted`."""
    low, high, slope = _LEAST_SLOPE, np.inf, 1.0
    for _ in range(_MOST_STEPS):
        odds = np.exp(slope * gaps)
        total, weighted = odds.sum(axis=0), odds * gaps
        mean = weighted.sum(axis=0) / total
        excess = float(weights @ mean) - wanted
        curvature = float(weights @ ((weighted * gaps).sum(axis=0) / total - mean * mean))
        low, high = (low, slope) if excess > 0 else (slope, high)
        step = -excess / curvature if curvature > 0 else np.inf
        if min(abs(step), high - low) < _SLOPE_TOLERANCE * slope:
            break
        inside = low < slope + step < high
        slope = slope + step if inside else min(4 * slope, (low * high) ** 0.5)
    return slope


def fit_with_slope(
    fit: Callable[[Data, Run], LinearWeights], data: Data, run: Run
) -> tuple[LinearWeights, float]:
    """Fit a linear classifier on all rows, and its slope on rows that trial fits have not seen."""
    folds = calibration_folds(data, run.seed, linear=True)
    stage = 1 / (len(folds) + 1)
    trials = [
        (fit(data.subset(~held), run.trial(index * stage, (index + 1) * stage)), data.subset(held))
        for index, held in enumerate(folds)
    ]
    fitted = fit(data, run.part(1 - stage, 1.0))
    scored = [
        part
        for model, rows in trials or [(fitted, data)]
        for part in rows.map(_scored, model, _length(fitted) / _length(model))
    ]
    scores, y, weights = map(np.concatenate, zip(*scored, strict=True))
    if not np.abs(scores).max() < _LARGEST_SCORE:
        raise overflow()
    return fitted, fit_slope(scores, y, weights, data.legend.target.positive)


def _length(model: LinearWeights) -> float:
    """Weights grow with the rows and passes, so a trial's scores are scaled to the final fit's."""
    return float(np.linalg.norm(model.weights)) or 1.0


def _scored(block: Block, model: LinearWeights, factor: float) -> tuple[Matrix, Vector, Vector]:
    return factor * model.scores(block.X), block.y, block.weights
