"""Tracks through a flat line, which give it perspective, slant and the errors of finding it."""

from typing import NamedTuple

import numpy as np

from app.arrays import Matrix32
from app.ml.ocr.chance import Chance
from app.ml.ocr.fonts import GLYPH_CAPITAL
from app.ml.ocr.strips import (
    BASELINE,
    BOX_HEIGHT,
    CAPITAL,
    CHARACTER_WIDTH,
    HEIGHT,
    Track,
    column_count,
    spread,
)
from app.ml.ocr.typesetting import LINE_BASELINE, Line

# A true track has this step down and runs along this row.
TRUE_SCALE = GLYPH_CAPITAL / CAPITAL
TRUE_MIDDLE = LINE_BASELINE - 0.5 - BASELINE * TRUE_SCALE
_ROWS = np.arange(HEIGHT)[:, None] - HEIGHT // 2


class View(NamedTuple):
    track: Track
    top: float  # the rows of the flat line between which the photo was cropped
    bottom: float

    def cropped(self, strip: Matrix32) -> Matrix32:
        if np.isfinite(self.top):
            y = self.track[:, 1] + _ROWS * self.track[:, 3]
            strip[(y < self.top) | (y > self.bottom)] = np.nan
        return strip


def true_step(line: Line) -> float:
    return line.width / CHARACTER_WIDTH


def aligned_view(line: Line, error: float, random: Chance) -> View:
    """As the aligner leaves a line when `error` is 1."""
    gauss, error = random.gauss, error * random.choice((0.6, 1.0, 1.6))
    x, along = _columns(line, true_step(line) * np.exp(gauss(0, 0.09 * error)), random)
    scale = TRUE_SCALE * np.exp(gauss(0, 0.05 * error) + gauss(0, 0.03 * error) * along)
    y = TRUE_MIDDLE + error * (gauss(0, 1) + gauss(0, 0.7) * along + gauss(0, 1) * (along**2 - 0.3))
    slant = error * (gauss(0, 0.045) + gauss(0, 0.02) * along)
    track = np.column_stack([x, y, slant * scale, scale])
    if random.random() < 0.4:
        return View(track, -np.inf, np.inf)
    top, bottom = _ink_rows(line)
    return View(track, top - _margin(random), bottom + _margin(random))


def boxed_view(line: Line, random: Chance, capital: float | None = None) -> Track:
    """As a line lies in a photo: filling BOX_HEIGHT rows with margins, or with such capitals."""
    gauss = random.gauss
    length = (line.ink[-1, 2] - line.ink[0, 0]) / 2 + 1
    turn = float(np.clip(gauss(0, random.choice((0.015, 0.04, 0.12))), -36 / length, 36 / length))
    arc = gauss(0, min(0.1 * length, 10)) if random.random() < 0.15 else 0.0
    if capital:
        arc, turn = arc / 3, turn / 2
    top, bottom = _ink_rows(line)
    sweep = 2 * abs(turn) * length + abs(arc) * (1 - min(abs(turn) * length / 10, 0.7))
    top, bottom = top - _margin(random) - sweep / 2, bottom + _margin(random) + sweep / 2
    scale = GLYPH_CAPITAL / capital if capital else max(bottom - top, 16) / BOX_HEIGHT
    x, along = _columns(line, scale * np.exp(gauss(0.05, 0.22)), random)
    y = (top + bottom) / 2 + turn * length * along + arc * (along**2 - 0.5)
    italic = random.uniform(0.05, 0.4) if random.random() < 0.25 else 0.0
    slant = italic + gauss(0, 0.04) + gauss(0, 0.03) * along - turn - 2 * arc * along / length
    scales = scale * np.exp(gauss(0, random.choice((0.02, 0.1))) * along)
    return np.column_stack([x, y, slant.clip(-0.7, 0.7) * scales, scales])


def _ink_rows(line: Line) -> tuple[float, float]:
    return line.ink[:, 1].min() - 0.5, line.ink[:, 3].max() - 0.5


def _margin(random: Chance) -> float:
    return random.uniform(-1, random.choice((3, 7, 7, 12, 24)))


def _columns(line: Line, step: float, random: Chance) -> tuple[Track, Track]:
    """Their x in the flat line, and their places from -1 to 1."""
    before, after = (random.uniform(-1.5, random.choice((4, 10, 10, 20, 56))) for _ in range(2))
    left, right = line.ink[0, 0] - before, line.ink[-1, 2] + after
    # A crop may take in a piece of the next character.
    if len(line.ink) > 3 and random.random() < 0.1:
        left = line.ink[0, 2] - random.uniform(0.05, 0.3) * (line.ink[0, 2] - line.ink[0, 0])
    if len(line.ink) > 3 and random.random() < 0.1:
        right = line.ink[-1, 0] + random.uniform(0.05, 0.3) * (line.ink[-1, 2] - line.ink[-1, 0])
    count = min(column_count((right - left) / step), 1000)
    along = spread(-1, 1, count)
    return (left + right - 1 + (right - left) * along) / 2, along
