"""From a classifier's raw scores to its answer."""

import numpy as np

from app.arrays import Matrix
from app.ml.estimator import Prediction

# Turns log odds for the positive class into log odds against class 0 and against class 1.
_AGAINST = (np.array([-1.0, 1.0]), np.array([1.0, -1.0]))


def softmax(scores: Matrix) -> Matrix:
    # Subtract the row maximum so exp cannot overflow.
    raised = np.exp(scores - scores.max(axis=1, keepdims=True))
    probabilities: Matrix = raised / raised.sum(axis=1, keepdims=True)
    return probabilities


def from_scores(scores: Matrix, positive: int) -> Matrix:
    """Probabilities from one column of log odds for `positive`, or from a score per class."""
    if scores.shape[1] > 1:
        return softmax(scores)
    with np.errstate(over="ignore"):  # infinite odds against give exactly 0
        probabilities: Matrix = 1 / (1 + np.exp(scores * _AGAINST[positive]))
    return probabilities


def likeliest(probabilities: Matrix) -> Prediction:
    return Prediction(probabilities.argmax(axis=1), probabilities)
