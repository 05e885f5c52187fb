"""Each loss, written once, as a function of the target and the raw score alone."""

import math

from app.arrays import Vector
from app.ml.kernel import kernel

# Kernels take a loss by its code, which caches where a function argument would not.
SQUARED = 0
LOGISTIC = 1
HINGE = 2
PERCEPTRON = 3
SOFTMAX = 4  # over a row of scores, so `row_loss` takes it and `pointwise` does not


@kernel
def pointwise(loss: int, y: float, score: float) -> tuple[float, float, float]:
    """Value, slope and curvature in the score. For all but SQUARED, y is 0 or 1."""
    if loss == SQUARED:
        error = score - y
        return 0.5 * error * error, error, 1.0
    sign = 2.0 * y - 1.0
    margin = sign * score
    if loss == LOGISTIC:
        # exp(-|margin|) cannot overflow.
        small = math.exp(-abs(margin))
        total = 1.0 + small
        likelier = 1.0 / total
        wrong = small * likelier if margin >= 0.0 else likelier
        # log1p(small) at a third of its price: the second term restores what the sum rounded off.
        softplus = math.log(total) + (small - (total - 1.0)) * likelier
        return softplus + max(-margin, 0.0), -sign * wrong, small * likelier * likelier
    shortfall = (1.0 if loss == HINGE else 0.0) - margin
    return (shortfall, -sign, 0.0) if shortfall >= 0.0 else (0.0, 0.0, 0.0)


@kernel
def softmax_loss(label: int, scores: Vector, probabilities: Vector) -> float:
    """Cross-entropy of one row. Fills `probabilities`, which may be `scores` itself.

    The slope is p minus the label's indicator, and the curvature's diagonal is p(1 - p).
    """
    # Subtract the row maximum so exp cannot overflow.
    top = scores[0]
    for index in range(1, len(scores)):
        top = max(top, scores[index])
    own = scores[label] - top
    total = 0.0
    for index in range(len(scores)):
        probabilities[index] = math.exp(scores[index] - top)
        total += probabilities[index]
    share = 1.0 / total
    for index in range(len(scores)):
        probabilities[index] *= share
    return float(math.log(total) - own)


@kernel
def target_of(loss: int, y: float, positive: int, output: int, outputs: int) -> float:
    """What `pointwise` takes as y, given a number or a class index.

    A lone score speaks of the class `positive`, and each of several of its own class.
    """
    own_class = positive if outputs == 1 else output
    return y if loss == SQUARED else 1.0 if y == own_class else 0.0


@kernel
def row_loss(loss: int, y: float, positive: int, scores: Vector) -> float:
    """The loss of one row, whose `scores` are replaced by their slopes."""
    if loss == SOFTMAX:
        total = softmax_loss(int(y), scores, scores)
        scores[int(y)] -= 1.0
        return total
    total = 0.0
    for output in range(len(scores)):
        wanted = target_of(loss, y, positive, output, len(scores))
        value, scores[output], _ = pointwise(loss, wanted, scores[output])
        total += value
    return total
