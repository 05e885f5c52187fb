"""The first stage: a window slides over the photo at several scales, and its hits are merged."""

import math
from typing import NamedTuple

import numpy as np
import scipy
from PIL import Image

from app.arrays import Array, Integers, Matrix32
from app.ml.ocr.chance import Chance
from app.ml.ocr.features import BAND_PITCH, DIRECTIONS, NOISE_FLOOR, pool, running_sums
from app.ml.ocr.fonts import GLYPH_CAPITAL
from app.ml.ocr.networks import Network, Samples
from app.ml.ocr.strips import BOX_HEIGHT, Box, Track, level_track
from app.ml.ocr.typesetting import LINE_BASELINE, Line
from app.ml.threads import parallel

# In pixels of one scale.
CAPITAL = 11.5  # the height of the text that it looks for
_EDGES = np.array([-16.0, -12, -8, -4, 0, 4, 8, 12, 16])
_BANDS = 6
_ROWS = (_BANDS + 1) * BAND_PITCH
_STRIDE = 8
INPUTS, OUTPUTS = (len(_EDGES) - 1) * _BANDS * DIRECTIONS, 2

_SCALE_STEP = math.sqrt(2)
# The finest scale has the geometric mean of this and the photo's pixels, within these bounds.
_USUAL_PIXELS = 300_000
_LEAST_ZOOM, _MOST_ZOOM = 0.25, 1.5
# A window is skipped unless its mean gradient, in grey levels, stands out from the sensor's noise.
# That is judged by the plainest share of the windows, and shrinks with the picture.
_FAINTEST, _OVER_NOISE, _PLAIN_SHARE, _MOST_NOISE = 4.0, 2.0, 0.3, 16.0
_CHUNK = 512
_HIT = 0.5
# Hits count by this power of their probability, and a region needs this many.
_STRICTNESS, _LEAST_HITS = 4, 1.5
_HALF_HEIGHT = 0.7  # of a level region, in capitals
_MOST_SHARED = 0.6
_MOST_REGIONS = 300


class Region(NamedTuple):
    box: Box
    track: Track
    score: float
    scale: float


class _Level(NamedTuple):
    heat: Matrix32  # the probability of text, by window
    scale: float  # pixels of the photo to one of this level


def detect(network: Network, image: Array) -> tuple[list[Region], Matrix32]:
    """Likely lines, the surest first, and a map of the probability of text."""

    def scan(picture: Image.Image) -> _Level:
        most_noise = _MOST_NOISE * picture.width / pictures[0].width
        heat = _slide(network, np.asarray(picture), most_noise)
        return _Level(heat, image.shape[1] / picture.width)

    pictures = _pyramid(image)
    levels = list(parallel(scan, pictures))
    regions = [region for level in levels for region in _merge_hits(level, image.shape)]
    size = max(pictures[0].width // 4, 1), max(pictures[0].height // 4, 1)
    maps = [Image.fromarray(level.heat).resize(size, Image.Resampling.NEAREST) for level in levels]
    return _distinct(regions), np.max([np.asarray(each) for each in maps], axis=0)


def shared_area(one: Box, other: Box) -> int:
    width = min(one[0] + one[2], other[0] + other[2]) - max(one[0], other[0])
    height = min(one[1] + one[3], other[1] + other[3]) - max(one[1], other[1])
    return max(width, 0) * max(height, 0)


def _pyramid(image: Array) -> list[Image.Image]:
    picture = Image.fromarray(image)
    zoom = min(max((_USUAL_PIXELS / image.size) ** 0.25, _LEAST_ZOOM), _MOST_ZOOM)
    pictures = [_zoomed(picture, zoom)]
    while min(pictures[-1].size) > CAPITAL * _SCALE_STEP:
        halve = len(pictures) > 1
        pictures.append(pictures[-2].reduce(2) if halve else _zoomed(pictures[0], 1 / _SCALE_STEP))
    return pictures


def _zoomed(picture: Image.Image, zoom: float) -> Image.Image:
    size = max(round(picture.width * zoom), 1), max(round(picture.height * zoom), 1)
    return picture.resize(size, Image.Resampling.BILINEAR, reducing_gap=1.0)


def _slide(network: Network, picture: Array, most_noise: float) -> Matrix32:
    """Window (i, j) is centred in the cell of BAND_PITCH rows and _STRIDE columns at (i, j)."""
    margin = (_ROWS - BAND_PITCH) // 2
    padded = np.full((len(picture) + 2 * margin + 2, picture.shape[1]), np.nan, np.float32)
    padded[margin : margin + len(picture)] = picture
    sums = running_sums(padded)
    x = np.arange(0, picture.shape[1], _STRIDE) + _STRIDE // 2
    contrast = _contrast(sums, x)
    noise = min(float(np.quantile(contrast[::2, ::2], _PLAIN_SHARE)), most_noise)
    tried = contrast > max(_FAINTEST, _OVER_NOISE * noise)
    # Windows overlap so much that those of one colour of a chessboard speak for the others.
    tried[::2, 1::2] = tried[1::2, ::2] = False
    columns, tops = np.nonzero(tried)
    heat = np.zeros(contrast.shape[::-1], np.float32)
    for first in range(0, len(tops), _CHUNK):
        i, j = tops[first : first + _CHUNK].copy(), columns[first : first + _CHUNK]
        scores = network.scores(_features(sums, x[j] - 0.5, i))
        heat[i, j] = scipy.special.expit(scores[:, 1] - scores[:, 0])
    heat[:, 1:-1] += (heat[:, :-2] + heat[:, 2:]) / 2
    return heat


def _contrast(sums: Matrix32, x: Integers) -> Array:
    """The mean gradient in the two middle bands of each window, by column and row."""
    reach, middle = int(_EDGES[-1]), _BANDS // 2
    left, right = np.maximum(x - reach, 0), np.minimum(x + reach, len(sums) - 1)
    totals = (sums[right] - sums[left]).reshape(-1, DIRECTIONS) @ np.ones(DIRECTIONS, np.float32)
    bands = totals.reshape(len(x), -1) / (2 * BAND_PITCH * (right - left)[:, None])
    contrast: Array = bands[:, middle - 1 : -middle] + bands[:, middle : 1 - middle]
    return contrast


def _features(sums: Matrix32, x: Array, tops: Integers) -> Matrix32:
    X = np.empty((len(x), INPUTS), np.float32)
    pool(sums, x[:, None] + _EDGES, tops, _BANDS, 3 * NOISE_FLOOR, X)
    return X


def _merge_hits(level: _Level, shape: tuple[int, ...]) -> list[Region]:
    """Hits grow sideways until those of one line touch."""
    hits = level.heat > _HIT
    grown = hits.copy()
    grown[:, 1:] |= hits[:, :-1]
    grown[:, :-1] |= hits[:, 1:]
    groups, _ = scipy.ndimage.label(grown)
    regions = []
    for number, cells in enumerate(scipy.ndimage.find_objects(groups), start=1):
        heat = level.heat[cells] * (groups[cells] == number)
        if (heat**_STRICTNESS).sum() > _LEAST_HITS:
            i, j = np.nonzero(heat > _HIT)
            x, y = (j + cells[1].start + 0.5) * _STRIDE, (i + cells[0].start + 0.5) * BAND_PITCH
            regions.append(
                _region(x * level.scale, y * level.scale, heat[i, j], level.scale, shape)
            )
    return regions


def _region(x: Array, y: Array, heat: Array, scale: float, shape: tuple[int, ...]) -> Region:
    capital, weight = CAPITAL * scale, float(heat.sum())
    middle_x, middle_y = float(heat @ x) / weight, float(heat @ y) / weight
    across = x - middle_x
    slope = float((heat * across) @ (y - middle_y) / (heat @ across**2 + 4 * capital**2))
    left, right = max(x.min() - 1.6 * capital, 0), min(x.max() + 1.6 * capital, shape[1])
    middle = middle_y + slope * ((left + right) / 2 - middle_x)
    half = _HALF_HEIGHT * capital + abs(slope) * (right - left) / 2
    top, bottom = max(middle - half, 0), min(middle + half, shape[0])
    box = int(left), int(top), math.ceil(right) - int(left), math.ceil(bottom) - int(top)
    track = level_track(left - 0.5, right - 0.5, middle - 0.5, 1.6 * capital / BOX_HEIGHT, slope)
    return Region(box, track, float((heat**_STRICTNESS).sum()) * scale, scale)


def _distinct(regions: list[Region]) -> list[Region]:
    """Without those that repeat a surer one at a neighbouring scale."""
    kept: list[Region] = []
    for region in sorted(regions, key=lambda region: -region.score):
        if len(kept) < _MOST_REGIONS and not any(_repeats(region, other) for other in kept):
            kept.append(region)
    return kept


def _repeats(region: Region, other: Region) -> bool:
    """Heights are compared where both run, since a sloping line's box takes in its neighbours."""
    ratio = other.scale / region.scale
    if not (0.45 < ratio < 2.2 and shared_area(region.box, other.box)):
        return False
    left = max(region.box[0], other.box[0])
    right = min(region.box[0] + region.box[2], other.box[0] + other.box[2])
    ours, theirs = (np.interp((left + right) / 2, *each.track.T[:2]) for each in (region, other))
    apart = float(abs(ours - theirs)) / (2 * _HALF_HEIGHT * CAPITAL * region.scale)
    shared = min(((1 + ratio) / 2 - apart) / min(ratio, 1.0), 1.0) * (right - left) / region.box[2]
    return bool(shared > _MOST_SHARED * min(ratio, 1.0) ** 0.5)


def samples(
    picture: Matrix32, line: Line | None, track: Track, count: int, random: Chance
) -> Samples:
    """From a picture along a track through its flat line, or from one without text."""
    generator = random.arrays
    sums = running_sums(picture * np.float32(random.choice((-1, 1))))
    columns = generator.integers(0, picture.shape[1], count)
    tops = generator.integers(0, sums.shape[1] // DIRECTIONS - _BANDS + 1, count)
    text, kept = np.zeros(count, np.bool_), np.ones(count, np.bool_)
    if line is not None:
        rows = tops * BAND_PITCH + (_ROWS - len(picture)) / 2
        x, y = (track[columns, :2] + rows[:, None] * track[columns, 2:]).T
        off_line = np.abs(y - LINE_BASELINE + GLYPH_CAPITAL / 2) / GLYPH_CAPITAL
        off_scale = np.abs(np.log(GLYPH_CAPITAL / CAPITAL / track[columns, 3]))
        off_ink = np.maximum(line.ink[:, 0] - x[:, None], x[:, None] - line.ink[:, 2]).min(axis=1)
        text = (off_line < 0.2) & (off_scale < 0.26) & (off_ink < 0.15 * GLYPH_CAPITAL)
        other = (off_line > 0.36) | (off_scale > 0.5) | (off_ink > 0.6 * GLYPH_CAPITAL)
        # Further off there may be another line.
        kept = text | (other & ((off_line < 0.8) | (off_scale > 0.5)))
    return Samples(
        _features(sums, columns[kept].astype(np.float64), tops[kept]), text[kept].astype(np.int64)
    )
