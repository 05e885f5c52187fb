"""A very wide table as a square one (Hastie and Tibshirani, 2004).

Without an L1 penalty the best weights lie in the span of the rows. Coordinates in an orthonormal
basis of that span keep every score and every ‖w‖, and come from a Cholesky factor of XXᵀ.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from app.arrays import Integers, Matrix, Vector
from app.ml.data import Block, Data
from app.ml.legend import Features, Legend
from app.ml.optimize.objective import LinearObjective
from app.ml.optimize.solvers import Solution
from app.ml.threads import parallel

_FEWEST_FEATURES_PER_ROW = 4
_MOST_ROWS = 1000
_COLUMNS_PER_PRODUCT = 4096
# XXᵀ holds too few digits of a row that adds less than this share to the span.
_FAINTEST_ROW = 1e-8


@dataclass(frozen=True, eq=False)
class RowSpan:
    objective: LinearObjective  # on the coordinates
    X: Matrix
    spanning: Integers  # X[spanning] = factor @ basis
    factor: Matrix

    @classmethod
    def of(cls, objective: LinearObjective) -> Self | None:
        """None where it would not save time, or would lose digits."""
        data, count = objective.data, objective.data.count
        if data.sparse or not 1 < count <= min(_MOST_ROWS, data.width / _FEWEST_FEATURES_PER_ROW):
            return None
        X = data.shards[0].block().X if len(data.shards) == 1 else data.collect().X
        parts = np.array_split(X, data.width // _COLUMNS_PER_PRODUCT + 1, axis=1)
        products = sum(parallel(_row_products, parts), np.zeros((count, count)))
        faintest = _FAINTEST_ROW * products.diagonal().max()
        if not 0 < faintest < np.inf:
            return None
        factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(products, tol=faintest, lower=1)
        # Centring takes one dimension.
        if rank < count - 1:
            return None
        factor = np.tril(factor[:, :rank])
        coordinates = np.ascontiguousarray(factor[np.argsort(pivots)])
        block = Block(coordinates, data.y, data.weights, data.rows)
        square = Data.of_block(block, Legend(Features.plain(rank), data.legend.target))
        return cls(replace(objective, data=square), X, pivots[:rank] - 1, factor[:rank])

    def widen(self, found: Solution) -> Solution:
        return replace(found, point=self._widen(found.point), gradient=self._widen(found.gradient))

    def _widen(self, point: Vector) -> Vector:
        table = self.objective.table(point)
        shares = np.zeros((len(self.X), table.shape[1]))
        shares[self.spanning] = scipy.linalg.solve_triangular(self.factor.T, table[1:])
        return np.vstack([table[0], self.X.T @ shares]).ravel()


def _row_products(columns: Matrix) -> Matrix:
    with np.errstate(all="ignore"):
        return columns @ columns.T
