"""A linear SVM with few features: an augmented Lagrangian, minimised by semismooth Newton steps.

Each round rounds off the hinge over a zone around the margin, offset by the last round's alphas,
so the rounds end at the exact solution. Only rows inside the zone enter the Hessian. Unlike dual
methods, it is not slowed by a large c or by unscaled features (Niu and others, 2019).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from app.arrays import Design, Integers, Matrix, Vector, dense
from app.ml.kernel import kernel, vector_kernel
from app.ml.optimize.rows import Rows, row_add, rows_of
from app.ml.svm.machine import Machine
from app.ml.threads import parallel

_FIRST_ZONE = 2.0
_WARM_ZONE = 0.1
_NARROWEST_ZONE = 1e-4
_NARROWING = 0.25
_CHUNK_ROWS = 4096
_FEWEST_CELLS_FOR_THREADS = 2**20
_PARTS = 8
_JITTER = 1e-13
_INTERCEPT_DAMPING = 1e-6
_MOST_LINE_TRIALS = 60
_LINE_TOLERANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Newton:
    X: Design  # with a last column of ones, for the intercept

    @classmethod
    def of(cls, X: Design) -> Self:
        ones = np.ones((X.shape[0], 1))
        if isinstance(X, np.ndarray):
            return cls(np.hstack([X, ones]))
        return cls(scipy.sparse.hstack([X, scipy.sparse.csr_array(ones)], format="csr"))

    def solve(self, machine: Machine, tolerance: float, iterations: int) -> Iterator[float]:
        signs, costs, alphas, rows = machine.signs, machine.costs, machine.alphas, rows_of(self.X)
        warm = bool(alphas.any())
        point = np.append(machine.weights, machine.intercept() if warm else 0.0)
        shortfalls = 1 - signs * (machine.scores + point[-1])
        zone, error = _WARM_ZONE if warm else _FIRST_ZONE, _FIRST_ZONE
        anchors, pull = alphas.copy(), self.X.T @ (alphas * signs)
        inside = np.empty(len(signs), np.int64)
        round_over = exact = machine.converged = False
        for _ in range(iterations):
            state = rows, signs, costs, shortfalls, anchors, alphas, pull, inside
            count, drift, loss = _respond(*state, zone)
            if round_over:
                machine.converged, error = exact and drift < tolerance, drift
                if machine.converged:
                    break
                anchors, zone = alphas.copy(), max(zone * _NARROWING, _NARROWEST_ZONE)
                count, _, _ = _respond(*state[:4], anchors, *state[5:], zone)
            weights = point[:-1]
            machine.objective = float(weights @ weights) / 2 + loss
            descent = pull.copy()
            descent[:-1] -= weights
            direction = np.linalg.solve(self._hessian(inside[:count], costs, zone), descent)
            rates = signs * self._scores(direction)
            slope, bend = float(descent @ direction), float(direction[:-1] @ direction[:-1])
            length = _line_search(costs, shortfalls, anchors, alphas, rates, zone, slope, bend)
            point += length * direction
            shortfalls -= length * rates
            reach = float(np.abs(rates).max())
            # A whole step means that no row crossed an edge of the zone.
            exact = length == 1.0 or reach < tolerance
            round_over = exact or reach < zone
            yield error
        machine.weights, machine.scores = point[:-1], signs * (1 - shortfalls) - point[-1]

    def _scores(self, point: Vector) -> Vector:
        if not isinstance(self.X, np.ndarray) or self.X.size < _FEWEST_CELLS_FOR_THREADS:
            return self.X @ point
        return np.concatenate(list(parallel(lambda X: X @ point, np.array_split(self.X, _PARTS))))

    def _hessian(self, inside: Integers, costs: Vector, zone: float) -> Matrix:
        def products(start: int) -> Matrix:
            chunk = inside[start : start + _CHUNK_ROWS]
            scaled = self.X[chunk] * np.sqrt(costs[chunk] / zone)[:, None]
            return dense(scaled.T @ scaled)

        width = self.X.shape[1]
        hessian = np.zeros((width, width))
        for part in parallel(products, range(0, len(inside), _CHUNK_ROWS)):
            hessian += part
        diagonal = hessian.reshape(-1)[:: width + 1]
        diagonal *= 1 + _JITTER
        diagonal[:-1] += 1.0
        diagonal[-1] = diagonal[-1] or _INTERCEPT_DAMPING * (costs.max() or 1.0)
        return hessian


@kernel
def _respond(
    rows: Rows,
    signs: Vector,
    costs: Vector,
    shortfalls: Vector,
    anchors: Vector,
    alphas: Vector,
    pull: Vector,
    inside: Integers,
    zone: float,
) -> tuple[int, float, float]:
    """Set the alphas that these margins call for, and keep `pull` equal to Σ alpha·sign·x.

    Returns how many rows it has listed as `inside` the zone, the worst error in a margin, and the
    hinge loss.
    """
    count, drift, loss = 0, 0.0, 0.0
    for row in range(len(signs)):
        alpha = min(max(anchors[row] + costs[row] / zone * shortfalls[row], 0.0), costs[row])
        loss += costs[row] * max(shortfalls[row], 0.0)
        if alpha != alphas[row]:
            row_add(rows, row, (alpha - alphas[row]) * signs[row], pull)
            alphas[row] = alpha
        if alpha != anchors[row]:
            drift = max(drift, abs(shortfalls[row]))
        inside[count] = row
        count += (alpha > 0.0) & (alpha < costs[row])
    return count, drift, loss


@vector_kernel
def _line_search(
    costs: Vector,
    shortfalls: Vector,
    anchors: Vector,
    alphas: Vector,
    rates: Vector,
    zone: float,
    first_fall: float,
    penalty_bend: float,
) -> float:
    """The step at which the cost stops falling: Newton's method in one dimension, bracketed."""
    low, high, length = 0.0, np.inf, 1.0
    for _ in range(_MOST_LINE_TRIALS):
        fall, bend = first_fall - length * penalty_bend, penalty_bend
        for row in range(len(costs)):
            stiffness, rate = costs[row] / zone, rates[row]
            free = anchors[row] + stiffness * (shortfalls[row] - length * rate)
            alpha = min(max(free, 0.0), costs[row])
            fall += (alpha - alphas[row]) * rate
            bend += stiffness * rate * rate if alpha == free else 0.0
        if abs(fall) <= _LINE_TOLERANCE * first_fall:
            break
        low, high = (length, high) if fall > 0.0 else (low, length)
        guess = length + fall / bend
        length = guess if low < guess < high else min(4.0 * length, (low + high) / 2)
    return length
