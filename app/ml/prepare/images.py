"""Synthetic copies of images: a random shift, a rotation and a smooth distortion in one warp."""

import math
import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from app.arrays import Array, Integers, Matrix, dense
from app.errors import InvalidInput, quoted
from app.ml.kernel import kernel
from app.ml.prepare.settings import AugmentSettings
from app.ml.stored import Stored
from app.tables.table import Schema, Table

_KNOTS = 4  # along each side: the distortion is drawn at these and interpolated between them
_FEWEST_PIXELS = 9
_DIGITS = re.compile(r"\d+")


def pixel_columns(schema: Schema, settings: AugmentSettings | None) -> list[str]:
    """The dense vector that holds the images, or else the most number columns named alike."""
    if settings is None:
        return []
    vectors = [each.name for each in schema.columns if each.width and not each.sparse]
    if settings.column in vectors or (settings.column is None and len(vectors) == 1):
        return [settings.column or vectors[0]]
    families: dict[str, list[str]] = {}
    for name in schema.numbers:
        families.setdefault(_DIGITS.sub("", name), []).append(name)
    pixels = max(families.values(), key=len, default=[])
    if settings.column or vectors or len(pixels) < _FEWEST_PIXELS:
        raise InvalidInput(
            "prepare.augment needs pixels, in a dense vector or in number columns named alike "
            "(pixel1, pixel2, …). "
            + (f"Set its `column` to one of {quoted(vectors)}." if vectors else "Upload them so.")
        )
    return pixels


@dataclass(frozen=True, eq=False)
class Images(Stored):
    columns: list[str]  # one vector, or a number for each pixel
    width: int
    settings: AugmentSettings

    @classmethod
    def of(cls, schema: Schema, settings: AugmentSettings) -> Self:
        columns = pixel_columns(schema, settings)
        size = schema.select(columns).flat_width
        width = settings.width or math.isqrt(size)
        if size % width or (settings.width is None and width * width != size):
            raise InvalidInput(
                f"The {size} pixels of {quoted(columns, 3)} do not make "
                f"{f'rows of {width}' if settings.width else 'a square'}. Set "
                "prepare.augment.width to the width of an image, or list the pixels in `features`."
            )
        return cls(columns, width, settings)

    def warped(self, table: Table, rows: Integers, random: np.random.Generator) -> Table:
        """These rows, each with its image changed."""
        table, first = table.take(rows), self.columns[0]
        if first in table.vectors:
            copies = self._copies(dense(table.vectors[first]), random)
            return replace(table, vectors=table.vectors | {first: copies})
        slots = [table.slots[name] for name in self.columns]
        table.cells[slots] = self._copies(np.ascontiguousarray(table.cells[slots].T), random).T
        return table

    def _copies(self, pixels: Matrix, random: np.random.Generator) -> Matrix:
        count = len(pixels)
        images = pixels.reshape(count, -1, self.width)
        angles = np.radians(self.settings.rotation) * random.uniform(-1, 1, count)
        moves = self.settings.distortion * random.uniform(-1, 1, (count, 2, _KNOTS, _KNOTS))
        moves += self.settings.shift * random.uniform(-1, 1, (count, 2, 1, 1))
        copies = np.empty_like(images)
        _warp(images, angles, moves * max(images.shape[1:]), copies)
        return copies.reshape(count, -1)


@kernel
def _warp(images: Array, angles: Array, moves: Array, copies: Array) -> None:
    count, height, width = images.shape
    middle_row, middle_column = (height - 1) / 2, (width - 1) / 2
    for index in range(count):
        sine, cosine = np.sin(angles[index]), np.cos(angles[index])
        image, down, across = images[index], moves[index, 0], moves[index, 1]
        for row in range(height):
            knot_row = row * (_KNOTS - 1) / max(height - 1, 1)
            for column in range(width):
                knot_column = column * (_KNOTS - 1) / max(width - 1, 1)
                y, x = row - middle_row, column - middle_column
                copies[index, row, column] = _between(
                    image,
                    middle_row + cosine * y - sine * x + _between(down, knot_row, knot_column),
                    middle_column + sine * y + cosine * x + _between(across, knot_row, knot_column),
                )


@kernel
def _between(grid: Matrix, row: float, column: float) -> float:
    """Bilinear interpolation. The edge carries on outwards, so any background colour is kept."""
    last_row, last_column = grid.shape[0] - 1, grid.shape[1] - 1
    row, column = min(max(row, 0.0), last_row), min(max(column, 0.0), last_column)
    top, left = int(row), int(column)
    bottom, right = min(top + 1, last_row), min(left + 1, last_column)
    upper: float = grid[top, left] + (column - left) * (grid[top, right] - grid[top, left])
    lower: float = grid[bottom, left] + (column - left) * (grid[bottom, right] - grid[bottom, left])
    return upper + (row - top) * (lower - upper)
