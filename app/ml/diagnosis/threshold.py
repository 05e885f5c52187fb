"""Whether another threshold would find a rare class better, by more than noise."""

import numpy as np

from app.arrays import Array, Mask, Vector
from app.ml.evaluate.metrics import ranked_counts
from app.ml.evaluate.outcome import Outcome
from app.ml.evaluate.skew import f1_by_threshold

_RESAMPLES = 500
_CLEAR = 2.0


def f1_gain(outcome: Outcome, random: np.random.Generator) -> tuple[float, float] | None:
    """F1 before and after. Each half of the rows is judged by the other half's best threshold."""
    truth, scores = outcome.y == outcome.target.positive, outcome.positive_scores()
    before = outcome.predicted_classes() == outcome.target.positive
    half = np.cumsum(truth) % 2 == 0
    if min(truth[half].sum(), truth[~half].sum()) == 0:
        return None
    first, second = (
        _best(truth[part], scores[part], outcome.weights[part]) for part in (half, ~half)
    )
    after = scores >= np.where(half, second, first)
    # Resampling rows only changes how many there are of each of eight kinds.
    kinds = np.bincount(4 * truth + 2 * before + after, outcome.weights, 8)
    drawn = random.multinomial(len(truth), kinds / kinds.sum(), _RESAMPLES)
    old, new = (float(each[0]) for each in _f1_pair(kinds[None]))
    return (old, new) if new - old > _CLEAR * np.subtract(*_f1_pair(drawn)).std() else None


def _best(truth: Mask, scores: Vector, weights: Vector) -> float:
    thresholds, true, false = ranked_counts(truth, scores, weights)
    return float(thresholds[f1_by_threshold(true, false).argmax()])


def _f1_pair(kinds: Array) -> list[Vector]:
    counts = kinds.reshape(-1, 2, 2, 2)
    return [
        2 * each[:, 1, 1] / np.maximum(2 * each[:, 1, 1] + each[:, 0, 1] + each[:, 1, 0], 1e-300)
        for each in (counts.sum(axis=3), counts.sum(axis=2))
    ]
