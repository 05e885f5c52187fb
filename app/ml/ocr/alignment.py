"""The end of detection: from a rough box to a track that follows the text.

A sliding network says how each part of a strip is off, and smooth curves through its answers
correct the track. The later stages so meet text of one size, upright, and dark on light.
"""

import math
from typing import NamedTuple

import numpy as np

from app.arrays import Matrix, Matrix32, Vector
from app.ml.kernel import kernel
from app.ml.ocr.chance import Chance
from app.ml.ocr.features import STRIP_CHANNELS, Gradients
from app.ml.ocr.networks import Network, Samples
from app.ml.ocr.strips import Track, at_columns, column_count, spread, strip_of
from app.ml.ocr.typesetting import Line
from app.ml.ocr.views import TRUE_MIDDLE, TRUE_SCALE, true_step

_EDGES = np.array([-34.0, -24, -16, -10, -5, 0, 5, 10, 16, 24, 34])
_STRIDE = 9
# Rows to move down, log of the height, slant and log of the width, in the network's units.
_UNITS = np.array([2.0, 0.12, 0.12, 0.25])
_DARK, _PRESENT = 4, 5
INPUTS, OUTPUTS = (len(_EDGES) - 1) * STRIP_CHANNELS, 6
# For each of the four: the penalties on a constant, a slope and a bend.
_STIFFNESS = np.array([[0, 0.05, 0.15], [0, 0.6, np.inf], [0, 0.8, np.inf], [0, np.inf, np.inf]])
# Slopes and bends end a little past the text.
_FARTHEST = 1.3
LEAST_PRESENCE = 0.6
_PASSES = 2
_LARGEST_CORRECTION = 7.0


class Aligned(NamedTuple):
    track: Track
    darkness: float  # from 1 for surely dark text on a light ground to -1 for the reverse
    presence: float  # of text, where it is plainest: 0 to 1

    @property
    def sign(self) -> int:
        """What makes the text dark on light."""
        return 1 if self.darkness > 0 else -1


def align(network: Network, image: Matrix32, track: Track) -> Aligned:
    """A track with no text on it is given up after one pass."""
    darkness = []
    for _ in range(_PASSES):
        columns = spread(0, len(track) - 1, len(track) // _STRIDE + 3)[1:-1]
        scores = network.scores(Gradients(strip_of(image, track)).around(columns, _EDGES))
        corrections, dark, presence = _pooled(columns, scores, len(track))
        darkness.append(dark)
        track = corrected(track, corrections)
        if presence < LEAST_PRESENCE:
            break
    return Aligned(track, sum(darkness) / len(darkness), presence)


def corrected(track: Track, corrections: Matrix) -> Track:
    """`corrections` has a row for each column, or one for all."""
    count = column_count((len(track) - 1) / math.exp(corrections[0, 3]))
    return at_columns(_moved(track, corrections), spread(0, len(track) - 1, count))


@kernel
def _moved(track: Track, corrections: Matrix) -> Track:
    moved = np.empty_like(track)
    for column in range(len(track)):
        drop, height, slant, _ = corrections[column % len(corrections)]
        before = max(column - 1, 0)
        for axis in range(2):
            down, along = track[column, 2 + axis], track[before + 1, axis] - track[before, axis]
            moved[column, axis] = track[column, axis] + drop * down
            moved[column, 2 + axis] = math.exp(height) * (down + slant * along)
    return moved


@kernel
def _pooled(columns: Vector, scores: Matrix32, width: int) -> tuple[Matrix, float, float]:
    """Corrections for every column, darkness and presence. Windows count as they hold text."""
    weights, total, middle, variance, darkness, presence = (
        np.empty(len(columns)),
        0.0,
        0.0,
        0.0,
        0.0,
        0.0,
    )
    for window in range(len(columns)):
        present = _within((scores[window, _PRESENT] + 1) / 2, 1.0)
        weights[window], presence = max(present, 0.02) ** 2, max(presence, present)
        total += weights[window]
        middle += weights[window] * columns[window]
    middle /= total
    for window in range(len(columns)):
        variance += weights[window] * (columns[window] - middle) ** 2 / total
        darkness += weights[window] * _within(scores[window, _DARK], 1.0) / total
    reach = 1.7 * math.sqrt(variance) + 2 * _STRIDE
    corrections = np.zeros((width, len(_UNITS)))
    # A constant, a slope and a bend, each fitted to what those before it leave unexplained.
    for power in range(3):
        centre = variance / reach**2 if power == 2 else 0.0
        for kind in range(len(_UNITS)):
            product, square = 0.0, _STIFFNESS[kind, power]
            for window in range(len(columns)):
                term = ((columns[window] - middle) / reach) ** power - centre
                wanted = _within(scores[window, kind], _LARGEST_CORRECTION) * _UNITS[kind]
                left = wanted - corrections[int(columns[window]), kind]
                product += weights[window] * term * left
                square += weights[window] * term * term
            for column in range(width):
                term = _within((column - middle) / reach, _FARTHEST) ** power - centre
                corrections[column, kind] += term * product / square
    return corrections, darkness, presence


@kernel
def _within(value: float, limit: float) -> float:
    """NaN gives 0."""
    return min(max(value, -limit), limit) if value == value else 0.0


def samples(strip: Matrix32, line: Line | None, track: Track, random: Chance) -> Samples:
    """From a strip of dark text along a track through its flat line, or of no text."""
    sign = random.choice((-1, 1))
    columns = np.arange(random.randrange(3), len(track) - 1, 7)
    X = Gradients(strip * np.float32(sign)).around(columns.astype(np.float64), _EDGES)
    y = np.full((len(columns), OUTPUTS), np.nan, np.float32)
    y[:, _PRESENT] = -1
    if line is None:
        return Samples(X, y)
    x, middle, down_x, down_y = track[columns].T
    along_x, along_y = (track[columns + 1, :2] - track[columns, :2]).T
    drop, slant = (TRUE_MIDDLE - middle) / down_y, -down_x / along_x
    height = np.log(TRUE_SCALE / np.maximum(down_y + slant * along_y, 0.1))
    wanted = np.column_stack([drop, height, slant, np.log(true_step(line) / along_x)]) / _UNITS
    x = (x + drop * down_x)[:, None]
    present = ((x > line.ink[:, 0] - line.width / 3) & (x < line.ink[:, 2] + line.width / 3)).any(1)
    y[present, :4], y[present, _DARK], y[present, _PRESENT] = wanted[present], sign, 1
    return Samples(X, y)
