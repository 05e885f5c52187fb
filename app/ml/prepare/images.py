"""Synthetic copies of images: a random shift, a rotation and a smooth distortion in one warp."""

import math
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


@dataclass(frozen=True, eq=False)
class Images(Stored):
    column: str
    width: int
    settings: AugmentSettings

    @classmethod
    def of(cls, schema: Schema, settings: AugmentSettings) -> Self:
        sizes = {each.name: each.width for each in schema.columns if each.width and not each.sparse}
        column = settings.column or (next(iter(sizes)) if len(sizes) == 1 else None)
        if column not in sizes:
            raise InvalidInput(
                "prepare.augment.column must name a feature that is a dense vector of pixels. "
                + (f"Choose from {quoted(sizes)}." if sizes else "Upload each image as one list.")
            )
        size = sizes[column]
        width = settings.width or math.isqrt(size)
        if size % width or (settings.width is None and width * width != size):
            raise InvalidInput(
                f'The {size} pixels of "{column}" do not make '
                f"{f'rows of {width}' if settings.width else 'a square'}. "
                "Set prepare.augment.width to the width of an image."
            )
        return cls(column, width, settings)

    def warped(self, table: Table, rows: Integers, random: np.random.Generator) -> Table:
        """These rows, each with its image changed."""
        table = table.take(rows)
        images = dense(table.vectors[self.column]).reshape(len(rows), -1, self.width)
        angles = np.radians(self.settings.rotation) * random.uniform(-1, 1, len(rows))
        moves = self.settings.distortion * random.uniform(-1, 1, (len(rows), 2, _KNOTS, _KNOTS))
        moves += self.settings.shift * random.uniform(-1, 1, (len(rows), 2, 1, 1))
        copies = np.empty_like(images)
        _warp(images, angles, moves * max(images.shape[1:]), copies)
        return replace(table, vectors=table.vectors | {self.column: copies.reshape(len(rows), -1)})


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
