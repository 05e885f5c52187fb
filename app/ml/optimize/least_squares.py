"""Least squares from one pass of centred moments, which then serve every penalty.

The normal equation is solved by Cholesky where that is safe. Dependent columns get the shortest
weights that fit, and nearly dependent ones a blockwise QR. Iterative refinement (Björck, 1987)
recovers the digits that forming XᵀX loses.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import scipy

from app.arrays import Array, Matrix, Vector, dense
from app.ml.data import Block, Data
from app.ml.indicators import whole_categories
from app.ml.legend import Kind
from app.ml.moments import Moments
from app.ml.optimize.line_search import Problem
from app.ml.optimize.objective import Penalty
from app.ml.optimize.quadratic import Cholesky, minimize_with_l1
from app.ml.optimize.solvers import Solution, overflow
from app.ml.run import Run

# Reciprocal condition numbers of XᵀX with unit columns.
_WELL_CONDITIONED = 1e-5
_CHOLESKY_SAFE = 1e-10
# A combination of unit columns that is shorter than this is rounding error.
_NEGLIGIBLE = 1e-11
# Up to this size refinement is cheap even in extended precision, so it is always done.
_SMALL_CELLS = 20_000
_REFINEMENTS = 3
_QR_ROWS = 4096

_Inverse = Callable[[Vector], Vector]


@dataclass(eq=False)
class LeastSquares:
    moments: Moments  # of the features and then the target
    intercept: bool
    # The rows themselves, for the last digits. A fit that is only compared does without.
    data: Data | None = None
    point: Vector = field(init=False)

    def __post_init__(self) -> None:
        self._centre = self.moments.mean * self.intercept
        with np.errstate(all="ignore"):
            products = self.moments.about(self._centre)
        if not np.isfinite(products).all():
            raise overflow()
        self._gram, self._right = products[:-1, :-1].copy(), products[:-1, -1]
        self.point = np.zeros(len(products))

    def __call__(self, point: Vector) -> tuple[float, Vector]:
        """The unpenalised cost and its gradient."""
        moments, signed = self.moments, np.append(point[1:], -1.0)
        bias = point[0] + moments.mean @ signed
        spread = moments.scatter @ signed / moments.weight
        gradient = np.append(bias * self.intercept, (spread + bias * moments.mean)[:-1])
        return (max(float(signed @ spread), 0.0) + bias**2) / 2, gradient

    def fit(self, penalty: Penalty, run: Run) -> Solution:
        gram = self._gram.copy()
        gram[np.diag_indices_from(gram)] += penalty.l2
        l1 = np.append(0.0, np.full(len(gram), penalty.l1))
        if penalty.l1:
            self._settle(minimize_with_l1(gram, self._right, l1[1:], self.point[1:]))
        elif self.data is None:
            self._settle(Cholesky(gram)(self._right))
        else:
            self._solve_exactly(self.data, gram, penalty.l2, run)
        total, shrunk = self.moments.weight, np.append(0.0, self.point[1:])
        cost, gradient = self(self.point)
        smooth = (
            cost + penalty.l2 * (shrunk @ shrunk) / (2 * total),
            gradient + penalty.l2 / total * shrunk,
        )
        state = Problem(lambda _: smooth, l1 / total if penalty.l1 else None).at(self.point)
        run.report(1.0, state.cost)
        return Solution(state.point, state.cost, state.gradient, 1, True)

    def _settle(self, weights: Vector) -> None:
        self.point = np.append(self._centre[-1] - self._centre[:-1] @ weights, weights)

    def _solve_exactly(self, data: Data, gram: Matrix, l2: float, run: Run) -> None:
        norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
        unit = gram / norms / norms[:, None]
        factor, failed = scipy.linalg.lapack.dpotrf(unit)
        conditioning = (
            0.0 if failed else scipy.linalg.lapack.dpocon(factor, np.abs(unit).sum(0).max())[0]
        )

        def by_cholesky(right: Vector) -> Vector:
            solved: Vector = scipy.linalg.lapack.dpotrs(factor, right / norms)[0]
            return solved / norms

        inverse: _Inverse = by_cholesky
        if not conditioning > _CHOLESKY_SAFE:
            inverse, conditioning = self._pseudoinverse(data, unit, norms, l2, run)
        self._settle(inverse(self._right))
        small = data.count * data.width <= _SMALL_CELLS
        if small or conditioning < _WELL_CONDITIONED:
            for _ in range(1 if conditioning > _CHOLESKY_SAFE else _REFINEMENTS):
                run.report(0.5)
                self._refine(data, inverse, l2, np.longdouble if small else np.float64)

    def _refine(self, data: Data, inverse: _Inverse, l2: float, precision: type) -> None:
        centre = self._centre[:-1]
        point: Array = self.point.astype(precision)
        total, products = data.sum(_residual_sums, point)
        step = inverse((products - centre * total - l2 * point[1:]).astype(np.float64))
        lift = float(total) / self.moments.weight * self.intercept - centre @ step
        self.point = self.point + np.append(lift, step)

    def _expected_redundancy(self, data: Data, unit: Matrix) -> int:
        """A category's indicators add up to 1, and may be constant. That is no news to a user."""
        features = data.legend.features
        constant = (features.kinds == Kind.INDICATOR) & (unit.diagonal() == 0)
        categories = whole_categories(features, self.moments.mean[:-1])
        categories &= np.bincount(features.source_of, ~constant, len(categories)) > 0
        return int(constant.sum() + max(categories.sum() - (not self.intercept), 0))

    def _pseudoinverse(
        self, data: Data, unit: Matrix, norms: Vector, l2: float, run: Run
    ) -> tuple[_Inverse, float]:
        """The inverse across the directions that the rows span, and its conditioning."""
        centre = self._centre[:-1]
        squares, directions = np.linalg.eigh(unit)
        null = squares < _CHOLESKY_SAFE
        # XᵀX cannot tell a short direction from none at all, but the rows can.
        lengths = data.sum(_squared_lengths, centre, directions[:, null] / norms[:, None])
        if (lengths > _NEGLIGIBLE**2).any():
            stacked = np.vstack([*data.map(_triangle, centre), np.sqrt(l2) * np.eye(len(unit))])
            _, singular, transposed = np.linalg.svd(stacked / norms, full_matrices=False)
            squares, directions, null = singular**2, transposed.T, singular < _NEGLIGIBLE
        directions = directions / norms[:, None]
        kept, free = directions[:, ~null], np.linalg.qr(directions[:, null])[0]
        if null.sum() > self._expected_redundancy(data, unit) and not l2:
            run.note(
                "Some features are combinations of others, so many coefficients fit equally well. "
                "The smallest were chosen."
            )

        def inverse(right: Vector) -> Vector:
            solved: Vector = kept @ (right @ kept / squares[~null])
            solved -= free @ (solved @ free)
            return solved

        return inverse, float(squares[~null].min(initial=1.0) / squares.max(initial=1.0))


def _residual_sums(block: Block, point: Array) -> tuple[Array, Array]:
    """Σ r and Σ r x over the weighted residuals r, in the precision of `point`."""
    X = block.X.astype(point.dtype, copy=False)
    residuals = (block.y - point[0] - X @ point[1:]) * block.weights
    return residuals.sum(), residuals @ X


def _squared_lengths(block: Block, centre: Vector, directions: Matrix) -> Vector:
    lengths: Vector = block.weights @ (block.X @ directions - centre @ directions) ** 2
    return lengths


def _triangle(block: Block, centre: Vector) -> Matrix:
    """R of the block's centred and weighted rows."""
    triangle = np.empty((0, len(centre)))
    for chunk in block.chunks(_QR_ROWS):
        rows = (dense(chunk.X) - centre) * np.sqrt(chunk.weights)[:, None]
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, rows]), mode="r"))
    return triangle
