"""For classes of very different sizes, where accuracy says little."""

from typing import Any

import numpy as np

from app.arrays import Vector
from app.ml.evaluate.scorecard import Scorecard

_COMMONEST_SHARE = 0.8
_FLATTERING_GAP = 0.15
_CURVE_POINTS = 200


def is_skewed(class_shares: Vector) -> bool:
    return bool(class_shares.max() >= _COMMONEST_SHARE)


def flattery_note(scorecard: Scorecard, metrics: dict[str, Any]) -> str | None:
    if not (scorecard.target.task == "classification" and is_skewed(scorecard.typical)):
        return None
    if metrics["accuracy"] - metrics["f1"] < _FLATTERING_GAP:
        return None
    commonest = scorecard.target.classes[scorecard.typical.argmax()]
    return (
        f'Accuracy of {metrics["accuracy"]:.1%} flatters: always answering "{commonest}" scores '
        f"{metrics['baseline']['accuracy']:.1%}. Judge by precision ({metrics['precision']:.2f}), "
        f"recall ({metrics['recall']:.2f}) and F1."
    )


def f1_by_threshold(true: Vector, false: Vector) -> Vector:
    """From the counts that `ranked_counts` gives."""
    f1: Vector = 2 * true / (true + false + true[-1])
    return f1


def threshold_curves(scorecard: Scorecard) -> dict[str, Any]:
    """For two classes: the ROC and precision-recall curves, and the threshold of the best F1."""
    if scorecard.ranked is None:
        return {}
    thresholds, true, false = scorecard.ranked
    precision, recall, false_rate = true / (true + false), true / true[-1], false / false[-1]
    f1 = f1_by_threshold(true, false)
    best = f1.argmax()
    # Even steps along the ROC curve, which keeps detail where few positives decide it.
    shown = np.unique(np.searchsorted(recall + false_rate, np.linspace(0, 2, _CURVE_POINTS)))
    at = {"thresholds": thresholds[shown]}
    return {
        "roc": {
            "false_positive_rate": false_rate[shown],
            "true_positive_rate": recall[shown],
            **at,
        },
        "precision_recall": {"precision": precision[shown], "recall": recall[shown], **at},
        "best_threshold": {
            "threshold": thresholds[best],
            "f1": f1[best],
            "precision": precision[best],
            "recall": recall[best],
        },
    }
