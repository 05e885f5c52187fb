"""Gathering, imputing, scaling and category encoding, fused in one pass over the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from app.arrays import Array, Integers, Matrix, Vector
from app.ml.kernel import kernel
from app.ml.legend import Features, Kind
from app.ml.prepare.entries import Entries
from app.ml.prepare.statistics import Grid
from app.ml.stored import Stored
from app.tables.table import Label

NUMBER, ONE_HOT, CODE = range(3)
NOWHERE = -1

# Rows written together: their part of the matrix stays in cache while each column passes by.
_TILE_ROWS = 256
_NO_INDICES = np.empty((0, 0), np.int32)


@dataclass(frozen=True)
class Lane:
    """The way of one column into the matrix."""

    column: str
    source: str
    names: list[str]
    kind: Kind = Kind.CONTINUOUS
    fill: float = np.nan
    offset: float = 0.0
    scale: float = 1.0
    # For a category: the place of each level, then of an unseen value, then of a missing one.
    places: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    levels: list[Label] = field(default_factory=list)

    @property
    def mode(self) -> int:
        if self.kind == Kind.CODE:
            return CODE
        return ONE_HOT if len(self.places) else NUMBER


def features_of(lanes: Sequence[Lane]) -> Features:
    widths = [len(lane.names) for lane in lanes]
    sources: dict[str, int] = {}
    source_of = [sources.setdefault(lane.source, len(sources)) for lane in lanes]
    starts = np.cumsum([0, *widths]).tolist()
    return Features(
        [name for lane in lanes for name in lane.names],
        np.repeat([int(lane.kind) for lane in lanes], widths),
        np.repeat([float(lane.offset) for lane in lanes], widths),
        np.repeat([float(lane.scale) for lane in lanes], widths),
        list(sources),
        np.repeat(source_of, widths),
        {starts[index]: lane.levels for index, lane in enumerate(lanes) if lane.mode == CODE},
    )


@dataclass(frozen=True, eq=False)
class Encoder(Stored):
    layout: Integers  # per lane: mode, first matrix column, start in `places`, count of levels
    numbers: Matrix  # per lane: fill, offset, scale
    places: Integers
    width: int

    @classmethod
    def of(cls, lanes: Sequence[Lane]) -> Self:
        layout = []
        width = start = 0
        for lane in lanes:
            layout.append((lane.mode, width, start, len(lane.places) - 2))
            width += len(lane.names)
            start += len(lane.places)
        numbers = np.array([(lane.fill, lane.offset, lane.scale) for lane in lanes], np.float64)
        places = np.concatenate([lane.places for lane in lanes])
        return cls(np.array(layout, np.int64), numbers, places, width)

    def matrix(self, grid: Grid) -> Matrix:
        values = np.zeros((len(grid.rows), self.width))
        _encode(*grid, self.layout, self.numbers, self.places, values, _NO_INDICES)
        return values

    def entries(self, grid: Grid) -> Entries:
        values = np.empty((len(grid.rows), len(self.layout)))
        indices = np.empty(values.shape, np.int32)
        _encode(*grid, self.layout, self.numbers, self.places, values, indices)
        stored = values != 0
        return Entries.in_order(values[stored], indices[stored], stored.sum(axis=1), self.width)


@kernel
def _encode(
    flat: Vector,
    bases: Integers,
    stride: int,
    rows: Integers,
    layout: Integers,
    numbers: Matrix,
    places: Integers,
    values: Matrix,
    indices: Array,
) -> None:
    """Fill a dense matrix or, given `indices`, one value and its matrix column for each lane."""
    sparse = len(indices) > 0
    for first in range(0, len(rows), _TILE_ROWS):
        for lane in range(len(layout)):
            mode, column = layout[lane, 0], layout[lane, 1]
            start, levels, base = layout[lane, 2], layout[lane, 3], bases[lane]
            fill, offset, scale = numbers[lane, 0], numbers[lane, 1], numbers[lane, 2]
            for row in range(np.uint64(first), np.uint64(min(first + _TILE_ROWS, len(rows)))):
                value = flat[np.uint64(base + rows[row] * stride)]
                target = column
                if mode == NUMBER:
                    value = ((value if value == value else fill) - offset) / scale
                else:
                    level = int(value) if 0 <= value < levels else levels + (value != value)
                    place = places[start + level]
                    if mode == CODE:
                        value = np.nan if place == NOWHERE else place
                    else:
                        value = 0.0 if place == NOWHERE else 1.0
                        target += max(place, 0)
                if sparse:
                    values[row, lane] = value
                    indices[row, lane] = target
                else:
                    values[row, np.uint64(target)] = value
