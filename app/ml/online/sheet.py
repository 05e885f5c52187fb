"""Rows as untyped columns. JSON rows and files meet here, before any cell is given a meaning."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Self

import numpy as np

from app.arrays import Mask
from app.errors import InvalidInput
from app.tables.bind import fill
from app.tables.combine import empty_table
from app.tables.convert import Markers
from app.tables.limits import check_growth, check_shape
from app.tables.numbers import LARGEST_EXACT_INTEGER
from app.tables.raw import NUMBER_TYPES, Cells, Coded, Origin, Raw, cells_of, name_key
from app.tables.rows import flattened, labels_of, named
from app.tables.table import Schema, Table


@dataclass(frozen=True)
class Sheet:
    count: int
    columns: dict[str, Cells]
    source: Origin = field(default_factory=Origin)
    notes: Sequence[str] = ()  # on how its file was read

    @classmethod
    def of_objects(cls, rows: Sequence[dict[str, Any]]) -> Self:
        names = list(set().union(*rows))
        check_shape(len(rows), len(names))
        check_growth(len(rows) * len(names), sum(map(len, rows)))
        listed = dict(
            zip(names, zip(*[map(row.get, names) for row in rows], strict=True), strict=True)
        )
        plain = names
        if not NUMBER_TYPES.issuperset(map(type, chain.from_iterable(listed.values()))):
            plain = [name for name in names if NUMBER_TYPES.issuperset(map(type, listed[name]))]
            nests = any(dict in map(type, listed[name]) for name in listed.keys() - plain)
            if nests and (flat := [flattened(row) for row in rows]) != list(rows):
                return cls.of_objects(flat)
        try:
            numbers = np.fromiter(chain.from_iterable(map(listed.__getitem__, plain)), np.float64)
        except OverflowError:
            return cls(len(rows), {name: cells_of(cells) for name, cells in listed.items()})
        columns: dict[str, Cells] = dict(
            zip(plain, numbers.reshape(len(plain), len(rows)), strict=True)
        )
        # Ids that a float would round are kept as they came.
        for entry in np.flatnonzero(np.abs(numbers) >= LARGEST_EXACT_INTEGER).tolist():
            columns.pop(plain[entry // len(rows)], None)
        columns |= {name: Coded.of(listed[name]) for name in listed.keys() - columns.keys()}
        return cls(len(rows), columns)

    @classmethod
    def of_file(cls, raw: Raw) -> Self:
        markers = Markers.of(tuple(raw.origin.missing))
        columns = [_blanked(cells, markers) if markers.words else cells for cells in raw.columns]
        by_name = dict(zip(raw.names or [], columns, strict=True))
        return cls(raw.rows, by_name, raw.origin, raw.notes)

    @classmethod
    def of_table(cls, table: Table) -> Self:
        return cls(
            table.rows,
            {
                each.name: table.content(each.name)
                if each.type in ("number", "vector")
                else Coded.of(labels_of(table, each.name))
                for each in table.schema.columns
            },
        )

    @property
    def width(self) -> int:
        return sum(
            cells.shape[1] if isinstance(cells, np.ndarray) and cells.ndim == 2 else 1
            for cells in self.columns.values()
        )

    def part(self, rows: slice | Mask) -> "Sheet":
        """Its rows keep their places in messages."""
        positions = self.source.positions
        kept = (
            np.arange(*rows.indices(self.count))
            if isinstance(rows, slice)
            else np.flatnonzero(rows)
        )
        positions = kept + 1 if positions is None else positions[rows]
        columns = {name: cells[rows] for name, cells in self.columns.items()}
        return Sheet(len(kept), columns, replace(self.source, positions=positions))

    def cells(self, name: str) -> Cells:
        """An absent column is missing throughout."""
        found = self.columns.get(name)
        return Coded([None], np.zeros(self.count, np.int64)) if found is None else found

    def respelled(self, names: Sequence[str]) -> "Sheet":
        """With any of these columns that it has in another case or spacing under their own name."""
        absent = {name_key(name): name for name in names if name not in self.columns}
        if not absent:
            return self
        columns = {
            name if name in names else absent.get(name_key(name), name): cells
            for name, cells in self.columns.items()
        }
        return replace(self, columns=columns)

    def table(self, schema: Schema) -> Table:
        table = empty_table(schema, self.count)
        for column in schema.columns:
            fill(table, column, self.cells(column.name), self.source)
        return table

    def refusal(self, row: int, column: str, complaint: str) -> InvalidInput:
        return InvalidInput(f'{self.source.place(row)}, column "{column[:60]}": {complaint}')


def _blanked(cells: Cells, markers: Markers) -> Cells:
    if isinstance(cells, Coded):
        return Coded([None if markers.cover(cell) else cell for cell in cells.values], cells.index)
    if isinstance(cells, np.ndarray):
        return np.where(np.isin(cells, markers.numbers), np.nan, cells)
    return cells


def as_objects(rows: Sequence[Any], order: Schema) -> list[dict[str, Any]]:
    """Rows that are lists follow `order`."""
    objects = []
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict | list) or (isinstance(row, list) and not order.columns):
            raise InvalidInput(f'Row {number} has no column names. Send {{"name": value, …}}.')
        objects.append(row if isinstance(row, dict) else named(row, number, order))
    return objects
