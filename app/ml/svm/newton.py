"""A linear SVM with few features: an augmented Lagrangian, minimised by semismooth Newton steps.

Each round rounds off the hinge over a zone around the margin, offset by the last round's alphas,
so the rounds end at the exact solution. Only rows inside the zone enter the Hessian. Unlike dual
methods, it is not slowed by a large c or by unscaled features (Niu and others, 2019).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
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

# The margins inside the zone, the worst error in a margin, and the hinge loss.
Response = tuple[Integers, float, float]


def with_ones(X: Design) -> Design:
    ones = np.ones((X.shape[0], 1))
    if isinstance(X, np.ndarray):
        return np.hstack([X, ones])
    return scipy.sparse.hstack([X, scipy.sparse.csr_array(ones)], format="csr")


@dataclass(frozen=True, eq=False)
class Newton:
    X: Design  # with a last column of ones, for the intercept
    outputs: int  # so many intercepts end a point

    @classmethod
    def of(cls, X: Design) -> Self:
        return cls(with_ones(X), 1)

    @cached_property
    def _rows(self) -> Rows:
        return rows_of(self.X)

    def solve(self, machine: Machine, tolerance: float, iterations: int) -> Iterator[float]:
        point = np.append(machine.weights, machine.intercept() if machine.alphas.any() else 0.0)
        shortfalls = 1 - machine.signs * (machine.scores + point[-1])
        yield from self._rounds(machine, point, shortfalls, tolerance, iterations)
        machine.weights, machine.scores = point[:-1], machine.signs * (1 - shortfalls) - point[-1]

    def _rounds(
        self, machine: Machine, point: Vector, shortfalls: Vector, tolerance: float, iterations: int
    ) -> Iterator[float]:
        """Move `point`, and the margins' `shortfalls` with it, in place."""
        costs, alphas, penalised = machine.costs, machine.alphas, slice(-self.outputs)
        zone, error = _WARM_ZONE if alphas.any() else _FIRST_ZONE, _FIRST_ZONE
        anchors, pull, weights = alphas.copy(), self._pull(alphas * machine.signs), point[penalised]
        round_over = exact = machine.converged = False
        for _ in range(iterations):
            inside, drift, loss = self._respond(machine, shortfalls, anchors, pull, zone)
            if round_over:
                machine.converged, error = exact and drift < tolerance, drift
                if machine.converged:
                    break
                anchors, zone = alphas.copy(), max(zone * _NARROWING, _NARROWEST_ZONE)
                inside, _, _ = self._respond(machine, shortfalls, anchors, pull, zone)
            machine.objective = float(weights @ weights) / 2 + loss
            descent = pull.copy()
            descent[penalised] -= weights
            direction = np.linalg.solve(self._hessian(inside, costs, zone), descent).astype(float)
            rates, turn = machine.signs * self._margins(direction), direction[penalised]
            slope, bend = float(descent @ direction), float(turn @ turn)
            length = _line_search(costs, shortfalls, anchors, alphas, rates, zone, slope, bend)
            point += length * direction
            shortfalls -= length * rates
            reach = float(np.abs(rates).max())
            # A whole step means that no row crossed an edge of the zone.
            exact = length == 1.0 or reach < tolerance
            round_over = exact or reach < zone
            yield error

    def _margins(self, point: Vector) -> Vector:
        """Before their signs."""
        if not isinstance(self.X, np.ndarray) or self.X.size < _FEWEST_CELLS_FOR_THREADS:
            return self.X @ point
        return np.concatenate(list(parallel(lambda X: X @ point, np.array_split(self.X, _PARTS))))

    def _pull(self, amounts: Vector) -> Vector:
        """Σ amount times the gradient of each unsigned margin. Most amounts are 0."""
        pull = np.zeros(self.X.shape[1])
        _add_rows(self._rows, amounts, pull)
        return pull

    def _respond(
        self, machine: Machine, shortfalls: Vector, anchors: Vector, pull: Vector, zone: float
    ) -> Response:
        """Set the alphas that these margins call for, and bring `pull` up to date."""
        inside, changes = np.empty(len(shortfalls), np.int64), np.empty(len(shortfalls))
        state = machine.signs, machine.costs, shortfalls, anchors, machine.alphas
        count, drift, loss = _respond(*state, changes, inside, zone)
        pull += self._pull(changes)
        return inside[:count], drift, loss

    def _curvature(self, inside: Integers, stiffness: Vector) -> Matrix:
        def products(start: int) -> Matrix:
            chunk = slice(start, start + _CHUNK_ROWS)
            scaled = self.X[inside[chunk]] * np.sqrt(stiffness[chunk])[:, None]
            return dense(scaled.T @ scaled)

        return reduce(np.add, parallel(products, range(0, len(inside) or 1, _CHUNK_ROWS)))

    def _hessian(self, inside: Integers, costs: Vector, zone: float) -> Matrix:
        hessian = self._curvature(inside, costs[inside] / zone)
        diagonal = hessian.reshape(-1)[:: len(hessian) + 1]
        diagonal *= 1 + _JITTER
        diagonal[: -self.outputs] += 1.0
        diagonal[-self.outputs :] += _INTERCEPT_DAMPING * (costs.max() or 1.0)
        return hessian


@kernel
def _add_rows(rows: Rows, amounts: Vector, total: Vector) -> None:
    for row in range(len(amounts)):
        if amounts[row] != 0.0:
            row_add(rows, row, amounts[row], total)


@kernel
def _respond(
    signs: Vector,
    costs: Vector,
    shortfalls: Vector,
    anchors: Vector,
    alphas: Vector,
    changes: Vector,
    inside: Integers,
    zone: float,
) -> tuple[int, float, float]:
    """`changes` are those of alpha·sign. First returned is how many rows it lists `inside`."""
    count, drift, loss = 0, 0.0, 0.0
    for row in range(len(signs)):
        alpha = min(max(anchors[row] + costs[row] / zone * shortfalls[row], 0.0), costs[row])
        loss += costs[row] * max(shortfalls[row], 0.0)
        changes[row], alphas[row] = (alpha - alphas[row]) * signs[row], alpha
        drift = max(drift, abs(shortfalls[row]) if alpha != anchors[row] else 0.0)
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
