"""Pictures without text: what text is drawn on, and what must not be taken for it."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from app.arrays import Array, Matrix32
from app.ml.ocr.chance import Chance
from app.ml.ocr.strips import level_track, resample

_Edges: TypeAlias = tuple[float, float, float, float]

_SIDE = 320
_MADE_UP = 72


class Backgrounds:
    def __init__(self, photos: Sequence[Array], random: Chance) -> None:
        makers = (_leaves, _leaves, _leaves, _lattice, _foliage, _clouds)
        self.made_up = [
            _weathered(makers[index % len(makers)](random), random) for index in range(_MADE_UP)
        ]
        self.photos = photos

    def patch(self, rows: int, columns: int, random: Chance) -> Matrix32:
        """Part of one of them, at any scale and tilt. Given photos make up half."""
        if self.photos and random.random() < 0.5:
            picture = _part_of(random.choice(self.photos), random)
        else:
            picture = random.choice(self.made_up)
        height, width = picture.shape
        slope = random.choice((0.0, random.gauss(0, 0.05), random.gauss(0, 0.3)))
        across, down = columns + abs(slope) * rows, rows + abs(slope) * columns
        scale = min(2 ** random.uniform(-1.8, 0.8), width / across, height / down)
        x = random.uniform(across * scale / 2, width - across * scale / 2)
        y = random.uniform(down * scale / 2, height - down * scale / 2)
        track = level_track(x, x + (columns - 1) * scale, y, scale, slope)
        track[:, 0] -= columns * scale / 2
        return resample(picture, track, rows, 1, 128.0)[:, :columns]


def _part_of(photo: Array, random: Chance) -> Matrix32:
    step = random.randint(1, max(min(photo.shape) // _SIDE, 1))
    top, left = (random.randint(0, max(side - step * _SIDE, 0)) for side in photo.shape)
    return photo[top::step, left::step][:_SIDE, :_SIDE].astype(np.float32, order="C")


def _leaves(random: Chance) -> Image.Image:
    """Shapes of all sizes that hide each other, as things do (Lee, Mumford and Huang, 2001)."""
    image = _clouds(random)
    draw = ImageDraw.Draw(image)
    shapes = random.sample(("ellipse", "rectangle", "polygon", "line", "arc"), random.randint(1, 4))
    smallest = random.choice((2, 4, 8))
    for _ in range(random.choice((300, 1000, 3000)) // smallest):
        size = min(smallest / random.uniform(0.001, 1) ** 0.6, _SIDE / 3)
        x, y, tone = random.uniform(0, _SIDE), random.uniform(0, _SIDE), random.randrange(256)
        box = (x - size * random.random(), y - size * random.random(), x + size, y + size)
        points = [(random.gauss(x, size), random.gauss(y, size)) for _ in range(4)]
        match random.choice(shapes):
            case "ellipse":
                draw.ellipse(box, tone)
            case "rectangle":
                draw.rectangle(box, tone, random.choice((None, random.randrange(256))))
            case "polygon":
                draw.polygon(points, tone)
            case "line":
                draw.line([(x, y), *points[:1]], tone, random.randint(1, 4))
            case _:
                draw.arc(box, random.uniform(0, 360), random.uniform(0, 360), tone, 2)
    return image


def _lattice(random: Chance) -> Image.Image:
    """Bricks, windows, railings and rows of studs, which repeat as letters do."""
    image = _clouds(random)
    draw, y = ImageDraw.Draw(image), 0.0

    def arch(box: _Edges, tone: int) -> None:
        left, top, right, bottom = box
        draw.chord((left, top, right, 2 * bottom - top), 180, 360, tone)

    def wedge(box: _Edges, tone: int) -> None:
        left, top, right, bottom = box
        draw.polygon(
            [(left, bottom), (right, bottom), (left + lean, top), (left + lean - 2, top)], tone
        )

    while y < _SIDE:
        width, height = random.uniform(1, 22), random.uniform(6, 36)
        gap, tone, spread = random.uniform(1.5, 12), random.randrange(256), random.uniform(0, 40)
        shape = random.choice((draw.rectangle, draw.rectangle, draw.ellipse, arch, wedge))
        leading, uneven = random.uniform(0, 14), random.choice((0.0, 0.0, 0.5))
        lean = random.gauss(width / 2, 6)
        for _ in range(random.randint(1, 4)):
            x = -random.uniform(0, width)
            while x < _SIDE:
                shape(
                    (x, y, x + width, y + height), int(np.clip(random.gauss(tone, spread), 0, 255))
                )
                x += width + gap * (1 + uneven * random.uniform(-1, 1))
            y += height + leading
    return image


def _clouds(random: Chance) -> Image.Image:
    """Noise at every scale, at times drawn out into a grain."""
    total, roughness = np.zeros((_SIDE, _SIDE), np.float32), random.uniform(0.1, 1.0)
    stretch = [1, random.choice((1, 1, 8))]
    random.shuffle(stretch)
    for cells in (3, 8, 20, 50, 120):
        noise = random.arrays.standard_normal([cells // each + 2 for each in stretch], np.float32)
        smooth = Image.fromarray(noise).resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)
        total += np.asarray(smooth) / cells**roughness
    return Image.fromarray((128 + 45 * total / total.std()).clip(0, 255).astype(np.uint8))


def _foliage(random: Chance) -> Image.Image:
    """Ragged patches of light and dark."""
    clouds = _clouds(random)
    around = clouds.filter(ImageFilter.BoxBlur(random.uniform(2, 10)))
    detail = np.asarray(clouds, np.float32) - np.asarray(around)
    patches = np.tanh(random.uniform(1, 4) * (detail / detail.std() - random.uniform(-1, 1)))
    return Image.fromarray((128 + 110 * patches).astype(np.uint8))


def _weathered(image: Image.Image, random: Chance) -> Matrix32:
    image = image.filter(ImageFilter.GaussianBlur(random.uniform(0.4, 1.0)))
    return np.asarray(Image.blend(image, _clouds(random), random.uniform(0, 0.3)), np.float32)
