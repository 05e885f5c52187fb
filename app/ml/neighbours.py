"""The k nearest stored rows by Euclidean distance, exactly; of equally near rows, the earliest.

Float32 products give a lower bound on every distance, and only rows that the bound cannot rule out
are measured, from their float64 differences. With few features a k-d tree names the candidates.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from app.arrays import Design, Integers, Matrix, Matrix32, Vector
from app.ml.kernel import kernel, vector_kernel
from app.ml.optimize.rows import Rows, rows_of
from app.ml.pairwise import Points, own_overlaps
from app.ml.threads import CORES, parallel

_MOST_TREE_FEATURES = 6
_FEWEST_TREE_ROWS = 1000
_LEAF_ROWS = 32
_TREE_BATCH = 4096
_BATCH = 256
_FEWEST_BATCH = 64
_TILE_CELLS = 2**17
_SPARSE_TILE_CELLS = 2**19
_STRETCH = 64
_SAMPLE_ROWS = 256
_ROUNDING = float(np.finfo(np.float32).eps)
_UNDERFLOW = 1e-30
_LARGEST_SQUARE = 1e30
_LEAST_EXPONENT = -1000
_TIE = 1e-9


@dataclass(frozen=True, eq=False)
class NeighbourIndex:
    X: Design  # if sparse, with sorted indices and none repeated

    def nearest(self, queries: Design, k: int) -> tuple[Integers, Matrix]:
        """For each query, the places of its neighbours and their distances, nearest first."""
        count, (stored, width) = queries.shape[0], self.X.shape
        if not isinstance(self.X, np.ndarray):
            search, most = self._scan_sparse, _SPARSE_TILE_CELLS // stored + 1
        elif width <= _MOST_TREE_FEATURES and stored > max(k, _FEWEST_TREE_ROWS):
            search, most = self._search_tree, _TREE_BATCH
        else:
            search, most = self._scan, _BATCH
        size = min(max(-(-count // CORES), _FEWEST_BATCH), most)
        if count <= size:
            places, squares = search(queries, k)
        else:
            parts = parallel(lambda at: search(queries[at : at + size], k), range(0, count, size))
            places, squares = map(np.concatenate, zip(*parts, strict=True))
        return places, np.sqrt(squares) / self._frame[1]

    @cached_property
    def _rows(self) -> Rows:
        return rows_of(self.X)

    @cached_property
    def _frame(self) -> tuple[Vector, float]:
        """A centre, and a power of two that brings the usual distance from it near 1."""
        if isinstance(self.X, np.ndarray):
            sample = self.X[:: len(self.X) // _SAMPLE_ROWS + 1]
            centre = np.sort(sample, axis=0)[len(sample) // 2]
            reach = np.abs(sample / 2 - centre / 2).max(axis=1)
        else:
            centre, reach = np.empty(0), np.abs(self.X.data[:: self.X.nnz // _SAMPLE_ROWS + 1])
        reach = np.sort(reach[reach > 0])
        usual = reach[len(reach) // 2] if len(reach) else 1.0
        return centre, 2.0 ** -max(int(np.frexp(usual)[1]), _LEAST_EXPONENT)

    @cached_property
    def _tree(self) -> Any:
        return _tree_of(self.X)

    @cached_property
    def _points(self) -> Points:
        return Points(self.X * self._frame[1])

    @cached_property
    def _compact(self) -> Matrix32:
        return self._compacted(self.X)

    @property
    def _shrink(self) -> float:
        """Squared lengths are cut to this share, which covers all rounding in a product."""
        terms = self.X.shape[1] if isinstance(self.X, np.ndarray) else 0
        return 1 - (terms + 8) * _ROUNDING

    def _compacted(self, X: Matrix) -> Matrix32:
        compact = np.empty((len(X), X.shape[1] + 1), np.float32)
        _centre_rows(X, *self._frame, self._shrink, compact)
        return compact

    def _search_tree(self, queries: Matrix, k: int) -> tuple[Integers, Matrix]:
        # Queries that are near each other go in turn, and find their leaves still in the cache.
        order = _tree_of(queries).indices if len(queries) > _LEAF_ROWS else np.arange(len(queries))
        back = np.argsort(order)
        distances, places = (each[back] for each in self._tree.query(queries[order], k + 1))
        # The tree breaks ties as it likes, so a tie for the last place calls for a wider look.
        unsure = np.flatnonzero(~(distances[:, -2] < distances[:, -1] * (1 - _TIE)))
        found = _nobody(len(queries), k)
        _measure(rows_of(queries), self._rows, self._frame[1], np.sort(places), *found)
        if len(unsure):
            distinct, copies = np.unique(queries[unsure], axis=0, return_inverse=True)
            for start in range(0, len(distinct), _BATCH):
                chosen = (start <= copies) & (copies < start + _BATCH)
                scanned = self._scan(distinct[start : start + _BATCH], k)
                for whole, part in zip(found, scanned, strict=True):
                    whole[unsure[chosen]] = part[copies[chosen] - start]
        return found

    def _scan_sparse(self, queries: Any, k: int) -> tuple[Integers, Matrix]:
        queries, unit = queries.copy(), self._frame[1]
        queries.sum_duplicates()
        found = _nobody(queries.shape[0], k)
        bounds = np.empty((queries.shape[0], self.X.shape[0]), np.float32)
        with np.errstate(all="ignore"):
            scaled = queries * unit
            own = _usable(own_overlaps(scaled) * self._shrink).astype(np.float32)
            scaled.data *= -2.0
            lengths = _usable(self._points.own_overlaps * self._shrink)
            np.add(self._points.overlaps(scaled), lengths, out=bounds)
        exact = rows_of(queries), self._rows, unit
        if length := bounds.shape[1] // k:
            # The likeliest rows of k stretches cap the last place, so few others are measured.
            likeliest = bounds[:, : k * length].reshape(-1, k, length).argmin(axis=2)
            _measure(*exact, likeliest + np.arange(k) * length, *found)
            found[1][:] = _usable(found[1][:, -1:]) * (1 + _TIE) + _UNDERFLOW
        _sift(bounds, own, 0, *exact, *found)
        return found

    def _scan(self, queries: Matrix, k: int) -> tuple[Integers, Matrix]:
        found = _nobody(len(queries), k)
        exact = rows_of(queries), self._rows, self._frame[1]
        compact, stored = self._compacted(queries), self._compact
        own, size = compact[:, -1].copy(), _TILE_CELLS // len(queries)
        with np.errstate(all="ignore"):
            compact *= -2.0
            compact[:, -1] = 1.0
            for start in range(0, len(stored), size):
                _sift(compact @ stored[start : start + size].T, own, start, *exact, *found)
        return found


def _tree_of(X: Matrix) -> Any:
    return scipy.spatial.cKDTree(X, _LEAF_ROWS, balanced_tree=False, compact_nodes=False)


def _nobody(count: int, k: int) -> tuple[Integers, Matrix]:
    """NaN marks a free place, since a real distance may have overflowed to infinity."""
    return np.zeros((count, k), np.int64), np.full((count, k), np.nan)


def _usable(squares: Vector) -> Vector:
    return np.where(squares < _LARGEST_SQUARE, squares, np.nan)


@vector_kernel
def _centre_rows(X: Matrix, centre: Vector, unit: float, shrink: float, compact: Matrix32) -> None:
    """Each row as float32, then its squared length: NaN, which rules nothing out, if too large."""
    for row in range(len(X)):
        square = 0.0
        for column in range(len(centre)):
            value = (X[row, column] - centre[column]) * unit
            compact[row, column] = value
            square += value * value
        compact[row, len(centre)] = square * shrink if square < _LARGEST_SQUARE else np.nan


@kernel
def _sift(
    bounds: Matrix32,
    own: Matrix32,
    first: int,
    queries: Rows,
    stored: Rows,
    unit: float,
    places: Integers,
    squares: Matrix,
) -> None:
    """Measure the stored rows, from `first` on, for which bound + own is within the last place."""
    for query in range(len(bounds)):
        line = bounds[query]
        limit = np.float32(squares[query, -1] * (1 + 4 * _ROUNDING) + _UNDERFLOW - own[query])
        for start in range(0, len(line), _STRETCH):
            stop, ruled_out = min(start + _STRETCH, len(line)), np.int32(0)
            for other in range(np.uint64(start), np.uint64(stop)):
                ruled_out = np.int32(ruled_out + (line[other] > limit))
            for other in range(start, stop if ruled_out < stop - start else start):
                if not line[other] > limit:
                    _offer(queries, query, stored, first + other, unit, places, squares)
                    last = squares[query, -1]
                    limit = np.float32(last * (1 + 4 * _ROUNDING) + _UNDERFLOW - own[query])


@kernel
def _measure(
    queries: Rows, stored: Rows, unit: float, offered: Integers, places: Integers, squares: Matrix
) -> None:
    for query in range(len(offered)):
        for row in offered[query]:
            if row < len(stored.starts) - 1:
                _offer(queries, query, stored, row, unit, places, squares)


@kernel
def _offer(
    queries: Rows,
    query: int,
    stored: Rows,
    row: int,
    unit: float,
    places: Integers,
    squares: Matrix,
) -> None:
    """Insert a stored row into the query's sorted list. Rows are offered earliest first."""
    square, place = _squared_distance(queries, query, stored, row, unit), places.shape[1] - 1
    if squares[query, place] <= square:
        return
    while place and not squares[query, place - 1] <= square:
        squares[query, place] = squares[query, place - 1]
        places[query, place] = places[query, place - 1]
        place -= 1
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
