"""The third stage: which character a segment holds, seen with a little of its neighbours.

After the alphabet come two more classes: nothing to read, and a wrong cut.
"""

from random import Random

import numpy as np

from app.arrays import Integers, Matrix, Matrix32
from app.ml.ocr.features import STRIP_CHANNELS, Gradients
from app.ml.ocr.networks import Network, Samples
from app.ml.ocr.segmentation import cells_of, segments_between

EXTRA_CLASSES = 2
# Each cell's edge lies this share of the way along the segment, and this many columns on.
_SHARES = np.array([0, 0, *np.linspace(0, 1, 7), 1, 1])
_OFFSETS = np.array([-10.0, -3.5, *np.zeros(7), 3.5, 10])
_WIDTH_STEPS = np.arange(2, 34, 2)
INPUTS = (len(_SHARES) - 1) * STRIP_CHANNELS + len(_WIDTH_STEPS)

# In columns: a segment this near to a character's ink holds it, and one this far off does not.
_NEAR, _FAR = 1.6, 2.8
_CUT_ERROR = 0.6
_FALSE_CUT_SPACING = 20
_UNSURE = -1
_LEAST_PROBABILITY = 1e-12


def recognise(network: Network, gradients: Gradients, spans: Matrix) -> Matrix:
    """Log probabilities, by segment and class."""
    probabilities = np.nan_to_num(network.probabilities(_features(gradients, spans)))
    return np.log(probabilities.astype(np.float64) + _LEAST_PROBABILITY)


def samples(
    gradients: Gradients, ink: Matrix, classes: Integers, nothing: int, random: Random
) -> Samples:
    """Segments between true and false cuts, given each character's first and last column."""
    generator, last = np.random.default_rng(random.getrandbits(63)), gradients.width - 1
    true = np.unique(cells_of(ink))
    false = generator.uniform(0, last, last // _FALSE_CUT_SPACING + 1)
    cuts = np.concatenate([true + generator.normal(0, _CUT_ERROR, len(true)), false, [0, last]])
    cuts = np.unique(cuts.clip(0, last))
    spans = cuts[np.column_stack(segments_between(cuts))]
    y = _labels(spans, ink, classes, nothing)
    # Wrong cuts are many and mostly easy.
    share = np.where(y > nothing, 0.3, np.where(y == nothing, 0.5, 0.9))
    kept = (y != _UNSURE) & (generator.random(len(y)) < share)
    return Samples(_features(gradients, spans[kept]), y[kept])


def _features(gradients: Gradients, spans: Matrix) -> Matrix32:
    widths = spans[:, 1:] - spans[:, :1]
    X = gradients.cells(spans[:, :1] + widths * _SHARES + _OFFSETS, len(_WIDTH_STEPS))
    X[:, -len(_WIDTH_STEPS) :] = ((widths - _WIDTH_STEPS) / 2).clip(-1, 1)
    return X


def _labels(spans: Matrix, ink: Matrix, classes: Integers, nothing: int) -> Integers:
    read = classes != nothing
    if not read.any():
        return np.full(len(spans), nothing)
    # Characters that overlap part midway.
    cells = cells_of(ink)
    left, right = np.maximum(ink[:, 0], cells[:, 0]), np.minimum(ink[:, 1], cells[:, 1])
    widths = np.maximum(right - left, 0.5)
    missed_left, missed_right = spans[:, :1] - left, right - spans[:, 1:]
    held = (widths - missed_left.clip(min=0) - missed_right.clip(min=0)).clip(min=0)
    rows, main = np.arange(len(spans)), (held * (read + 0.01)).argmax(axis=1)
    # A narrow character is lost, or taken in, by a smaller error.
    tightness = np.maximum(1.0, 5.0 / widths)
    missed = (np.maximum(missed_left, missed_right) * tightness)[rows, main]
    taken = held * tightness * read
    anything = taken.max(axis=1)
    taken[rows, main] = 0
    error = np.maximum(missed, taken.max(axis=1))
    edge = ((left < -_FAR) | (right > spans.max() + _FAR))[main] & (
        held[rows, main] < 0.35 * widths[main]
    )
    return np.select(
        [edge | (anything < _NEAR), error < _NEAR, (error > _FAR) & (anything > _FAR)],
        [nothing, classes[main], nothing + 1],
        _UNSURE,
    )
