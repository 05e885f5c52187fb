"""The minimum of ½ xᵀAx - bᵀx, with or without an L1 penalty, for a positive semidefinite A.

With the penalty: coordinate descent (Friedman, Hastie and Tibshirani, 2010), and where correlated
columns slow that down, an exact solve on the weights that are not zero.
"""

import numpy as np
import scipy

from app.arrays import Matrix, Vector
from app.ml.kernel import vector_kernel
from app.ml.optimize.solvers import overflow

_JITTERS = (1e-12, 1e-9, 1e-6, 1e-3)
_SWEEPS = 30
_MOST_ROUNDS = 200
# Of one weight's move, as a share of the largest contribution.
_SETTLED = 1e-10


class Cholesky:
    """Solves A x = b. A is nudged just enough to be definite, so it may be singular."""

    def __init__(self, matrix: Matrix) -> None:
        diagonal = matrix.diagonal()
        for jitter in _JITTERS:
            nudged = matrix.copy()
            np.fill_diagonal(nudged, np.where(diagonal > 0, diagonal * (1 + jitter), 1.0))
            self._factor, failed = scipy.linalg.lapack.dpotrf(nudged.T, lower=1, overwrite_a=1)
            if not failed:
                return
        raise overflow()

    def __call__(self, right: Matrix) -> Matrix:
        solution: Matrix = scipy.linalg.lapack.dpotrs(self._factor, right, lower=1)[0]
        return solution

    def inverse(self) -> Matrix:
        """Less exact than solving, but several times faster to apply."""
        half = scipy.linalg.lapack.dpotri(self._factor, lower=1)[0]
        return np.ascontiguousarray(half.T + np.tril(half, -1))


def minimize_with_l1(matrix: Matrix, right: Vector, l1: Vector, start: Vector) -> Vector:
    point = start.copy()
    for _ in range(_MOST_ROUNDS):
        if _sweep(matrix, l1, point, right - matrix @ point):
            break
        before = point.copy()
        while not _settle_active(matrix, right, l1, point):
            pass
        if np.abs(point - before).max() <= _SETTLED * np.abs(point).max():
            break
    return point


def _settle_active(matrix: Matrix, right: Vector, l1: Vector, point: Vector) -> bool:
    """Move towards the optimum for the present signs. False if a weight reached zero first."""
    active = np.flatnonzero((point != 0) | (l1 == 0))
    if not len(active):
        return True
    now, inner = point[active], matrix[np.ix_(active, active)]
    step = Cholesky(inner)(right[active] - l1[active] * np.sign(now) - inner @ now)
    crossing = np.flatnonzero((now * (now + step) < 0) & (l1[active] > 0))
    lengths = -now[crossing] / step[crossing]
    point[active] += lengths.min(initial=1.0) * step
    if len(crossing):
        point[active[crossing[lengths.argmin()]]] = 0.0
    return not len(crossing)


@vector_kernel
def _sweep(matrix: Matrix, l1: Vector, point: Vector, residual: Vector) -> bool:
    """Update each weight in turn, keeping `residual` at b - A x. True once none moves."""
    for _ in range(_SWEEPS):
        largest = moved = 0.0
        for index in range(len(point)):
            curvature = matrix[index, index]
            pull = residual[index] + curvature * point[index]
            excess = pull - min(max(pull, -l1[index]), l1[index])
            value = excess / curvature if curvature > 0.0 else 0.0
            change = value - point[index]
            if change != 0.0:
                point[index] = value
                for other in range(len(point)):
                    residual[other] -= change * matrix[index, other]
            moved = max(moved, curvature * change * change)
            largest = max(largest, curvature * value * value)
        if moved <= _SETTLED * _SETTLED * largest:
            return True
    return False
