"""Each query's nearest rows so far, measured from their float64 differences."""

from typing import NamedTuple, Self

import numpy as np

from app.arrays import Design, Integers, Matrix
from app.ml.kernel import kernel, vector_kernel
from app.ml.optimize.rows import Rows, rows_of

# A share of a squared distance that is well clear of its rounding error.
TIE = 1e-9


class Shortlists(NamedTuple):
    queries: Rows
    stored: Rows
    unit: float  # by which differences are multiplied
    places: Integers  # (queries, k), the nearest first
    squares: Matrix  # NaN marks a free place, since a real distance may overflow to infinity

    @classmethod
    def empty(cls, queries: Design, stored: Rows, unit: float, k: int) -> Self:
        shape = queries.shape[0], k
        return cls(
            rows_of(queries), stored, unit, np.zeros(shape, np.int64), np.full(shape, np.nan)
        )


@kernel
def offer(lists: Shortlists, query: int, row: int) -> None:
    square = _squared_distance(lists.queries, query, lists.stored, row, lists.unit)
    insert(lists.places, lists.squares, query, row, square)


@kernel
def insert(places: Integers, squares: Matrix, query: int, row: int, square: float) -> None:
    """Put a stored row into the query's list, if it belongs there."""
    place = k = places.shape[1]
    while place:
        other = squares[query, place - 1]
        if other < square or (other == square and places[query, place - 1] < row):
            break
        if place < k:
            squares[query, place], places[query, place] = other, places[query, place - 1]
        place -= 1
    if place < k:
        squares[query, place], places[query, place] = square, row


@vector_kernel
def _squared_distance(left: Rows, left_row: int, right: Rows, right_row: int, unit: float) -> float:
    """Sparse rows must list their columns in order."""
    here, end = np.uint64(left.starts[left_row]), np.uint64(left.starts[left_row + 1])
    there, stop = np.uint64(right.starts[right_row]), np.uint64(right.starts[right_row + 1])
    total, one = 0.0, np.uint64(1)
    if len(left.columns) != len(left.values):
        for column in range(end - here):
            gap = (left.values[here + column] - right.values[there + column]) * unit
            total += gap * gap
        return total
    while here < end or there < stop:
        on_left = there == stop or (here < end and left.columns[here] <= right.columns[there])
        on_right = here == end or (there < stop and right.columns[there] <= left.columns[here])
        gap = (left.values[here] if on_left else 0.0) - (right.values[there] if on_right else 0.0)
        total += (gap * unit) ** 2
        here, there = here + one if on_left else here, there + one if on_right else there
    return total
