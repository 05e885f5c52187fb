"""A dataset's columns as a schema reads them, whether it is in memory or only in the store."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Protocol, Self

import numpy as np

from app.arrays import Array, Mask, Vector
from app.ml.data import MOST_SHARD_CELLS
from app.tables.bind import matching_names
from app.tables.combine import stacked, table_of
from app.tables.conform import as_category, category_of, coded_cells, conform
from app.tables.table import Label, Schema, Table, label_key

# Rows of one column that are worked on at a time.
RUN_ROWS = 2**20
_CELLS_OF_UNKNOWN_SIZE = 64  # a text, or a sparse vector
_GLIMPSED_RUNS, _GLIMPSED_RUN_ROWS = 4, 512


class TableFile(Protocol):
    """A stored table. Pickled, it is just its address."""

    @property
    def schema(self) -> Schema: ...
    def read(self, start: int, stop: int, names: Sequence[str]) -> Table: ...
    def mapped(self) -> Table: ...


@dataclass(frozen=True, eq=False)
class View:
    schema: Schema
    rows: int
    held: Table | None
    file: TableFile | None = None

    @classmethod
    def of(cls, table: Table, file: TableFile | None = None) -> Self:
        return cls(table.schema, table.rows, table, file)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process reads the rows for itself."""
        return View, (self.schema, self.rows, None if self.file else self.held, self.file)

    @cached_property
    def table(self) -> Table:
        """All rows at once, for what cannot do with less."""
        return self.held or conform(self._file.mapped(), self.schema)

    @property
    def cells_per_row(self) -> int:
        return cells_per_row(self.schema)

    @property
    def stored_names(self) -> list[str]:
        """Those of all the dataset's columns, in view or not."""
        return self.file.schema.names if self.file else [*self.table.slots, *self.schema.names]

    def select(self, names: Sequence[str]) -> Self:
        held = self.held and self.held.select(names)
        return replace(self, schema=held.schema if held else self.schema.select(names), held=held)

    def seen_as(self, schema: Schema) -> Self:
        return replace(self, schema=schema, held=self.held and conform(self.held, schema))

    def window(self, start: int, stop: int, names: Sequence[str] = ()) -> tuple[Table, int]:
        """A table with these rows, and any columns that are named; and its first row's number."""
        if self.held:
            return self.held, 0
        schema = self.schema.select(names) if names else self.schema
        stored = matching_names(schema.by_name, self._file.schema.by_name)
        return conform(self._file.read(start, stop, list(stored.values())), schema), start

    def windows(self, names: Sequence[str]) -> Iterator[Table]:
        """All rows of these columns, in tables that are small unless they are held anyway."""
        if self.held:
            return iter([self.held])
        size = min(MOST_SHARD_CELLS // cells_per_row(self.schema.select(names)) + 1, RUN_ROWS)
        starts = range(0, self.rows, size)
        return (self.window(at, min(at + size, self.rows), names)[0] for at in starts)

    def values(self, name: str, start: int, stop: int) -> Vector:
        table, first = self.window(start, min(stop, self.rows), [name])
        return table.values(name)[start - first : stop - first]

    def runs(self, name: str) -> Iterator[tuple[int, Vector]]:
        """A column of single values, in pieces, each with its first row's number."""
        return ((at, self.values(name, at, at + RUN_ROWS)) for at in range(0, self.rows, RUN_ROWS))

    def glimpse(self) -> Table:
        """Rows from all over: as many as are cheap to reach, and the same in any of its views."""
        if self.held or self.rows <= _GLIMPSED_RUNS * _GLIMPSED_RUN_ROWS:
            return self.window(0, self.rows)[0]
        starts = np.linspace(0, self.rows - _GLIMPSED_RUN_ROWS, _GLIMPSED_RUNS, dtype=int).tolist()
        return stacked([self.window(at, at + _GLIMPSED_RUN_ROWS)[0] for at in starts])

    def as_classes(self, name: str, most: float = np.inf) -> Self:
        """One column, with its values as levels. The search for them ends at over `most`."""
        alone = self.select([name])
        if alone.schema.columns[0].type in ("category", "boolean"):
            return alone
        if alone.held:
            return self.of(as_category(alone.held, name), self.file)
        # Which spellings are one level, and which of them names it, depends on all the rows.
        found, (stored,) = Counter[Any](), alone.schema.columns
        is_scalar = name in alone.schema.slots
        for table in [self.tally(name, most)[0]] if is_scalar else alone.windows([name]):
            cells = coded_cells(table, name)
            found.update(dict(zip(cells.values, cells.counts.tolist(), strict=True)))
            if len(found) > most and len(category_of(stored, found.items()).levels) > most:
                break
        column = category_of(stored, found.items())
        return alone.seen_as(Schema(columns=[column]))

    def as_ids(self) -> Self:
        """Every column with its values as levels."""
        if self.held and not (self.file and self.rows > RUN_ROWS):
            return self.of(reduce(as_category, self.schema.names, self.held), self.file)
        # Even if the dataset is mapped: to code long columns whole takes several copies of them.
        stored = replace(self, held=None)
        columns = [stored.as_classes(name).schema.by_name[name] for name in self.schema.names]
        return stored.seen_as(Schema(columns=columns))

    def tally(self, name: str, most: float) -> tuple[Table, Vector]:
        """A column's distinct single values, and the rows of each. It may end at over `most`."""
        if found := self._tallies.get(name):
            return found
        distinct, is_whole = np.empty(0), True
        counts: Array = np.empty(0)
        for _, values in self.runs(name):
            own, own_counts = np.unique(values, return_counts=True)
            distinct, places = np.unique(np.append(distinct, own), return_inverse=True)
            counts = np.bincount(places, np.append(counts, own_counts))
            if not (is_whole := int(np.count_nonzero(distinct == distinct)) <= most):
                break
        found = table_of([(self.schema.by_name[name], distinct)]), counts
        if is_whole:
            self._tallies[name] = found
        return found

    @cached_property
    def _tallies(self) -> dict[str, tuple[Table, Vector]]:
        return {}

    def present(self, name: str) -> Mask:
        """Which rows have a value. Numbers show that without being read as classes or ids."""
        view, wanted = self, self.schema.by_name[name]
        stored = None if self.held else self._file.schema.by_name.get(name)
        if stored and stored.type == "number" and stored.missing == wanted.missing:
            view = self.seen_as(Schema(columns=[stored]))
        return np.concatenate([~np.isnan(values) for _, values in view.runs(name)])

    @cached_property
    def unseen(self) -> dict[str, list[Label]]:
        """Values that the schema has no level for. This raises if the rows cannot be read by it."""
        if self.held:
            return self.held.unseen
        stored, wanted = self._file.schema.by_name, self.schema.by_name
        matching_names(wanted, stored)
        names = [name for name in wanted if name not in stored or stored[name] != wanted[name]]
        found: dict[str, dict[str, Label]] = {}
        for table in self.windows(names) if names else ():
            for name, labels in table.unseen.items():
                keyed = {label_key(label, wanted[name].cased): label for label in labels}
                found[name] = keyed | found.get(name, {})
        return {name: list(labels.values()) for name, labels in found.items()}

    @property
    def _file(self) -> TableFile:
        assert self.file
        return self.file


def cells_per_row(schema: Schema) -> int:
    return sum(
        _CELLS_OF_UNKNOWN_SIZE if column.sparse or column.type == "text" else column.width or 1
        for column in schema.columns
    )
