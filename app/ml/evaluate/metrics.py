"""The standard scores. Each row counts by its weight, and an undefined score is NaN."""

from typing import Any

import numpy as np

from app.arrays import Array, Integers, Matrix, Vector

_LEAST_PROBABILITY = 1e-15


def confusion_matrix(y: Integers, predicted: Integers, weights: Vector, size: int) -> Matrix:
    """True classes down, predicted across."""
    counts: Any = np.bincount(y * size + predicted, weights, size * size)
    matrix: Matrix = counts.reshape(size, size)
    return matrix


def label_metrics(confusion: Matrix, positive: int | None) -> dict[str, Any]:
    """For the positive class or, without one, averaged over the classes that occur."""
    right, actual, called = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    judged = np.flatnonzero(actual + called) if positive is None else [positive]

    def mean_ratio(part: Vector, whole: Vector) -> float:
        return float(
            np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)[judged].mean()
        )

    return {
        "accuracy": float(right.sum() / actual.sum()),
        "precision": mean_ratio(right, called),
        "recall": mean_ratio(right, actual),
        "f1": mean_ratio(2 * right, actual + called),
    }


def log_losses(y: Integers, probabilities: Matrix) -> Vector:
    known = y < probabilities.shape[1]
    own = probabilities[np.arange(len(y)), y * known] * known
    losses: Vector = -np.log(np.maximum(own, _LEAST_PROBABILITY))
    return losses


def ranked_counts(is_positive: Array, scores: Vector, weights: Vector) -> tuple[Vector, ...]:
    """Each distinct score, highest first, with the true and false positives at or above it."""
    order = np.argsort(scores)[::-1]
    ranked, ranked_weights = scores[order], weights[order]
    ends = np.append(np.flatnonzero(ranked[1:] != ranked[:-1]), len(ranked) - 1)
    true = np.cumsum(ranked_weights * is_positive[order])[ends]
    return ranked[ends], true, np.cumsum(ranked_weights)[ends] - true


def roc_auc(is_positive: Array, scores: Vector, weights: Vector) -> float:
    if is_positive.all() or not is_positive.any():
        return np.nan
    return area_under(*ranked_counts(is_positive, scores, weights)[1:])


def area_under(true: Vector, false: Vector) -> float:
    return float(np.trapezoid(np.append(0, true), np.append(0, false)) / (true[-1] * false[-1]))
