"""Sparse rows on their way into one CSR matrix.

Each SciPy matrix costs tens of microseconds to make, so a plan makes just one from all its steps.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import scipy

from app.arrays import Array, Design, Integers, Matrix, Vector
from app.ml.kernel import kernel
from app.ml.prepare.statistics import read_only
from app.ml.stored import Stored
from app.tables.table import Table


class Entries(NamedTuple):
    """Row i has `counts[i]` values and their columns, from `starts[i]` on."""

    values: Vector
    columns: Array
    starts: Integers
    counts: Integers
    width: int

    @classmethod
    def in_order(cls, values: Vector, columns: Array, counts: Integers, width: int) -> Self:
        return cls(values, columns.astype(np.int32), counts.cumsum() - counts, counts, width)

    @classmethod
    def of_rows(cls, X: Any, rows: Integers) -> Self:
        starts = X.indptr[rows].astype(np.int64)
        return cls(X.data, X.indices, starts, X.indptr[rows + 1] - starts, X.shape[1])


class SparseStep(Stored, ABC):
    """A step whose features are sparse by nature."""

    @abstractmethod
    def entries(self, table: Table, rows: Integers) -> Entries: ...

    def matrix(self, table: Table, rows: Integers) -> Matrix:
        values, columns, starts, counts, width = self.entries(table, rows)
        matrix = np.zeros((len(rows), width))
        _scatter(read_only(values), read_only(columns), starts, counts, matrix)
        return matrix


def side_by_side(parts: Sequence[Entries]) -> Design:
    ends = np.zeros(len(parts[0].counts) + 1, np.int32)
    ends[1:] = sum((part.counts for part in parts[1:]), parts[0].counts).cumsum()
    values, columns = np.empty(ends[-1]), np.empty(ends[-1], np.int32)
    cursors, width = ends[:-1].astype(np.int64), 0
    for part in parts:
        given = read_only(part.values), read_only(part.columns), part.starts, part.counts
        _append(*given, width, cursors, values, columns)
        width += part.width
    return scipy.sparse.csr_array((values, columns, ends), (len(cursors), width))


@kernel
def _append(
    values: Vector,
    columns: Array,
    starts: Integers,
    counts: Integers,
    shift: int,
    cursors: Integers,
    all_values: Vector,
    all_columns: Array,
) -> None:
    for row in range(len(counts)):
        start, cursor = np.uint64(starts[row]), np.uint64(cursors[row])
        for entry in range(np.uint64(counts[row])):
            all_values[cursor + entry] = values[start + entry]
            all_columns[cursor + entry] = columns[start + entry] + shift
        cursors[row] += counts[row]


@kernel
def _scatter(
    values: Vector, columns: Array, starts: Integers, counts: Integers, matrix: Matrix
) -> None:
    for row in range(len(counts)):
        for entry in range(starts[row], starts[row] + counts[row]):
            matrix[row, columns[entry]] = values[entry]
