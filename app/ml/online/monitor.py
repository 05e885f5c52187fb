"""Progressive validation (Blum, Kalai and Langford): each example is scored before it is learned.

Sums are kept overall, for a recent window and per 1,000 examples, all in bounded rings.
"""

import math
from typing import Any

import numpy as np

from app.arrays import Integers, Matrix, Vector
from app.ml.estimator import Prediction
from app.ml.kernel import kernel
from app.ml.online.learner import Lesson
from app.ml.online.scaling import LARGEST
from app.ml.online.state import Draft

HISTORY_STEP = 1000
_HISTORY_POINTS = 1000
_WINDOW_STEP = 100
_WINDOW_STEPS = 10

# What is summed. The last three are the task's own: see `_of_classes` and `_of_numbers`.
_WEIGHT, _COST, _MEASURES = 0, 1, 5
# The gauges: the examples so far, the cost's quick and slow means, and the slow variance.
_EXAMPLES, _QUICK, _SLOW, _SPREAD, _ALARMS, _LAST_ALARM, _ALARMED, _FIRST_Y = range(8)
_GAUGES = 8

_QUICK_MEMORY = 200.0
_SLOW_MEMORY = 5000.0
_ALARM_DEVIATIONS = 5.0
_LEAST_PROBABILITY = 1e-15
_LARGEST_ERROR = math.sqrt(LARGEST)  # so that the variance of its square is finite
# Where there is no target, the cost is minus the prediction's score, and has these names.
_COST_NAMES = {"clustering": "distortion", "anomaly": "negative_log_density", "events": "misranked"}


def examples(draft: Draft) -> int:
    return int(draft.peek("gauges", 1, _GAUGES)[0, _EXAMPLES])


def record(draft: Draft, task: str, said: Prediction, lesson: Lesson, known: int) -> None:
    """Score what was said against the lesson. `known` classes were there before it."""
    gauges = draft.vector("gauges", _GAUGES)
    before, count = int(gauges[_EXAMPLES]), len(lesson.y)
    measures = np.zeros((count, _MEASURES))
    if task == "classification":
        _of_classes(said, lesson, known, measures)
    elif task in _COST_NAMES:
        assert said.scores is not None
        measures[:, _COST] = np.clip(np.nan_to_num(-said.scores), -LARGEST, LARGEST)
        measures[:, 2] = said.values if task == "anomaly" else 0.0
    else:
        gauges[_FIRST_Y] = gauges[_FIRST_Y] if before else lesson.y[0]
        _of_numbers(said.values, lesson.y, gauges[_FIRST_Y], measures)
    _watch_cost(measures, gauges)
    measures[:, _WEIGHT] = 1.0
    measures *= lesson.weights[:, None]
    _tally(measures, 0, count, draft.block("totals", 1, _MEASURES), False)
    for name, step, size in (
        ("window", _WINDOW_STEP, _WINDOW_STEPS + 1),
        ("history", HISTORY_STEP, _HISTORY_POINTS + 1),
    ):
        first, last = before // step, (before + count - 1) // step
        places = np.arange(first, min(last + 1, first + size)) % size
        _tally(measures, before % step, step, draft.rows(name, places, _MEASURES), True)


def _of_classes(said: Prediction, lesson: Lesson, known: int, measures: Matrix) -> None:
    assert said.probabilities is not None
    labels = lesson.y.astype(np.int64)
    # A class's first example could not have been named: it is a miss, at the cost of a guess.
    new = lesson.known > np.concatenate(([known], lesson.known[:-1]))
    chances = np.where(new, 1 / lesson.known, said.probabilities[np.arange(len(labels)), labels])
    measures[:, _COST] = -np.log(np.maximum(chances, _LEAST_PROBABILITY))
    measures[:, 2] = hit = (said.values == labels) & ~new
    measures[:, 3] = first_class = labels == 0
    measures[:, 4] = hit & first_class


def _of_numbers(said: Vector, y: Vector, shift: float, measures: Matrix) -> None:
    """Targets are summed less the first, since raw moments of large numbers cancel."""
    y = np.clip(y, -LARGEST, LARGEST)
    errors = np.minimum(np.abs(said - y), _LARGEST_ERROR)
    shifted = np.clip(y - min(max(shift, -LARGEST), LARGEST), -_LARGEST_ERROR, _LARGEST_ERROR)
    measures[:, _COST] = 0.5 * errors * errors
    measures[:, 2] = errors
    measures[:, 3] = shifted
    measures[:, 4] = shifted * shifted


@kernel
def _tally(measures: Matrix, filled: int, step: int, ring: Matrix, reusing: bool) -> None:
    """Add the rows in turn to places that take `step` each; the first already holds `filled`."""
    place = 0
    for row in range(len(measures)):
        if filled == step:
            place, filled = (place + 1) % len(ring), 0
        for measure in range(_MEASURES):
            if reusing and filled == 0:
                ring[place, measure] = 0.0
            ring[place, measure] += measures[row, measure]
        filled += 1


@kernel
def _watch_cost(measures: Matrix, gauges: Vector) -> None:
    """An EWMA control chart (Roberts, 1959): alarm while the quick mean is far above the slow."""
    for row in range(len(measures)):
        gauges[_EXAMPLES] += 1.0
        count, gap = gauges[_EXAMPLES], measures[row, _COST] - gauges[_SLOW]
        limit = _ALARM_DEVIATIONS * math.sqrt(gauges[_SPREAD])
        if limit > 0.0:
            gap = min(max(gap, -limit), limit)
        share = 1.0 / min(count, _SLOW_MEMORY)
        gauges[_QUICK] += (gauges[_SLOW] + gap - gauges[_QUICK]) / min(count, _QUICK_MEMORY)
        gauges[_SLOW] += share * gap
        gauges[_SPREAD] = (1.0 - share) * (gauges[_SPREAD] + share * gap * gap)
        excess = (gauges[_QUICK] - gauges[_SLOW]) * math.sqrt(2.0 * _QUICK_MEMORY)
        if not gauges[_ALARMED] and excess > limit > 0.0:
            gauges[_ALARMED] = 1.0
            gauges[_ALARMS] += 1.0
            gauges[_LAST_ALARM] = count
        elif excess <= 0.5 * limit:
            gauges[_ALARMED] = 0.0


def metrics(draft: Draft, task: str, positive: int | None) -> tuple[dict[str, Any], ...]:
    """Overall, and for the last thousand examples or so. `positive` is one of two classes."""
    totals = draft.peek("totals", 1, _MEASURES)[0]
    window = draft.peek("window", _WINDOW_STEPS + 1, _MEASURES).sum(axis=0)
    return tuple(_named(sums.tolist(), task, positive) for sums in (totals, window))


def _named(sums: list[float], task: str, positive: int | None) -> dict[str, Any]:
    if not sums[_WEIGHT]:
        return {}
    _, cost, first, second, third = (each / sums[_WEIGHT] for each in sums)
    if task == "classification":
        named = {"accuracy": first, "log_loss": cost}
        if positive is None:
            return named
        actual, found = (1 - second, first - third) if positive else (second, third)
        claimed = max(found + (1 - actual) - (first - found), found)
        return named | {
            "precision": _ratio(found, claimed),
            "recall": _ratio(found, actual),
            "f1": _ratio(2 * found, actual + claimed),
        }
    if task in _COST_NAMES:
        return {_COST_NAMES[task]: cost} | ({"anomaly_share": first} if task == "anomaly" else {})
    variance = third - second * second
    r2 = 1 - 2 * cost / variance if variance > 0 else None
    return {"rmse": math.sqrt(2 * cost), "mae": first, "r2": r2}


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole > 0 else 0.0


def typical(draft: Draft, task: str) -> Vector:
    """The mean target so far. A detector's do-nothing answer is that no row is an anomaly."""
    totals, gauges = draft.peek("totals", 1, _MEASURES)[0], draft.peek("gauges", 1, _GAUGES)[0]
    mean = gauges[_FIRST_Y] + totals[3] / (totals[_WEIGHT] or 1.0)
    return np.array([1.0, 0.0] if task == "anomaly" else [mean])


def history(draft: Draft) -> tuple[Integers, Vector]:
    """Where each of the latest full thousands of examples ended, and its mean cost."""
    done = examples(draft) // HISTORY_STEP
    points = np.arange(max(done - _HISTORY_POINTS, 0), done)
    sums = draft.peek("history", _HISTORY_POINTS + 1, _MEASURES)[points % (_HISTORY_POINTS + 1)]
    weights = np.where(sums[:, _WEIGHT] > 0, sums[:, _WEIGHT], np.nan)
    return (points + 1) * HISTORY_STEP, sums[:, _COST] / weights


def error_drift(draft: Draft) -> dict[str, Any]:
    gauges = draft.peek("gauges", 1, _GAUGES)[0].tolist()
    return {
        "drifting": bool(gauges[_ALARMED]),
        "recent_cost": gauges[_QUICK],
        "usual_cost": gauges[_SLOW],
        "alarms": int(gauges[_ALARMS]),
        "last_alarm_at": int(gauges[_LAST_ALARM]) or None,
    }
