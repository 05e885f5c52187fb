"""Stored rows, and the way of searching that suits them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from app.arrays import Design, Integers, Matrix, Matrix32, Vector
from app.ml.neighbours.scan import compacted, scan_dense, scan_sparse
from app.ml.neighbours.shortlist import Shortlists
from app.ml.neighbours.tree import KdTree
from app.ml.optimize.rows import Rows, rows_of
from app.ml.pairwise import Points
from app.ml.threads import CORES, parallel

_MOST_TREE_FEATURES = 6
_FEWEST_TREE_ROWS = 1000
_TREE_BATCH = 4096
_BATCH = 256
_FEWEST_BATCH = 64
_SPARSE_TILE_CELLS = 2**19
_SAMPLE_ROWS = 256
_LEAST_EXPONENT = -1000


@dataclass(frozen=True, eq=False)
class NeighbourIndex:
    X: Design  # if sparse, with sorted indices and none repeated

    def nearest(self, queries: Design, k: int) -> tuple[Integers, Matrix]:
        """For each query, the places of its neighbours and their distances, nearest first."""
        count, (stored, width) = queries.shape[0], self.X.shape
        if not isinstance(self.X, np.ndarray):
            search, most = self._scan_sparse, _SPARSE_TILE_CELLS // stored + 1
        elif width <= _MOST_TREE_FEATURES and stored > _FEWEST_TREE_ROWS:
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
    def _tree(self) -> KdTree:
        return KdTree.of(self.X)

    @cached_property
    def _points(self) -> Points:
        return Points(self.X * self._frame[1])

    @cached_property
    def _compact(self) -> Matrix32:
        return compacted(self.X, *self._frame)

    def _search_tree(self, queries: Matrix, k: int) -> tuple[Integers, Matrix]:
        lists = Shortlists.empty(queries, self._rows, self._frame[1], k)
        self._tree.search(queries, lists)
        return lists.places, lists.squares

    def _scan(self, queries: Matrix, k: int) -> tuple[Integers, Matrix]:
        lists = Shortlists.empty(queries, self._rows, self._frame[1], k)
        with np.errstate(all="ignore"):
            scan_dense(self._compact, compacted(queries, *self._frame), lists)
        return lists.places, lists.squares

    def _scan_sparse(self, queries: Any, k: int) -> tuple[Integers, Matrix]:
        queries, unit = queries.copy(), self._frame[1]
        queries.sum_duplicates()
        lists = Shortlists.empty(queries, self._rows, unit, k)
        with np.errstate(all="ignore"):
            scan_sparse(self._points, queries * unit, lists)
        return lists.places, lists.squares
