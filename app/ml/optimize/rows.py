"""One row at a time, for methods that learn that way: the same kernels serve dense and CSR."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from app.arrays import Design, Integers, Vector
from app.ml.data import Block, Data
from app.ml.kernel import vector_kernel
from app.ml.threads import parallel

_RUN_LENGTH = 32
_FEWEST_RUNS = 1000


class Rows(NamedTuple):
    values: Vector
    columns: NDArray[np.int32]  # empty for dense rows
    starts: Integers


def rows_of(X: Design) -> Rows:
    if isinstance(X, np.ndarray):
        return Rows(X.ravel(), np.empty(0, np.int32), np.arange(len(X) + 1) * X.shape[1])
    return Rows(X.data, X.indices.astype(np.int32, copy=False), X.indptr.astype(np.int64))


@dataclass(frozen=True)
class Deck:
    """A copy of all rows, to be dealt in a new order on each pass.

    Fetching rows at random from a large matrix costs more than learning from them. So a large
    dense one is shuffled once, and each pass shuffles short runs of it.
    """

    block: Block
    run_length: int = 1

    @classmethod
    def of(cls, data: Data, random: np.random.Generator) -> Self:
        if data.sparse or data.count < _FEWEST_RUNS * _RUN_LENGTH:
            return cls(data.collect())
        places, X = random.permutation(data.count), np.empty((data.count, data.width))
        y, weights, rows = np.empty(data.count), np.empty(data.count), np.empty_like(places)
        ends = np.cumsum([shard.count for shard in data.shards])

        def deal(number: int) -> None:
            block = data.shards[number].block()
            own = places[ends[number] - len(block.y) : ends[number]]
            X[own], y[own], weights[own], rows[own] = block.X, block.y, block.weights, block.rows

        list(parallel(deal, range(len(ends))))
        return cls(Block(X, y, weights, rows), _RUN_LENGTH)

    def order(self, random: np.random.Generator) -> Integers:
        count, length = len(self.block.y), self.run_length
        rows = (
            random.permutation(-(-count // length))[:, None] * length + np.arange(length)
        ).ravel()
        return rows[rows < count]


@vector_kernel
def row_dot(rows: Rows, row: int, weights: Vector) -> float:
    # Unsigned indices spare the test for negative ones, which would prevent SIMD.
    start, stop = np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])
    # Two loops, one of them empty: around a branch Numba would count references at every call.
    total, sparse_stop = 0.0, stop if len(rows.columns) else start
    for cell in range(start, sparse_stop):
        total += rows.values[cell] * weights[np.uint32(rows.columns[cell])]
    for column in range(stop - sparse_stop):
        total += rows.values[start + np.uint64(column)] * weights[column]
    return total


@vector_kernel
def row_add(rows: Rows, row: int, factor: float, weights: Vector) -> None:
    start, stop = np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])
    sparse_stop = stop if len(rows.columns) else start
    for cell in range(start, sparse_stop):
        weights[np.uint32(rows.columns[cell])] += factor * rows.values[cell]
    for column in range(stop - sparse_stop):
        weights[column] += factor * rows.values[start + np.uint64(column)]


@vector_kernel
def column_of(rows: Rows, row: int, cell: int) -> int:
    return int(rows.columns[cell] if len(rows.columns) else cell - rows.starts[row])
