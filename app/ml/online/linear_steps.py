"""Stochastic gradient steps for linear models, at several paces at once.

No one rate suits both a steady stream and a drifting one. So a few copies of the weights learn
side by side, each at its own pace, and the copy with the least recent loss answers. A weight's
step shrinks with the root of how often its feature was seen, down to a floor, and no step goes
further than would remove the row's loss (Asi and Duchi's truncated model, 2019).
"""

import math
from typing import NamedTuple

import numpy as np

from app.arrays import Integers, Matrix, Vector
from app.ml.kernel import kernel
from app.ml.online.scaling import (
    CLIP,
    FARTHEST_TARGET,
    MEAN,
    SPAN,
    VARIANCE,
    observe_scale,
    standardised,
)
from app.ml.optimize.losses import LOGISTIC, SOFTMAX, SQUARED, pointwise, row_loss
from app.ml.optimize.rows import Rows

# A row of the weights: how often its feature was seen, then for each output one weight a pace.
SEEN = 0
# A row of the standings: one pace's record.
# The first row also has the first label, and how many rows had it; -1 once another has come.
RECENT_LOSS, RECENT_ROWS, SHARPNESS, LEADS, _FIRST_LABEL, _ALIKE = range(6)
STANDINGS = 6
ONE_SIDED_ROWS = 10

PACES = 4
ByPace = tuple[float, float, float, float]

_FADING = 1.0 - 1.0 / 500.0
_ROWS_OF_ADVANTAGE = 3.0  # a pace takes the lead when ahead by this many rows' loss
_WORST_LOSS = 20.0
_OUTLYING_ERROR = 6.0  # times the recent root mean square
_SPIKE = 5.0  # deviations
_SHARPNESS_RATE, _MOST_BLUNTING = 0.7, 0.3
_MOST_SHARPNESS = 5.0
MOST_EXPONENT = 30.0


class Rule(NamedTuple):
    """The rates are tuples, which the compiler unrolls. A plain schedule repeats one rate."""

    loss: int
    multiplicative: bool  # Winnow: the stored numbers are exponents, and a weight is their sinh
    l2: float
    trained_seen: float  # a feature seen this often is one that training knew; or infinity
    first_rates: ByPace
    least_rates: ByPace
    fading: ByPace  # the share of a weight that each step forgets


class Weights(NamedTuple):
    table: Matrix
    standings: Matrix
    target: Matrix  # the running scale of a regression's target


@kernel
def run_rows(
    rule: Rule,
    weights: Weights,
    rows: Rows,
    offsets: Matrix,
    y: Vector,
    row_weights: Vector,
    known: Integers,
    answers: Matrix,
) -> None:
    """Fill `answers` with the leading pace's scores, and learn each row that has a `y`."""
    outputs = answers.shape[1]
    scores = np.empty(outputs * PACES)
    slopes = np.empty(outputs)
    reach = np.empty(PACES)
    leader = leader_of(weights.standings)
    for row in range(len(answers)):
        active = known[row] if len(y) else outputs
        # Only a regression is asked to extrapolate.
        limit = math.inf if rule.loss == SQUARED else CLIP
        extreme = _score(rule, weights.table, rows, row, active * PACES, limit, scores)
        for output in range(active):
            score = scores[output * PACES + leader]
            if rule.loss == SQUARED:
                score = weights.target[0, MEAN] + score * math.sqrt(weights.target[0, VARIANCE])
            sharpness = math.exp(weights.standings[leader, SHARPNESS])
            answers[row, output] = (offsets[row, output] + score) * sharpness
        if not len(y) or row_weights[row] == 0.0:
            continue
        if extreme:
            _score(rule, weights.table, rows, row, active * PACES, CLIP, scores)
        wanted = y[row]
        if rule.loss == SQUARED:
            wanted = standardised(weights.target, 0, y[row] - offsets[row, 0])
            observe_scale(weights.target, 0, y[row] - offsets[row, 0], FARTHEST_TARGET)
        # One class alone says nothing about the others, so what training knew is then held.
        one_sided = (
            rule.loss != SQUARED and _count_alike(weights.standings, wanted) > ONE_SIDED_ROWS
        )
        held_from = rule.trained_seen if one_sided else math.inf
        _measure_reach(rule, weights.table, rows, row, held_from, reach)
        for pace in range(PACES):
            for output in range(active):
                offset = 0.0 if rule.loss == SQUARED else offsets[row, output]
                slopes[output] = scores[output * PACES + pace] + offset
            room = _judge(rule.loss, wanted, slopes[:active], weights, pace)
            # Two classes' scores part twice as fast as a single score would move.
            size = min(row_weights[row] * (0.5 if active == 2 else 1.0), room / reach[pace])
            for output in range(active):
                scores[output * PACES + pace] = slopes[output] * size
        _step(rule, weights.table, rows, row, held_from, active, scores)
        leader = _elect(weights.standings, leader)


@kernel
def leader_of(standings: Matrix) -> int:
    for pace in range(len(standings)):
        if standings[pace, LEADS]:
            return pace
    return 0


@kernel
def _count_alike(standings: Matrix, label: float) -> float:
    if standings[0, _ALIKE] == 0.0:
        standings[0, _FIRST_LABEL] = label
    alike = standings[0, _ALIKE] >= 0.0 and standings[0, _FIRST_LABEL] == label
    standings[0, _ALIKE] = standings[0, _ALIKE] + 1.0 if alike else -1.0
    return float(standings[0, _ALIKE])


@kernel
def _rate(rule: Rule, pace: int, decay: float, held: bool) -> float:
    own = max(rule.first_rates[pace] * decay, rule.least_rates[pace])
    return rule.least_rates[0] if held else own


@kernel
def _score(
    rule: Rule, table: Matrix, rows: Rows, row: int, width: int, limit: float, scores: Vector
) -> bool:
    """Return whether the row has a value beyond CLIP."""
    for place in range(width):
        scores[place] = 0.0
    extreme = False
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        feature = np.uint32(rows.columns[entry])
        value = min(max(rows.values[entry], -limit), limit)
        extreme |= abs(value) > CLIP
        if rule.multiplicative:
            for place in range(width):
                exponent = min(max(table[feature, place + 1], -MOST_EXPONENT), MOST_EXPONENT)
                scores[place] += value * math.sinh(exponent)
        else:
            for output in range(width // PACES):
                for pace in range(PACES):
                    index = np.uint64(output * PACES + pace)
                    scores[index] += value * table[feature, index + np.uint64(1)]
    return extreme


@kernel
def _measure_reach(
    rule: Rule, table: Matrix, rows: Rows, row: int, held_from: float, reach: Vector
) -> None:
    """Count the row's features as seen, and find how far a unit step would move its score."""
    for pace in range(PACES):
        reach[pace] = 0.0
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        feature = np.uint32(rows.columns[entry])
        table[feature, SEEN] += 1.0
        decay = 1.0 / math.sqrt(table[feature, SEEN])
        square = min(rows.values[entry] * rows.values[entry], CLIP * CLIP)
        for pace in range(PACES):
            reach[pace] += square * _rate(rule, pace, decay, table[feature, SEEN] > held_from)


@kernel
def _judge(loss: int, y: float, scores: Vector, weights: Weights, pace: int) -> float:
    """Record the pace's loss and turn `scores` into slopes. Return the largest useful step."""
    standings, target = weights.standings, weights.target
    if loss == SQUARED:
        # Where the target has rare large values, so must the errors, or their mean would be lost.
        spiky = target[0, SPAN] ** 2 > _SPIKE * _SPIKE * target[0, VARIANCE]
        usual = math.sqrt(2.0 * standings[pace, RECENT_LOSS] / max(standings[pace, RECENT_ROWS], 1))
        limit = min(_OUTLYING_ERROR * usual, CLIP) if usual > 0.0 and not spiky else CLIP
        cost, scores[0], _ = pointwise(SQUARED, 0.0, min(max(scores[0] - y, -limit), limit))
        room = 1.0
    elif loss == SOFTMAX:
        cost = min(row_loss(SOFTMAX, y, 0, scores), _WORST_LOSS)
        steepness = 0.0
        for slope in scores:
            steepness += slope * slope
        room = cost / steepness if steepness > 0.0 else 0.0
    else:
        cost, room = _judge_margin(loss, int(y), scores, standings, pace)
    standings[pace, RECENT_LOSS] = _FADING * standings[pace, RECENT_LOSS] + cost
    standings[pace, RECENT_ROWS] = _FADING * standings[pace, RECENT_ROWS] + 1.0
    return room


@kernel
def _judge_margin(
    loss: int, label: int, scores: Vector, standings: Matrix, pace: int
) -> tuple[float, float]:
    """Set the label against its best rival (Crammer and Singer), and calibrate on the side."""
    rival = 1 if label == 0 and len(scores) > 1 else 0
    for output in range(len(scores)):
        if output != label and scores[output] > scores[rival]:
            rival = output
    margin = scores[label] - scores[rival]
    sharpened = margin * math.exp(standings[pace, SHARPNESS])
    cost, pull, _ = pointwise(LOGISTIC, 1.0, sharpened)
    rate = _SHARPNESS_RATE / math.sqrt(standings[pace, RECENT_ROWS] + 1.0)
    sharpness = standings[pace, SHARPNESS] - min(rate * sharpened * pull, _MOST_BLUNTING)
    standings[pace, SHARPNESS] = min(max(sharpness, -_MOST_SHARPNESS), _MOST_SHARPNESS)
    _, slope, _ = pointwise(loss, 1.0, margin)
    for output in range(len(scores)):
        scores[output] = 0.0
    scores[label] += slope
    scores[rival] -= slope
    return min(cost, _WORST_LOSS), 0.5 * min(max(1.0 - margin, 0.0), _WORST_LOSS)


@kernel
def _step(
    rule: Rule, table: Matrix, rows: Rows, row: int, held_from: float, outputs: int, moves: Vector
) -> None:
    first = rows.starts[row]
    for entry in range(first, rows.starts[row + 1]):
        feature = np.uint32(rows.columns[np.uint64(entry)])
        value = min(max(rows.values[np.uint64(entry)], -CLIP), CLIP)
        decay = 1.0 / math.sqrt(table[feature, SEEN])
        held = table[feature, SEEN] > held_from
        # The penalty is shared among the rows that had the feature. The intercept comes first.
        penalty = rule.l2 * decay * decay if entry > first else 0.0
        for output in range(outputs):
            for pace in range(PACES):
                rate = _rate(rule, pace, decay, held)
                kept = max(1.0 - rate * penalty - rule.fading[pace], 0.0)
                index = np.uint64(output * PACES + pace)
                place = index + np.uint64(1)
                table[feature, place] = table[feature, place] * kept - rate * value * moves[index]


@kernel
def _elect(standings: Matrix, leader: int) -> int:
    standings[leader, LEADS] = 0.0
    for pace in range(len(standings)):
        handicap = 1.0 + _ROWS_OF_ADVANTAGE / standings[pace, RECENT_ROWS]
        if standings[pace, RECENT_LOSS] * handicap < standings[leader, RECENT_LOSS]:
            leader = pace
    standings[leader, LEADS] = 1.0
    return leader
