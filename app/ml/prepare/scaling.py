"""Offsets, scales and stand-ins for missing values, from the statistics of columns."""

from collections.abc import Sequence

import numpy as np

from app.arrays import Mask, Vector
from app.ml.prepare.fitting import Fitting
from app.ml.prepare.settings import Scale
from app.ml.prepare.statistics import Read, Statistics

_FEWEST_PIXELS = 32
_NEARLY_CONSTANT = 0.1  # of the deviation of a typical column
_MEDIAN_CELLS = 2**23


def scaling(statistics: Statistics, scale: Scale, shared: Mask) -> tuple[Vector, Vector]:
    """Each column's offset and divisor. Those marked `shared` get one divisor between them."""
    if scale == "none":
        return np.zeros(len(shared)), np.ones(len(shared))
    if scale == "range":
        least, greatest = statistics.least.copy(), statistics.greatest.copy()
        if shared.any():
            least[shared], greatest[shared] = least[shared].min(), greatest[shared].max()
        offset, divisor = least, greatest - least
    else:
        offset, divisor = statistics.mean, statistics.deviation.copy()
        if scale == "sample":
            weight = np.maximum(statistics.weight, 2)
            divisor *= np.sqrt(weight / (weight - 1))
        if shared.any():
            divisor[shared] = _root_mean_square(divisor[shared])
    return offset, np.where(divisor > 0, divisor, 1.0)


def fills(sources: Sequence[str], statistics: Statistics, read: Read, fitting: Fitting) -> Vector:
    """What stands in for each column's missing values. Trees take NaN itself."""
    imputes = [fitting.settings.of(source).impute for source in sources]
    if "median" in imputes:
        flat, bases, stride, rows = read(*fitting.sample(_MEDIAN_CELLS // len(sources) + 1))
    found = statistics.mean.copy()
    for index, impute in enumerate(imputes):
        if isinstance(impute, float):
            found[index] = impute
        elif impute is None and fitting.needs.categories == "codes":
            found[index] = np.nan
        elif impute == "median":
            values = flat[bases[index] + rows * stride]
            if not np.isnan(values).all():
                found[index] = np.nanmedian(values)
    return found


def pixel_like(statistics: Statistics, candidates: Mask) -> Mask:
    """Many columns on one range, some of which hardly vary.

    Divided by its own deviation, a pixel that is seldom lit would drown all the others.
    """
    nothing = np.zeros_like(candidates)
    if candidates.sum() < _FEWEST_PIXELS:
        return nothing
    floors, counts = np.unique(statistics.least[candidates], return_counts=True)
    floor = floors[counts.argmax()]
    alike = candidates & (statistics.least == floor)
    heights = statistics.greatest[alike] - floor
    deviations = statistics.deviation[alike]
    if alike.sum() < _FEWEST_PIXELS or np.median(heights) < heights.max() / 2:
        return nothing
    if deviations.min() >= _NEARLY_CONSTANT * _root_mean_square(deviations):
        return nothing
    within: Mask = (statistics.least >= floor) & (statistics.greatest <= floor + heights.max())
    return candidates & within


def _root_mean_square(values: Vector) -> float:
    return float(np.hypot.reduce(values) / np.sqrt(len(values)))
