"""One row at a time, for methods that learn that way: the same kernels serve dense and CSR."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.arrays import Design, Integers, Vector
from app.ml.kernel import vector_kernel


class Rows(NamedTuple):
    values: Vector
    columns: NDArray[np.int32]  # empty for dense rows
    starts: Integers


def rows_of(X: Design) -> Rows:
    if isinstance(X, np.ndarray):
        return Rows(X.ravel(), np.empty(0, np.int32), np.arange(len(X) + 1) * X.shape[1])
    return Rows(X.data, X.indices.astype(np.int32, copy=False), X.indptr.astype(np.int64))


@vector_kernel
def row_dot(rows: Rows, row: int, weights: Vector) -> float:
    # Unsigned indices spare the test for negative ones, which would prevent SIMD.
    start, stop = np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])
    total = 0.0
    if len(rows.columns):
        for cell in range(start, stop):
            total += rows.values[cell] * weights[np.uint32(rows.columns[cell])]
    else:
        for column in range(stop - start):
            total += rows.values[start + np.uint64(column)] * weights[column]
    return total


@vector_kernel
def row_add(rows: Rows, row: int, factor: float, weights: Vector) -> None:
    start, stop = np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])
    if len(rows.columns):
        for cell in range(start, stop):
            weights[np.uint32(rows.columns[cell])] += factor * rows.values[cell]
    else:
        for column in range(stop - start):
            weights[column] += factor * rows.values[start + np.uint64(column)]


@vector_kernel
def column_of(rows: Rows, row: int, cell: int) -> int:
    return int(rows.columns[cell] if len(rows.columns) else cell - rows.starts[row])
