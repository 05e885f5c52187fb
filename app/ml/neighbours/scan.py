"""A look at every stored row: cheap products bound its distance from below, and only the rows that
the bound cannot rule out are measured.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from app.arrays import Array, Integers, Matrix, Matrix32, Sparse, Vector
from app.ml.kernel import lean_kernel, vector_kernel
from app.ml.neighbours.shortlist import TIE, Shortlists, offer
from app.ml.pairwise import Points, own_overlaps
from app.ml.panels import ABREAST, PAIR_LANES, empty_panels, pair_products
from app.ml.threads import parallel

_STRETCH = 64
_TILE_ROWS = 256
_CELLS_PER_PART = 2**19
_LENGTH = 2**15 - 1
_ROUNDING = float(np.finfo(np.float32).eps)
_UNDERFLOW = 1e-30
_LARGEST_SQUARE = 1e30


class Rounded(NamedTuple):
    """Dense rows, each stretched to the length _LENGTH and rounded to whole numbers."""

    panels: Array  # of int16
    scales: Matrix32  # by row: what undoes the stretching
    # By row, the squared length less enough to cover all rounding in a product. It is NaN, which
    # rules nothing out, if too large.
    squares: Matrix32

    @classmethod
    def of(cls, X: Matrix, centre: Vector, unit: float) -> Self:
        count, width = X.shape
        pairs, by_row = -(-width // 2), np.zeros((2, count), np.float32)
        panels = empty_panels((-(-count // PAIR_LANES), pairs, PAIR_LANES, 2), np.int16)
        error = math.sqrt(width) / 2 / _LENGTH
        shrink = 1 - error * (2 + error) - 16 * _ROUNDING
        rounded, size = (
            cls(panels, *by_row),
            (_CELLS_PER_PART // width // PAIR_LANES + 1) * PAIR_LANES,
        )

        def fill(start: int) -> None:
            line = np.zeros(2 * pairs, np.int16)
            outputs = panels.view(np.int32)[..., 0], line, line.view(np.int32), *by_row
            _round_rows(X[start : start + size], start, centre, unit, shrink, *outputs)

        list(parallel(fill, range(0, count, size)))
        return rounded

    def scan(self, queries: "Rounded", lists: Shortlists) -> None:
        products = np.empty((ABREAST, _TILE_ROWS), np.int32)
        _scan(self, queries, lists, products, np.empty(_TILE_ROWS, np.float32))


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
    _sift_all(bounds, own, lists)


def _usable(squares: Vector) -> Vector:
    return np.where(squares < _LARGEST_SQUARE, squares, np.nan)


@vector_kernel
def _round_rows(
    X: Matrix,
    first: int,
    centre: Vector,
    unit: float,
    shrink: float,
    panels: Array,
    line: Array,
    pairs: Array,
    scales: Matrix32,
    squares: Matrix32,
) -> None:
    """`panels` and `pairs` hold two values as one int32, and `pairs` is a view of `line`."""
    for row in range(len(X)):
        square, place = 0.0, first + row
        for column in range(len(centre)):
            square += ((X[row, column] - centre[column]) * unit) ** 2
        squares[place] = square * shrink if square < _LARGEST_SQUARE else np.nan
        if 0.0 < square < _LARGEST_SQUARE:
            scales[place] = scale = math.sqrt(square) / _LENGTH
            for column in range(len(centre)):
                line[column] = np.int32(np.rint((X[row, column] - centre[column]) * unit / scale))
            panel, lane = divmod(place, panels.shape[2])
            for pair in range(len(pairs)):
                panels[panel, pair, lane] = pairs[pair]


@lean_kernel
def _scan(
    stored: Rounded, queries: Rounded, lists: Shortlists, products: Array, bounds: Matrix32
) -> None:
    for start in range(0, len(stored.scales), _TILE_ROWS):
        scales = stored.scales[start : start + _TILE_ROWS]
        squares = stored.squares[start : start + _TILE_ROWS]
        for first in range(0, len(queries.scales), ABREAST):
            own = queries.panels[first // PAIR_LANES]
            for at in range(0, len(scales), PAIR_LANES):
                others = stored.panels[(start + at) // PAIR_LANES]
                pair_products(own, first % PAIR_LANES, others, products, at)
            for query in range(first, min(first + ABREAST, len(queries.scales))):
                factor, lane = np.float32(-2) * queries.scales[query], query - first
                limit, ruled_out = _limit(lists.squares, query, queries.squares[query]), np.int32(0)
                for other in range(len(scales)):
                    bound = squares[other] + factor * scales[other] * np.float32(
                        products[lane, other]
                    )
                    bounds[other], ruled_out = bound, np.int32(ruled_out + (bound > limit))
                if ruled_out < len(scales):
                    _sift(bounds[: len(scales)], queries.squares[query], start, query, lists)


@lean_kernel
def _limit(squares: Matrix, query: int, own: np.float32) -> np.float32:
    """A bound above this, with the query's `own` squared length, is beyond the last place."""
    return np.float32(squares[query, -1] * (1 + 4 * _ROUNDING) + _UNDERFLOW - own)


@lean_kernel
def _sift(bounds: Matrix32, own: np.float32, first: int, query: int, lists: Shortlists) -> None:
    """Measure the stored rows, from `first` on, that their bounds do not rule out."""
    limit = _limit(lists.squares, query, own)
    for start in range(0, len(bounds), _STRETCH):
        stop, ruled_out = min(start + _STRETCH, len(bounds)), np.int32(0)
        for other in range(np.uint64(start), np.uint64(stop)):
            ruled_out = np.int32(ruled_out + (bounds[other] > limit))
        for other in range(start, stop if ruled_out < stop - start else start):
            if not bounds[other] > limit:
                offer(lists, query, first + other)
                limit = _limit(lists.squares, query, own)


@lean_kernel
def _sift_all(bounds: Matrix32, own: Matrix32, lists: Shortlists) -> None:
    for query in range(len(bounds)):
        _sift(bounds[query], own[query], int(np.int64(0)), query, lists)


@lean_kernel
def _measure(lists: Shortlists, offered: Integers) -> None:
    for query in range(len(offered)):
        for row in offered[query]:
            offer(lists, query, row)
