"""A strip is a line of text resampled upright, at a fixed height, along a track."""

from typing import TypeAlias

import numpy as np

from app.arrays import Array, Matrix, Matrix32, Vector
from app.ml.kernel import vector_kernel

Box: TypeAlias = tuple[int, int, int, int]  # x, y, width, height
# For each column of a strip: the x and y of its middle in the source, and of one row's step down.
Track: TypeAlias = Matrix

# In pixels of a strip.
HEIGHT = 33
CAPITAL = 21
BASELINE = 9  # below the middle row
_DESCENT = 6
CHARACTER_WIDTH = 14.5
# The rows that a box around text fills before anything more is known of it.
BOX_HEIGHT = 28

_MOST_TAPS = 3
_LONGEST = 4000


def level_track(left: float, right: float, y: float, scale: float, slope: float = 0.0) -> Track:
    """A straight track through `y` at its middle, with `scale` source pixels to one of its own."""
    x = spread(left, right, column_count((right - left) / scale))
    track = np.empty((len(x), 4))
    track[:, 0], track[:, 1] = x, y + slope * (x - (left + right) / 2)
    track[:, 2:] = -slope * scale, scale
    return track


def box_track(box: Box) -> Track:
    x, y, width, height = box
    return level_track(x - 0.5, x + width - 0.5, y + (height - 1) / 2, height / BOX_HEIGHT)


def spread(first: float, last: float, count: int) -> Vector:
    """As np.linspace, at a tenth of its price."""
    return first + np.arange(count) * ((last - first) / (count - 1))


def column_count(length: float) -> int:
    return min(max(round(length) + 1, 4), _LONGEST)


@vector_kernel
def at_columns(track: Track, columns: Vector) -> Track:
    between = np.empty((len(columns), 4))
    for place in range(len(columns)):
        before = min(max(int(columns[place]), 0), len(track) - 2)
        for part in range(4):
            rise = track[before + 1, part] - track[before, part]
            between[place, part] = track[before, part] + rise * (columns[place] - before)
    return between


def column_of(track: Track, x: float, y: float) -> int:
    """The column that passes nearest to a point of the source."""
    return int(np.abs((x - track[:, 0]) * track[:, 3] - (y - track[:, 1]) * track[:, 2]).argmin())


def boxes_between(track: Track, spans: Matrix, text: str, shape: tuple[int, ...]) -> list[Box]:
    """The box in the source of each character, given its first and last column."""
    boxes, (height, width) = [], shape
    ends = at_columns(track, spans.ravel()).reshape(-1, 2, 4).tolist()
    for character, sides in zip(text, ends, strict=True):
        rows = (BASELINE - CAPITAL - 1, BASELINE + (_DESCENT if character in "gjpqy" else 1))
        xs = [x + row * down + 0.5 for x, _, down, _ in sides for row in rows]
        ys = [y + row * down + 0.5 for _, y, _, down in sides for row in rows]
        (left, wide), (top, tall) = _extent(xs, width), _extent(ys, height)
        boxes.append((left, top, wide, tall))
    return boxes


def _extent(places: list[float], size: int) -> tuple[int, int]:
    first = min(max(round(min(places)), 0), size - 1)
    return first, max(min(round(max(places)), size) - first, 1)


def enclosing(boxes: list[Box]) -> Box:
    left, top = min(box[0] for box in boxes), min(box[1] for box in boxes)
    right, bottom = max(box[0] + box[2] for box in boxes), max(box[1] + box[3] for box in boxes)
    return left, top, right - left, bottom - top


def strip_of(image: Matrix32, track: Track) -> Matrix32:
    """NaN stands where the strip leaves the image."""
    taps = min(max(round(track[len(track) // 2, 3]), 1), _MOST_TAPS)
    return resample(image, track, HEIGHT, taps, np.nan)


@vector_kernel
def resample(source: Array, track: Track, rows: int, taps: int, outside: float) -> Matrix32:
    """Each pixel is the mean of `taps` by `taps` bilinear samples."""
    height, width = source.shape
    strip = np.zeros((rows, len(track)), np.float32)
    share = 1.0 / (taps * taps)
    for column in range(len(track)):
        before = max(column - 1, 0)
        along_x = track[before + 1, 0] - track[before, 0]
        along_y = track[before + 1, 1] - track[before, 1]
        down_x, down_y = track[column, 2], track[column, 3]
        for tap in range(taps * taps):
            across = (tap % taps + 0.5) / taps - 0.5
            first = (tap // taps + 0.5) / taps - rows / 2
            first_x = track[column, 0] + across * along_x + first * down_x
            first_y = track[column, 1] + across * along_y + first * down_y
            for row in range(rows):
                x, y = first_x + row * down_x, first_y + row * down_y
                value = outside
                if -1.0 < x < width and -1.0 < y < height:
                    x, y = max(x, 0.0), max(y, 0.0)
                    left, top = int(x), int(y)
                    right, bottom = min(left + 1, width - 1), min(top + 1, height - 1)
                    upper = source[top, left]
                    upper += (x - left) * (source[top, right] - upper)
                    lower = source[bottom, left]
                    lower += (x - left) * (source[bottom, right] - lower)
                    value = upper + (y - top) * (lower - upper)
                strip[row, column] += share * value
    return strip
