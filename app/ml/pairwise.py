"""The overlap Σ f(a, b), summed over features, of every pair of rows from two matrices.

Each f is 0 where either value is, so sparse rows meet only in the columns that they share.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.arrays import Design, Matrix, Vector
from app.ml.kernel import vector_kernel
from app.ml.optimize.rows import Rows, column_of, rows_of

PRODUCT = 0  # ab
# These two are for amounts, and read a negative one as 0.
HARMONIC_MEAN = 1  # 2ab / (a + b)
MINIMUM = 2


def own_overlaps(X: Design, overlap: int = PRODUCT) -> Vector:
    """Each row's overlap with itself: for PRODUCT, its squared length."""
    totals = np.empty(X.shape[0], X.dtype)
    _own_overlaps(rows_of(X), overlap, totals)
    return totals


@dataclass(frozen=True, eq=False)
class Points:
    """Rows, with what is worth keeping between comparisons."""

    X: Design
    overlap: int = PRODUCT

    @cached_property
    def own_overlaps(self) -> Vector:
        return own_overlaps(self.X, self.overlap)

    @cached_property
    def _by_column(self) -> Rows:
        return rows_of(self.X.T if isinstance(self.X, np.ndarray) else self.X.T.tocsr())

    def overlaps(self, X: Design) -> Matrix:
        """A row for each row of `X`, and a column for each of these points."""
        if self.overlap == PRODUCT and isinstance(X, np.ndarray) and isinstance(self.X, np.ndarray):
            with np.errstate(over="ignore", invalid="ignore"):
                products: Matrix = X @ self.X.T
            return products
        totals = np.zeros((X.shape[0], self.X.shape[0]))
        _add_overlaps(rows_of(X), self._by_column, self.overlap, totals)
        return totals


@vector_kernel
def _overlap(overlap: int, a: float, b: float) -> float:
    if overlap == PRODUCT:
        return a * b
    return min(a, b) if overlap == MINIMUM else 2.0 * a * b / (a + b)


@vector_kernel
def _own_overlaps(rows: Rows, overlap: int, totals: Vector) -> None:
    for row in range(len(totals)):
        total = 0.0
        for cell in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
            value = rows.values[cell]
            total += value * value if overlap == PRODUCT else max(value, 0.0)
        totals[row] = total


@vector_kernel
def _add_overlaps(rows: Rows, by_column: Rows, overlap: int, totals: Matrix) -> None:
    for row in range(len(totals)):
        line = totals[row]
        for cell in range(rows.starts[row], rows.starts[row + 1]):
            value = rows.values[cell]
            if value == 0.0 or (value < 0.0 and overlap != PRODUCT):
                continue
            column = column_of(rows, row, cell)
            start, stop = by_column.starts[column], by_column.starts[column + 1]
            others = by_column.values[start:stop]
            if len(by_column.columns):
                places = by_column.columns[start:stop]
                for index in range(len(others)):
                    line[np.uint32(places[index])] += _overlap(overlap, value, others[index])
            else:
                for index in range(len(others)):
                    line[index] += _overlap(overlap, value, others[index])
