"""The end of detection: from a rough box to a track that follows the text.

A sliding network says how each part of a strip is off, and smooth curves through its answers
correct the track. The later stages so meet text of one size, upright, and dark on light.
"""

from typing import NamedTuple

import numpy as np

from app.arrays import Matrix, Matrix32, Vector
from app.ml.ocr.chance import Chance
from app.ml.ocr.features import STRIP_CHANNELS, Gradients
from app.ml.ocr.networks import Network, Samples
from app.ml.ocr.strips import Track, at_columns, column_count, strip_of
from app.ml.ocr.typesetting import Line
from app.ml.ocr.views import TRUE_MIDDLE, TRUE_SCALE, true_step

_EDGES = np.array([-34.0, -24, -16, -10, -5, 0, 5, 10, 16, 24, 34])
_STRIDE = 9
# Rows to move down, log of the height, slant and log of the width, in the network's units.
_UNITS = np.array([2.0, 0.12, 0.12, 0.25])
_DARK, _PRESENT = 4, 5
INPUTS, OUTPUTS = (len(_EDGES) - 1) * STRIP_CHANNELS, 6
# How firmly each of the four is held to a constant: the penalties on a slope and on a bend.
_STIFFNESS = np.array([[0.05, 0.15], [0.6, 100.0], [0.8, 100.0], [100.0, 100.0]])
_PASSES = 2
_LARGEST_CORRECTION = 7.0


class Aligned(NamedTuple):
    track: Track
    darkness: float  # from 1 for surely dark text on a light ground to -1 for the reverse
    presence: float  # of text, where it is plainest: 0 to 1


def align(network: Network, image: Matrix32, track: Track) -> Aligned:
    darkness = presence = 0.0
    for _ in range(_PASSES):
        columns = np.linspace(0, len(track) - 1, len(track) // _STRIDE + 3)[1:-1]
        scores = network.scores(Gradients(strip_of(image, track)).around(columns, _EDGES))
        scores = np.nan_to_num(scores).clip(-_LARGEST_CORRECTION, _LARGEST_CORRECTION)
        present = ((scores[:, _PRESENT] + 1) / 2).clip(0.02, 1.0)
        weights = present**2
        darkness += float(weights @ scores[:, _DARK] / weights.sum()) / _PASSES
        presence = float(present.max())
        track = corrected(track, _smoothed(columns, scores[:, :4], weights, len(track)) * _UNITS)
    return Aligned(track, darkness, presence)


def corrected(track: Track, corrections: Matrix) -> Track:
    """`corrections` has a row for each column, or one for all."""
    drop, height, slant, width = corrections.T[:, :, None]
    down, along = track[:, 2:], np.gradient(track[:, :2], axis=0)
    moved = np.hstack([track[:, :2] + drop * down, np.exp(height) * (down + slant * along)])
    count = column_count((len(track) - 1) / np.exp(width.mean()))
    return at_columns(moved, np.linspace(0, len(track) - 1, count))


def _smoothed(columns: Vector, answers: Matrix32, weights: Vector, width: int) -> Matrix:
    """A parabola through each kind of answer, at every column. It goes straight past the text."""
    middle = weights @ columns / weights.sum()
    reach = 1.7 * np.sqrt(weights @ (columns - middle) ** 2 / weights.sum()) + 2 * _STRIDE

    def powers(places: Vector) -> Matrix:
        return np.vander(((places - middle) / reach).clip(-1.3, 1.3), 3, increasing=True)

    terms = powers(columns)
    weighted = terms.T * weights
    penalties = np.eye(3) * np.insert(_STIFFNESS, 0, 0.0, axis=1)[:, None]
    fits = np.linalg.solve(weighted @ terms + penalties, (weighted @ answers).T[:, :, None])
    curves: Matrix = powers(np.arange(width, dtype=np.float64)) @ fits[:, :, 0].T
    return curves.clip(-_LARGEST_CORRECTION, _LARGEST_CORRECTION)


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
