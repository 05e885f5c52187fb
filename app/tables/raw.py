"""Columns as a format gives them, before they have types."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from app.arrays import Design, Integers, Mask, Matrix, Vector
from app.tables.dates import date_readings
from app.tables.numbers import LARGEST_EXACT_INTEGER, Readings, number_readings
from app.tables.table import Column, DateOrder, DecimalMark, label_key, number_label

NUMBER_TYPES = frozenset({int, float, type(None)})
_SAMPLED = 40


@dataclass
class Coded:
    """A column as its distinct cells, so that each is parsed once however often it occurs."""

    values: list[Any]
    index: Integers  # into `values`, for each row
    seconds: Vector | None = None  # each row's moment, where the format itself settles that

    @classmethod
    def of(cls, cells: Sequence[Any]) -> Self:
        try:
            positions = {cell: position for position, cell in enumerate(dict.fromkeys(cells))}
        except TypeError:  # lists and objects, which are seldom alike anyway
            return cls(list(cells), np.arange(len(cells)))
        index = np.fromiter(map(positions.__getitem__, cells), np.int64, len(cells))
        return cls(list(positions), index)

    @classmethod
    def of_numbers(cls, numbers: Vector) -> Self:
        distinct, index = np.unique(numbers, return_inverse=True)
        return cls([number_label(value) for value in distinct.tolist()], index)

    @cached_property
    def numbers(self) -> list[Readings]:
        return [number_readings(value) for value in self.values]

    @cached_property
    def dates(self) -> list[Readings]:
        return [date_readings(value) for value in self.values]

    @cached_property
    def counts(self) -> Integers:
        return np.bincount(self.index, minlength=len(self.values))

    def without(self, unit: str) -> "Coded":
        bare = [
            cell.strip().removesuffix(unit) if type(cell) is str else cell for cell in self.values
        ]
        return replace(self, values=bare, seconds=None)

    def first(self, positions: Sequence[int]) -> tuple[Any, int]:
        """Which of these values comes first, and in what row."""
        row = int(np.isin(self.index, positions).argmax())
        return self.values[self.index[row]], row

    def __getitem__(self, rows: Mask | slice) -> "Coded":
        index = self.index[rows]
        used = np.bincount(index, minlength=len(self.values)) > 0
        values = [self.values[at] for at in np.flatnonzero(used)]
        seconds = None if self.seconds is None else self.seconds[rows]
        return Coded(values, (used.cumsum() - 1)[index], seconds)


# Plain numbers with NaN where missing, one vector a row, or anything else.
Cells: TypeAlias = Vector | Design | Coded


def cells_of(cells: Sequence[Any]) -> Cells:
    """A column of Python values, as JSON and spreadsheets give them."""
    if NUMBER_TYPES.issuperset(map(type, cells)):
        try:
            numbers = np.array(cells, np.float64)
        except OverflowError:
            return Coded.of(cells)
        if not (np.abs(numbers) >= LARGEST_EXACT_INTEGER).any():
            return numbers
    return Coded.of(cells)


def evenly_spaced(items: list[Any]) -> list[Any]:
    """The sample by which a column's likely types are told."""
    return items[:: len(items) // _SAMPLED + 1]


def is_vectors(cells: Cells) -> bool:
    return not isinstance(cells, Coded) and cells.ndim == 2


def coded(cells: Cells) -> Coded:
    return cells if isinstance(cells, Coded) else Coded.of_numbers(np.asarray(cells))


def without_unit(cells: Cells, column: Column) -> Cells:
    return cells.without(column.unit) if column.unit and isinstance(cells, Coded) else cells


def cell_at(cells: Cells, row: int) -> Any:
    if isinstance(cells, Coded):
        return cells.values[cells.index[row]]
    value = float(cells[row])
    return None if value != value else number_label(value)


def name_key(name: object) -> str:
    """What "Unit Price", "unit_price" and "UnitPrice" share."""
    return "".join(label_key(str(name)).replace("_", " ").replace("-", " ").split())


@dataclass(frozen=True)
class Origin:
    """What is known of the file that some cells came from."""

    unit: str = "Row"
    positions: Integers | None = None  # each row's number in the file, if not from 1 on
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    missing: Sequence[str] = ()
    first_index: int | None = None
    # Whether each column's conventions came from all of its cells, of which these are some.
    is_settled: bool = False

    def place(self, row: int) -> str:
        return f"{self.unit} {row + 1 if self.positions is None else self.positions[row]}"


@dataclass(frozen=True)
class Raw:
    names: list[str] | None  # None without a header
    columns: list[Cells]
    rows: int
    origin: Origin = field(default_factory=Origin)
    notes: list[str] = field(default_factory=list)
    detected: dict[str, Any] = field(default_factory=dict)
    # Memory for the table to take over. No column's numbers lie before that column's row of it.
    space: Matrix | None = None
    # Where rows were left out under the header: with no cells at all, and with empty ones.
    blank_lines: list[int] = field(default_factory=list)
    empty_rows: list[int] = field(default_factory=list)

    def keeping(self, kept: Mask) -> Self:
        if kept.all():
            return self
        known = self.origin.positions
        positions = np.flatnonzero(kept) + 1 if known is None else known[kept]
        return replace(
            self,
            columns=[cells[kept] for cells in self.columns],
            rows=len(positions),
            origin=replace(self.origin, positions=positions),
            space=None,
        )
