"""A column's distinct cells over all of its blocks, in bounded memory.

Past a limit, only the first few cells of each further kind are kept, and the rest are counted as
one of those. Two cells are of one kind if no rule that decides a column's type tells them apart.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from math import sqrt
from typing import Any

import numpy as np

from app.arrays import Integers
from app.tables import limits
from app.tables.conventions import decimal_evidence
from app.tables.dates import date_readings, time_of_day
from app.tables.numbers import UNREADABLE, Readings, is_code, is_whole, number_readings, unit_of
from app.tables.raw import Coded, evenly_spaced
from app.tables.vectors import least_width, vector_cell
from app.tables.words import has_no_value

MOST_TALLIED = 2**14
_KEPT_OF_A_KIND = 128  # more than the stray cells that a column may have
# One distinct text in so many is counted, as its hash decides.
_COUNTED_ONE_IN = 64
_DEVIATIONS_OF_DOUBT = 8

Kind = Callable[[Coded, int], Hashable]


@dataclass
class Tally(Coded):
    """It has no rows of its own: a cell's first row is its place in the file, counted from 0."""

    totals: Integers = field(kw_only=True)
    first_rows: Integers = field(kw_only=True)
    is_complete: bool = field(kw_only=True)
    # Of one that is not: the column has at least so many distinct cells.
    least_distinct: float = field(kw_only=True)

    @property
    def counts(self) -> Integers:
        return self.totals

    def first(self, positions: Sequence[int]) -> tuple[Any, int]:
        return self.values[min(positions)], int(self.first_rows[min(positions)])


class Tallier:
    def __init__(self, most: int, by_kind: bool = True) -> None:
        self._most, self._by_kind = most, by_kind
        self._positions: dict[Hashable, int] = {}
        self._values: list[Any] = []
        self._totals: list[int] = []
        self._first_rows: list[int] = []
        self._kinds: list[Kind] | None = None  # until the limit is passed
        self._kept: dict[Hashable, list[int]] = {}
        self._counted: set[int] = set()

    @property
    def is_done(self) -> bool:
        """Whether further cells could change nothing, as in prose."""
        return self._kinds == []

    def add(self, cells: Coded, places: Integers) -> None:
        if not self.is_done:
            self._tally(cells, places)
        if self._kinds is not None and self._least_distinct <= limits.MOST_LEVELS:
            hashes = (hash(cell) for cell in cells.values if type(cell) is str)
            self._counted.update(each for each in hashes if not each % _COUNTED_ONE_IN)

    @property
    def _least_distinct(self) -> float:
        count = len(self._counted)
        return _COUNTED_ONE_IN * (count - _DEVIATIONS_OF_DOUBT * sqrt(count))

    def _tally(self, cells: Coded, places: Integers) -> None:
        firsts = np.full(len(cells.values), len(places) - 1)
        firsts[cells.index[::-1]] = np.arange(len(places))[::-1]
        counts, rows = cells.counts.tolist(), (places[firsts] - 1).tolist()
        for at in firsts.argsort().tolist():
            cell = cells.values[at]
            key = object() if isinstance(cell, list | dict) else cell if cell == cell else None
            position = self._positions.get(key)
            if position is None and len(self._values) >= self._most:
                if not (kinds := self._telling_kinds()):
                    return
                kind = (has_no_value(cell), *[kind(cells, at) for kind in kinds])
                kept = self._kept.setdefault(kind, [])
                if len(kept) < _KEPT_OF_A_KIND:
                    kept.append(len(self._values))
                else:
                    position = kept[-1]
            if position is None:
                self._positions[key] = len(self._values)
                self._values.append(cell)
                self._totals.append(counts[at])
                self._first_rows.append(rows[at])
            else:
                self._totals[position] += counts[at]

    def tally(self) -> Tally:
        return Tally(
            self._values,
            np.arange(len(self._values)),
            totals=np.array(self._totals, np.int64),
            first_rows=np.array(self._first_rows, np.int64),
            is_complete=self._kinds is None,
            least_distinct=self._least_distinct,
        )

    def _telling_kinds(self) -> list[Kind]:
        """Only the types that the cells so far leave possible are worth telling apart."""
        if self._kinds is None:
            present = [cell for cell in self._values if self._by_kind and not has_no_value(cell)]
            sample = evenly_spaced(present)
            self._kinds = [kind for fits, kind in _KINDS if any(map(fits, sample))]
        return self._kinds


def _number_kind(cell: Any, readings: Readings) -> Hashable:
    point, comma = readings
    if point is None or comma is None:
        return point is None, comma is None
    return point == comma, not point, is_whole(point), is_code(cell), decimal_evidence(cell)


def _measure_kind(cells: Coded, at: int) -> Hashable:
    cell = cells.values[at]
    unit = unit_of(cell)
    bare = cell.strip().removesuffix(unit) if unit else cell
    return unit, _number_kind(bare, number_readings(bare))


def _sparse_kind(cells: Coded, at: int) -> Hashable:
    vector = vector_cell(cells.values[at])
    return None if vector is None else least_width(vector)


_KINDS: list[tuple[Callable[[Any], object], Kind]] = [
    (
        lambda cell: number_readings(cell) != UNREADABLE,
        lambda cells, at: _number_kind(cells.values[at], cells.numbers[at]),
    ),
    (
        lambda cell: date_readings(cell) != UNREADABLE,
        lambda cells, at: (cells.dates[at][0] is None, cells.dates[at][1] is None),
    ),
    (
        lambda cell: time_of_day(cell) is not None,
        lambda cells, at: time_of_day(cells.values[at]) is None,
    ),
    (unit_of, _measure_kind),
    (lambda cell: isinstance(vector_cell(cell), dict), _sparse_kind),
]
