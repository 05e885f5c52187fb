"""A flat line as a camera would see it: painted, lit, blurred, noisy and compressed."""

import io
import math

import numpy as np
from PIL import Image

from app.arrays import Array, Matrix32
from app.ml.kernel import vector_kernel
from app.ml.ocr.backgrounds import Backgrounds
from app.ml.ocr.chance import Chance
from app.ml.ocr.fonts import FAR, GLYPH_CAPITAL
from app.ml.ocr.strips import Track, at_columns, resample, spread
from app.ml.ocr.typesetting import Line

_NOISE_SIDE = 256, 2048
# The fewest pixels that a sensor gives to the height of a capital.
_LEAST_CAPITAL = 8
_BLUR_TAPS = np.arange(-3, 4)


class Camera:
    def __init__(self, backgrounds: Backgrounds, random: Chance) -> None:
        self.backgrounds = backgrounds
        self.noise = random.arrays.standard_normal(_NOISE_SIDE, np.float32)

    def photograph(self, line: Line, track: Track, rows: int, random: Chance) -> Matrix32:
        """Dark text on a lighter ground, along a track through the flat line."""
        pixel = float(track[len(track) // 2, 3])
        ground = self._ground(rows, len(track), random)
        picture = _paint(line, track, pixel, ground, random)
        least = min(_LEAST_CAPITAL * pixel / GLYPH_CAPITAL, 1.0)
        resolution = min(random.uniform(least, 1.9), 1.0)
        return self.expose(picture, resolution, min(1.0, 1.5 / pixel), random)

    def expose(self, picture: Matrix32, resolution: float, blur: float, random: Chance) -> Matrix32:
        """`picture` runs from 0 to 1. The sensor has `resolution` pixels to each of its own."""
        rows, columns = picture.shape
        softness = blur * random.choice((0.5, 0.9, 1.5)) * random.random() + 0.35 / resolution - 0.1
        widths = (softness * random.uniform(0.7, 1.3) for _ in range(2))
        picture = _blur(picture, *(_bell(width) for width in widths))
        if resolution < 1:
            across = min(resolution * random.uniform(0.8, 1.25), 1.0)
            picture = _resized(picture, round(rows * resolution), round(columns * across))
        contrast = 230 * random.uniform(0.35, 1) ** 2
        lights = contrast * random.uniform(0.6, 1), contrast * random.uniform(0.6, 1)
        picture *= spread(*lights, picture.shape[1])
        picture += random.uniform(0, 240 - contrast)
        picture += self._noise(picture.shape, random) * (
            0.5 + contrast * 0.1 * random.random() ** 3
        )
        if random.random() < 0.2:
            picture = _compressed(picture, random.randint(25, 85))
        return _resized(picture, rows, columns) if resolution < 1 else picture

    def _ground(self, rows: int, columns: int, random: Chance) -> Matrix32:
        """Texture around zero."""
        if random.random() < 0.35:
            return np.zeros((rows, columns), np.float32)
        return (self.backgrounds.patch(rows, columns, random) - 128) / np.float32(128)

    def _noise(self, shape: tuple[int, ...], random: Chance) -> Matrix32:
        top, left = (
            random.randint(0, have - need) for have, need in zip(_NOISE_SIDE, shape, strict=True)
        )
        return self.noise[top : top + shape[0], left : left + shape[1]]


def _paint(line: Line, track: Track, pixel: float, ground: Matrix32, random: Chance) -> Matrix32:
    def distances_in(flat: Matrix32, along: Track) -> Matrix32:
        return resample(flat, along, len(ground), 1, float(-FAR))

    def cover(distances: Array, tone: float | Array) -> None:
        picture[:] += np.clip(distances / pixel + 0.5, 0, 1) * (tone - picture)

    picture = 1 + ground * (0.75 * random.random() ** 2)
    distances = distances_in(line.distances, track)
    if random.random() < 0.15:
        distances += ground[::-1, ::-1] * random.uniform(0, 0.5 * line.stroke)
    style = random.random()
    if line.unlit is not None:
        cover(distances_in(line.unlit, track), random.uniform(0.75, 0.97))
    elif style < 0.12:
        moved = track + np.array([random.gauss(0, 2), random.gauss(-1, 1.5), 0, 0])
        cover(distances_in(line.distances, moved), random.choice((-0.4, 0.5, 0.6, 1.5)))
    elif style < 0.22:
        cover(distances + random.uniform(1, 3), random.choice((-0.4, 0.5, 1.4, 1.8)))
    cover(distances, ground[::-1] * (0.5 * random.random() ** 3))
    if style > 0.96 and line.stroke > 2.5:
        cover(distances - random.uniform(1, 1.8), random.uniform(0.5, 1))
    return picture


def _bell(width: float) -> Array:
    weights = np.exp(_BLUR_TAPS**2 / (-2 * width * width))
    bell: Array = (weights / weights.sum()).astype(np.float32)
    return bell


def _resized(picture: Matrix32, rows: int, columns: int) -> Matrix32:
    height, width = picture.shape
    rows, columns = max(rows, 2), max(columns, 2)
    middle = (height - 1) / 2
    ends = np.array([[0, middle, 0, height / rows], [width, middle, 0, height / rows]])
    ends[:, 0] -= 0.5
    return resample(
        picture, at_columns(ends, (np.arange(columns) + 0.5) / columns), rows, 1, math.nan
    )


def _compressed(picture: Matrix32, quality: int) -> Matrix32:
    file = io.BytesIO()
    Image.fromarray(picture.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=quality)
    return np.array(Image.open(file, formats=["JPEG"]), np.float32)


@vector_kernel
def _blur(picture: Matrix32, down: Array, across: Array) -> Matrix32:
    rows, columns = picture.shape
    reach = len(down) // 2
    blurred, padded = np.zeros_like(picture), np.empty(columns + 2 * reach, np.float32)
    for row in range(rows):
        padded.fill(0.0)
        middle, target = padded[reach:], blurred[row]
        for tap in range(len(down)):
            source = picture[min(max(row + tap - reach, 0), rows - 1)]
            for x in range(columns):
                middle[x] += down[tap] * source[x]
        for x in range(reach):
            padded[x], middle[columns + x] = middle[0], middle[columns - 1]
        for tap in range(len(across)):
            source = padded[tap:]
            for x in range(columns):
                target[x] += across[tap] * source[x]
    return blurred
