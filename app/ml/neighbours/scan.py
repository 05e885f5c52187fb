"""A look at every stored row, of which only a few are measured.

Float32 products give a lower bound on each distance, and that rules the others out.
"""

import numpy as np

from app.arrays import Integers, Matrix, Matrix32, Sparse, Vector
from app.ml.kernel import kernel, vector_kernel
from app.ml.neighbours.shortlist import TIE, Shortlists, offer
from app.ml.pairwise import Points, own_overlaps

_STRETCH = 64
_TILE_CELLS = 2**17
_ROUNDING = float(np.finfo(np.float32).eps)
_UNDERFLOW = 1e-30
_LARGEST_SQUARE = 1e30


def compacted(X: Matrix, centre: Vector, unit: float) -> Matrix32:
    """Each row as float32, then its squared length less enough to cover a product's rounding."""
    compact = np.empty((len(X), X.shape[1] + 1), np.float32)
    _centre_rows(X, centre, unit, 1 - (X.shape[1] + 8) * _ROUNDING, compact)
    return compact


def scan_dense(stored: Matrix32, queries: Matrix32, lists: Shortlists) -> None:
    """Both are `compacted`, and `queries` is overwritten."""
    own, size = queries[:, -1].copy(), _TILE_CELLS // len(queries)
    queries *= -2.0
    queries[:, -1] = 1.0
    for start in range(0, len(stored), size):
        _sift(queries @ stored[start : start + size].T, own, start, lists)


def scan_sparse(stored: Points, queries: Sparse, lists: Shortlists) -> None:
    """The rows of both are already multiplied by the lists' unit. `queries` is overwritten."""
    bounds, shrink = np.empty((queries.shape[0], stored.X.shape[0]), np.float32), 1 - 8 * _ROUNDING
    own = _usable(own_overlaps(queries) * shrink).astype(np.float32)
    queries.data *= -2.0
    np.add(stored.overlaps(queries), _usable(stored.own_overlaps * shrink), out=bounds)
    k = lists.places.shape[1]
    if length := bounds.shape[1] // k:
        # The likeliest rows of k stretches cap the last place, so few others are measured.
        likeliest = bounds[:, : k * length].reshape(-1, k, length).argmin(axis=2)
        _measure(lists, likeliest + np.arange(k) * length)
        lists.squares[:] = _usable(lists.squares[:, -1:]) * (1 + TIE) + _UNDERFLOW
    _sift(bounds, own, 0, lists)


def _usable(squares: Vector) -> Vector:
    return np.where(squares < _LARGEST_SQUARE, squares, np.nan)


@vector_kernel
def _centre_rows(X: Matrix, centre: Vector, unit: float, shrink: float, compact: Matrix32) -> None:
    """A squared length that is too large becomes NaN, which rules nothing out."""
    for row in range(len(X)):
        square = 0.0
        for column in range(len(centre)):
            value = (X[row, column] - centre[column]) * unit
            compact[row, column] = value
            square += value * value
        compact[row, len(centre)] = square * shrink if square < _LARGEST_SQUARE else np.nan


@kernel
def _sift(bounds: Matrix32, own: Matrix32, first: int, lists: Shortlists) -> None:
    """Measure the stored rows, from `first` on, for which bound + own is within the last place."""
    for query in range(len(bounds)):
        line = bounds[query]
        limit = np.float32(lists.squares[query, -1] * (1 + 4 * _ROUNDING) + _UNDERFLOW - own[query])
        for start in range(0, len(line), _STRETCH):
            stop, ruled_out = min(start + _STRETCH, len(line)), np.int32(0)
            for other in range(np.uint64(start), np.uint64(stop)):
                ruled_out = np.int32(ruled_out + (line[other] > limit))
            for other in range(start, stop if ruled_out < stop - start else start):
                if not line[other] > limit:
                    offer(lists, query, first + other)
                    last = lists.squares[query, -1]
                    limit = np.float32(last * (1 + 4 * _ROUNDING) + _UNDERFLOW - own[query])


@kernel
def _measure(lists: Shortlists, offered: Integers) -> None:
    for query in range(len(offered)):
        for row in offered[query]:
            offer(lists, query, row)
