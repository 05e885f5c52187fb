"""Histograms of gradient directions (Dalal and Triggs, 2005), as every stage sees an image.

They are summed once along horizontal bands, so a window of any width costs a few subtractions.
"""

import math

import numpy as np

from app.arrays import Array, Integers, Matrix, Matrix32, Vector
from app.ml.kernel import vector_kernel
from app.ml.ocr.strips import HEIGHT

DIRECTIONS = 8
BAND_PITCH = 3
STRIP_BANDS = HEIGHT // BAND_PITCH - 1
STRIP_CHANNELS = STRIP_BANDS * DIRECTIONS
# Keeps the noise of a flat window from being raised to full contrast.
NOISE_FLOOR = 0.2
# The share of a whole strip's contrast that does the same for its faint parts.
_STRIP_FLOOR = 0.3
_TYPICAL_FEATURE = 0.5


class Gradients:
    """The features of one strip."""

    def __init__(self, strip: Matrix32) -> None:
        self.sums = running_sums(strip)
        self.width = strip.shape[1]
        self.floor = NOISE_FLOOR + _STRIP_FLOOR * float(self.sums[-1].sum()) / self.sums.size

    def cells(self, edges: Matrix, spare: int = 0) -> Matrix32:
        """A row for each window, given its cells' edges, with `spare` columns left to fill."""
        X = np.empty((len(edges), (edges.shape[1] - 1) * STRIP_CHANNELS + spare), np.float32)
        pool(self.sums, edges, np.zeros(len(edges), np.int64), STRIP_BANDS, self.floor, X)
        return X

    def around(self, columns: Vector, offsets: Vector) -> Matrix32:
        return self.cells(columns[:, None] + offsets)


@vector_kernel
def running_sums(image: Matrix32) -> Matrix32:
    """Row x holds the gradient left of column x, by band and direction. NaN has no gradient."""
    height, width = image.shape
    bands = max(height // BAND_PITCH - 1, 0)
    sums = np.zeros((width + 1, bands * DIRECTIONS), np.float32)
    parts = np.zeros((DIRECTIONS, width), np.float32)
    # Bands overlap: each row is shared between the one that is ending and the next.
    ending, starting = np.zeros_like(parts), np.zeros_like(parts)
    for band in range(-1, bands):
        for step in range(BAND_PITCH):
            row = (band + 1) * BAND_PITCH + step
            if 0 < row < height - 1 and width > 2:
                _split_by_direction(image[row - 1], image[row], image[row + 1], parts)
                share = np.float32((step + 0.5) / BAND_PITCH)
                for direction in range(DIRECTIONS):
                    part, old, new = parts[direction], ending[direction], starting[direction]
                    for x in range(width):
                        old[x] += part[x] - share * part[x]
                        new[x] += share * part[x]
        if band >= 0:
            for x in range(width):
                for direction in range(DIRECTIONS):
                    channel = band * DIRECTIONS + direction
                    sums[x + 1, channel] = sums[x, channel] + ending[direction, x]
        ending, starting = starting, ending
        starting.fill(0.0)
    return sums


@vector_kernel
def _split_by_direction(above: Array, row: Array, below: Array, parts: Matrix32) -> None:
    """Each gradient as the sum of its two nearest compass directions."""
    zero, diagonal = np.float32(0.0), np.float32(math.sqrt(2.0))
    east, south = np.empty(len(row) - 2, np.float32), np.empty(len(row) - 2, np.float32)
    for x in range(len(east)):
        across, down = row[x + 2] - row[x], below[x + 1] - above[x + 1]
        east[x] = across if across == across else zero
        south[x] = down if down == down else zero
    for quarter in range(DIRECTIONS // 2):
        straight, oblique = parts[2 * quarter], parts[2 * quarter + 1]
        for x in range(len(east)):
            straight[x + 1] = max(east[x] - abs(south[x]), zero)
            oblique[x + 1] = diagonal * max(min(east[x], south[x]), zero)
        for x in range(len(east)):
            east[x], south[x] = south[x], -east[x]


@vector_kernel
def pool(sums: Matrix32, edges: Matrix, tops: Integers, bands: int, floor: float, X: Array) -> None:
    """Fill `X` with the root of each cell's mean gradient over its window's mean plus `floor`.

    A window covers `bands` bands from its entry in `tops`, and may reach past the image's sides.
    """
    channels, cells, width = bands * DIRECTIONS, edges.shape[1] - 1, len(sums) - 1
    previous, zero = np.zeros(channels, np.float32), np.float32(0.0)
    for window in range(len(edges)):
        first, features = tops[window] * DIRECTIONS, X[window]
        for edge in range(cells + 1):
            x = min(max(edges[window, edge] + 0.5, 0.0), width)
            column = min(int(x), width - 1)
            left, right, share = (
                sums[column, first:],
                sums[column + 1, first:],
                np.float32(x - column),
            )
            cell = features[max(edge - 1, 0) * channels :]
            scale = np.float32(1.0 / max(edges[window, edge] - edges[window, edge - 1], 0.1))
            for channel in range(channels):
                reached = left[channel] + share * (right[channel] - left[channel])
                cell[channel] = max(reached - previous[channel], zero) * scale
                previous[channel] = reached
        total = zero
        for place in range(cells * channels):
            total += features[place]
        scale = np.float32(1.0 / (total / (cells * channels) + floor))
        for place in range(cells * channels):
            features[place] = np.sqrt(features[place] * scale) - np.float32(_TYPICAL_FEATURE)
