"""Some rows of a dataset, with their targets and weights. Only a bit for each row is held."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from math import ceil
from typing import NamedTuple, Self, TypeVar

import numpy as np

from app.arrays import Array, Integers, Mask, Vector
from app.ml.compute import Compute
from app.ml.data import MOST_SHARD_CELLS, shard_slices
from app.ml.views import RUN_ROWS, View
from app.tables.combine import stacked
from app.tables.table import Schema, Table

Result = TypeVar("Result")

# A row's number, target and weight, and what a step keeps or works out for it.
CELLS_BESIDE_A_ROW = 6


class Reading(NamedTuple):
    features: View
    labels: View | None = None  # of one column, as is `weighing`
    weighing: View | None = None


@dataclass(frozen=True)
class Stretch:
    """The chosen rows of a range. It holds no values, so it is cheap to send to a worker."""

    reading: Reading
    start: int
    stop: int
    bits: Array
    count: int

    def rows(self) -> Integers:
        if self.count == self.stop - self.start:
            return np.arange(self.start, self.stop)
        return np.flatnonzero(np.unpackbits(self.bits).view(np.bool_)) + self.start

    def features(self, names: Sequence[str] = ()) -> tuple[Table, Integers]:
        """A table, and which of its rows these are."""
        table, first = self.reading.features.window(self.start, self.stop, names)
        return table, self.rows() - first

    def values(self, view: View, name: str) -> Vector:
        values = view.values(name, self.start, self.stop)
        if self.count == len(values):
            return values
        return np.compress(np.unpackbits(self.bits, count=len(values)).view(np.bool_), values)

    def y(self) -> Vector:
        if (labels := self.reading.labels) is None:
            return _filled(np.nan, self.count)
        (column,) = labels.schema.columns
        return _with_one_unseen_class(self.values(labels, column.name), labels)

    def weights(self) -> Vector:
        if (weighing := self.reading.weighing) is None:
            return _filled(1.0, self.count)
        return self.values(weighing, weighing.schema.names[0])


def _with_one_unseen_class(y: Vector, labels: View) -> Vector:
    classes = len(labels.schema.columns[0].levels)
    return np.minimum(y, classes) if classes and (y > classes).any() else y


def _filled(value: float, count: int) -> Vector:
    """Stretches share these, as no step writes to them."""
    return _full(value, 1 << count.bit_length())[:count]


_full = lru_cache(8)(lambda value, size: np.full(size, value))


@dataclass(frozen=True, eq=False)
class Examples:
    reading: Reading
    bits: Array  # packed: which rows of the dataset are in use
    compute: Compute = field(default_factory=Compute)

    @classmethod
    def of(cls, reading: Reading) -> Self:
        return cls(reading, np.packbits(np.ones(reading.features.rows, np.bool_)))

    @property
    def features(self) -> View:
        return self.reading.features

    @property
    def schema(self) -> Schema:
        return self.features.schema

    @cached_property
    def count(self) -> int:
        return int(np.bitwise_count(self.bits).sum())

    def where(self, chosen: Mask) -> Self:
        """`chosen` has an entry for each row of the dataset."""
        return replace(self, bits=self.bits & np.packbits(chosen))

    def only(self, rows: Integers) -> Self:
        chosen = np.zeros(self.features.rows, np.bool_)
        chosen[rows] = True
        return self.where(chosen)

    def with_features(self, features: View) -> Self:
        return replace(self, reading=self.reading._replace(features=features))

    def stretches(self, cells_per_row: float = 0) -> list[Stretch]:
        """Cut for work on this many cells of each row, and small enough to read at once."""
        in_use = self.bits != 0
        first, end = int(in_use.argmax()), len(in_use) - int(in_use[::-1].argmax())
        stored = self.features.cells_per_row
        to_read = 8 * (end - first) * (max(stored, cells_per_row) + CELLS_BESIDE_A_ROW)
        parts = len(shard_slices(self.count, cells_per_row or stored))
        if to_read > parts * MOST_SHARD_CELLS:
            parts = 2 * ceil(to_read / MOST_SHARD_CELLS / 2)
        return self._between([first + (end - first) * part // parts for part in range(parts + 1)])

    def runs(self) -> list[Stretch]:
        """Longer stretches, for work on a single column."""
        return self._between([*range(0, len(self.bits), RUN_ROWS // 8), len(self.bits)])

    def map(self, step: Callable[[Stretch], Result]) -> Iterator[Result]:
        return self.compute.each(step, self.stretches())

    def sampled_rows(self, most: int, random: np.random.Generator) -> Integers:
        places = np.sort(random.choice(self.count, min(most, self.count), replace=False))
        parts, before = [], 0
        for run in self.runs():
            first, stop = np.searchsorted(places, [before, before + run.count])
            parts.append(run.rows()[places[first:stop] - before])
            before += run.count
        return np.concatenate(parts)

    def gathered(self, names: Sequence[str] = ()) -> tuple[Table, Integers]:
        """A table that holds these rows, which should be few, and which of its rows they are."""
        if self.features.held:
            return self.features.held, self.rows
        table = stacked(list(self.map(partial(_taken, names))))
        return table, np.arange(table.rows)

    # These four hold every row at once, so training does without them.

    @cached_property
    def rows(self) -> Integers:
        """Those in use, ascending."""
        return np.flatnonzero(np.unpackbits(self.bits).view(np.bool_))

    @property
    def table(self) -> Table:
        return self.features.table

    @cached_property
    def y(self) -> Vector:
        """For every row of the table, as are the weights."""
        return self._everything().y()

    @cached_property
    def weights(self) -> Vector:
        return self._everything().weights()

    def _everything(self) -> Stretch:
        return Stretch(self.reading, 0, self.features.rows, self.bits, self.features.rows)

    def _between(self, places: list[int]) -> list[Stretch]:
        """The places are in bytes of `bits`."""
        found = []
        for first, end in pairwise(places):
            bits, stop = self.bits[first:end], min(8 * end, self.features.rows)
            if count := int(np.bitwise_count(bits).sum()):
                found.append(Stretch(self.reading, 8 * first, stop, bits, count))
        return found


def _taken(names: Sequence[str], stretch: Stretch) -> Table:
    table, rows = stretch.features(names)
    return (table.select(names) if names else table).take(rows)
