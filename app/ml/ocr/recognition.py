"""The third stage: which character a segment holds, seen with a little of its neighbours.

After the alphabet come two more classes: nothing to read, and a wrong cut.
"""

import numpy as np

from app.arrays import Integers, Matrix, Matrix32
from app.ml.kernel import kernel
from app.ml.ocr.chance import Chance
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
_NARROW = 5.0
_CUT_ERROR = 0.6
_FALSE_CUT_SPACING = 20
_UNSURE = -1
_LEAST_PROBABILITY = 1e-12


def recognise(network: Network, gradients: Gradients, spans: Matrix) -> Matrix:
    """Log probabilities, by segment and class, without that of a wrong cut."""
    probabilities = network.probabilities(_features(gradients, spans))[:, :-1]
    return np.log(np.fmax(probabilities, _LEAST_PROBABILITY, dtype=np.float64))


def samples(
    gradients: Gradients, ink: Matrix, classes: Integers, nothing: int, random: Chance
) -> Samples:
    """Segments between true and false cuts, given each character's first and last column."""
    generator, last = random.arrays, gradients.width - 1
    cells = cells_of(ink)
    true = np.unique(cells)
    false = generator.uniform(0, last, last // _FALSE_CUT_SPACING + 1)
    cuts = np.concatenate([true + generator.normal(0, _CUT_ERROR, len(true)), false, [0, last]])
    cuts = np.unique(cuts.clip(0, last))
    spans = cuts[np.column_stack(segments_between(cuts))]
    # Characters that overlap part midway, and one that is mostly cropped off is not to be read.
    ink = ink.clip(cells[:, :1], cells[:, 1:])
    middles = ink.mean(axis=1)
    classes = np.where((middles > 0) & (middles < last), classes, nothing)
    y = np.array([_label(first, end, ink, classes, nothing) for first, end in spans.tolist()])
    # Wrong cuts are many and mostly easy.
    share = np.where(y > nothing, 0.3, np.where(y == nothing, 0.5, 0.9))
    kept = (y != _UNSURE) & (generator.random(len(y)) < share)
    return Samples(_features(gradients, spans[kept]), y[kept])


def _features(gradients: Gradients, spans: Matrix) -> Matrix32:
    widths = spans[:, 1:] - spans[:, :1]
    X = gradients.cells(spans[:, :1] + widths * _SHARES + _OFFSETS, len(_WIDTH_STEPS))
    X[:, -len(_WIDTH_STEPS) :] = ((widths - _WIDTH_STEPS) / 2).clip(-1, 1)
    return X


@kernel
def _label(first: float, last: float, ink: Matrix, classes: Integers, nothing: int) -> int:
    """The class of the segment between two columns. `ink` has a row for each character."""
    main, most_held, missed, taken = nothing, 0.0, 0.0, 0.0
    for character in range(len(ink)):
        left, right = ink[character, 0], ink[character, 1]
        # A narrow character is lost, or taken in, by a smaller error.
        tightness = max(1.0, _NARROW / max(right - left, 0.5))
        held = (min(last, right) - max(first, left)) * tightness
        if classes[character] == nothing:
            continue
        taken = max(taken, min(held, most_held))
        if held > most_held:
            main, most_held = classes[character], held
            missed = max(first - left, right - last) * tightness
    if most_held < _NEAR:
        return nothing
    error = max(missed, taken)
    return main if error < _NEAR else nothing + 1 if min(error, most_held) > _FAR else _UNSURE
