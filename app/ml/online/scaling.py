"""Running standardisation that follows drift and shrugs off extreme values.

Means and variances are Welford's until `MEMORY` values were seen, and exponentially weighted
from then on. Each value is scaled by the statistics from before it, as a prediction would be.
"""

import math

import numpy as np

from app.arrays import Mask, Matrix, Vector
from app.ml.kernel import kernel
from app.ml.optimize.rows import Rows

# A feature's statistics. For a category or word, MEAN and RECENT are how often it is present.
COUNT, MEAN, VARIANCE, RECENT, LAST, CHANGES, CALM, SPAN = range(8)
STATISTICS = 8

# No value moves a mean or a weight by more than one this many deviations away would.
CLIP = 8.0
LARGEST = 1e150  # its square is still finite

MEMORY = 10_000.0
_RECENT_MEMORY = 200.0
_YOUNG = 30.0
_FARTHEST = 1e100
# Nothing can clip a feature's first values. If those that follow differ by a mere sliver of the
# deviation, one of the first was wild, and the statistics start again.
_PROBATION = 40.0
_SLIVER = 0.01
_SLIVERS_IN_A_ROW = 6.0
# SPAN is the widest gap from the mean that is believed. This many times as wide is believed too.
_STRETCH = 1.5
# A target is believed up to this many deviations away, if it keeps going there.
FARTHEST_TARGET = 2000.0
_SHIFTED_DEVIATIONS = 0.5
_SHIFTED_SHARE = 0.15


@kernel
def standardised(statistics: Matrix, feature: int, value: float) -> float:
    variance = statistics[feature, VARIANCE]
    if variance == 0.0:
        return 0.0
    count = statistics[feature, COUNT]
    # Among n values none lies beyond √n deviations, so more than that is the estimate's noise.
    limit = math.sqrt(count) if count < _YOUNG else _FARTHEST
    return float(min(max((value - statistics[feature, MEAN]) / math.sqrt(variance), -limit), limit))


@kernel
def tamed(statistics: Matrix, feature: int, value: float) -> float:
    """The value, or the nearest to it within CLIP deviations."""
    gap, variance = value - statistics[feature, MEAN], statistics[feature, VARIANCE]
    if 0.0 < CLIP * CLIP * variance < gap * gap:
        return float(statistics[feature, MEAN] + math.copysign(CLIP * math.sqrt(variance), gap))
    return min(max(value, -LARGEST), LARGEST)


@kernel
def observe(statistics: Matrix, feature: int, value: float, weight: float) -> bool:
    """Return whether the statistics start with this value: all earlier ones are then void."""
    value = min(max(value, -LARGEST), LARGEST)
    if statistics[feature, CHANGES] < _PROBATION:
        _restart_if_misled(statistics, feature, value)
    gap = tamed(statistics, feature, value) - statistics[feature, MEAN]
    variance = statistics[feature, VARIANCE]
    count = statistics[feature, COUNT] + weight
    share = min(weight / min(count, MEMORY), 1.0)
    recent = statistics[feature, MEAN] + gap - statistics[feature, RECENT]
    statistics[feature, COUNT] = count
    statistics[feature, MEAN] += share * gap
    statistics[feature, VARIANCE] = (1.0 - share) * (variance + share * gap * gap)
    statistics[feature, RECENT] += recent * max(share, 1.0 / _RECENT_MEMORY)
    return bool(count == weight)


@kernel
def observe_scale(statistics: Matrix, feature: int, value: float, farthest: float) -> None:
    """Observe, and widen the deviation until a believed value lies within CLIP of them.

    Clipping alone would shrink the deviation without end where fewer than one row in CLIP² has a
    large value, as with a rare flag or the revenue of a visit. A value that is not believed
    stretches the span, if it lies within `farthest` deviations.
    """
    gap = abs(min(max(value, -LARGEST), LARGEST) - statistics[feature, MEAN])
    deviation = math.sqrt(statistics[feature, VARIANCE])
    if observe(statistics, feature, value, 1.0):
        return
    span = statistics[feature, SPAN] * (1.0 - 0.5 / MEMORY)
    believed = _STRETCH * max(span, CLIP * deviation)
    if gap <= believed or deviation == 0.0:
        counted, span = gap, max(span, gap)
    elif gap <= farthest * deviation:
        counted, span = span, believed
    else:
        counted = 0.0
    statistics[feature, SPAN] = span
    statistics[feature, VARIANCE] = max(statistics[feature, VARIANCE], (counted / CLIP) ** 2)


@kernel
def _restart_if_misled(statistics: Matrix, feature: int, value: float) -> None:
    change = abs(value - statistics[feature, LAST])
    if change == 0.0:
        return
    calm = change < _SLIVER * math.sqrt(statistics[feature, VARIANCE])
    statistics[feature, LAST] = value
    statistics[feature, CHANGES] += 1.0
    statistics[feature, CALM] = statistics[feature, CALM] + 1.0 if calm else 0.0
    if statistics[feature, CALM] >= _SLIVERS_IN_A_ROW:
        for index in range(STATISTICS):
            statistics[feature, index] = 0.0


@kernel
def _observe_presence(statistics: Matrix, feature: int, row_number: float) -> None:
    """Rows without the feature are made up for when it next appears."""
    elapsed = row_number - statistics[feature, LAST]
    for index, memory in ((MEAN, MEMORY), (RECENT, _RECENT_MEMORY)):
        faded = statistics[feature, index] * math.exp(-elapsed / memory)
        statistics[feature, index] = faded + 1.0 / memory
    statistics[feature, COUNT] += 1.0
    statistics[feature, LAST] = row_number


@kernel
def scale_rows(
    rows: Rows,
    raw: Vector,
    numeric: Mask,
    statistics: Matrix,
    rows_before: float,
    weights: Vector,
    extrapolates: bool,
) -> None:
    """Fill the values of `rows` from `raw`, and observe each row that has a weight.

    A model that `extrapolates` beyond CLIP must have learned its large values unclipped.
    """
    for row in range(len(rows.starts) - 1):
        learning = len(weights) > 0 and weights[row] > 0.0
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            feature = rows.columns[entry]
            if numeric[feature]:
                rows.values[entry] = standardised(statistics, feature, raw[entry])
                if learning and extrapolates:
                    observe_scale(statistics, feature, raw[entry], 0.0)
                elif learning:
                    observe(statistics, feature, raw[entry], 1.0)
            else:
                rows.values[entry] = min(max(raw[entry], -_FARTHEST), _FARTHEST)
                if learning:
                    _observe_presence(statistics, feature, rows_before + row + 1.0)


def inherited(examples: float, means: Vector, deviations: Vector) -> Matrix:
    """Statistics as if a trained model's examples had been observed here."""
    statistics = np.zeros((len(means), STATISTICS))
    statistics[:, COUNT], statistics[:, CHANGES] = examples, _PROBATION
    statistics[:, MEAN] = statistics[:, RECENT] = means
    statistics[:, VARIANCE] = np.minimum(deviations, LARGEST) ** 2
    return statistics


def shifts(statistics: Matrix, numeric: Mask, rows: float) -> tuple[Vector, Vector, Vector]:
    """Each feature's usual and recent level, and their gap, which from 1 up counts as drift."""
    elapsed = np.where(numeric, 0.0, rows - statistics[:, LAST])
    usual, recent = (
        statistics[:, index]
        * np.exp(-elapsed / memory)
        / np.where(numeric, 1.0, -np.expm1(-max(rows, 1.0) / memory))
        for index, memory in ((MEAN, MEMORY), (RECENT, _RECENT_MEMORY))
    )
    unit = np.where(numeric, _SHIFTED_DEVIATIONS * np.sqrt(statistics[:, VARIANCE]), _SHIFTED_SHARE)
    gap = np.divide(np.abs(recent - usual), unit, out=np.zeros(len(unit)), where=unit > 0)
    return usual, recent, gap
