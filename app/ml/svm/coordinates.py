"""A linear SVM with many features: dual coordinate descent with shrinking (Hsieh and others, 2008).

The intercept is not penalised. It is the multiplier of the constraint Σ alpha·sign = 0 in an
augmented Lagrangian, and is updated after every sweep.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from app.arrays import Integers, Vector
from app.ml.kernel import kernel
from app.ml.optimize.rows import Rows, row_add, row_dot, rows_of
from app.ml.pairwise import Points
from app.ml.run import Run
from app.ml.svm.machine import Machine

# The constraint's penalty, as a share of a row's usual squared length.
_STIFFNESS = 0.05
_PART_TOLERANCE = 0.1
# An iteration visits this many rows for each one that there is, within these numbers of cells.
_VISITS_PER_ROW = 10
_FEWEST_CELLS, _MOST_CELLS = 2**22, 2**27
_CELLS_IN_CACHE = 2**19
_FETCHED_ROWS, _CELLS_PER_LINE = 32, 8


@dataclass(frozen=True, eq=False)
class CoordinateDescent:
    points: Points
    run: Run

    def solve(self, machine: Machine, tolerance: float, iterations: int) -> Iterator[float]:
        X, lengths, random = self.points.X, self.points.own_overlaps, self.run.random()
        rows, used = rows_of(X), np.flatnonzero(machine.costs)
        stiffness = _STIFFNESS * float(lengths.mean()) or 1.0
        cells = np.clip(_VISITS_PER_ROW * X.size, _FEWEST_CELLS, _MOST_CELLS)
        visits = int(cells / (1 + X.size / len(lengths)))
        intercept = machine.intercept() if machine.alphas.any() else 0.0
        error, machine.converged = np.inf, False
        for _ in range(iterations):
            state = machine.signs, machine.costs, machine.alphas, machine.weights
            balance, seed = float(machine.alphas @ machine.signs), int(random.integers(2**31))
            settings = stiffness, tolerance, visits, seed
            error, intercept = _sweeps(rows, lengths, *state, used, intercept, balance, *settings)
            machine.objective = float(machine.weights @ machine.weights / 2 - machine.alphas.sum())
            yield error
            if error < tolerance:
                machine.converged = True
                break
        machine.scores = X @ machine.weights


@kernel
def _sweeps(
    rows: Rows,
    lengths: Vector,
    signs: Vector,
    costs: Vector,
    alphas: Vector,
    weights: Vector,
    order: Integers,
    intercept: float,
    balance: float,
    stiffness: float,
    tolerance: float,
    visits: int,
    seed: int,
) -> tuple[float, float]:
    """Sweep all rows, then ever fewer. Returns the first sweep's worst error, and the intercept."""
    count, first_error, slack = len(order), -1.0, np.inf
    beyond_cache, sink = len(rows.columns) > _CELLS_IN_CACHE, np.zeros(1)
    while visits > 0:
        for place in range(count - 1, 0, -1):
            seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
            other = (seed * (place + 1)) >> 31
            order[place], order[other] = order[other], order[place]
        error, kept = 0.0, 0
        for place in range(count):
            if beyond_cache and place % _FETCHED_ROWS == 0:
                # Reading the next rows together overlaps the waits for memory. Their sum means
                # nothing, but unless it is stored the compiler drops the reads.
                for ahead in range(place, min(place + _FETCHED_ROWS, count)):
                    row = order[ahead]
                    sink[0] += signs[row] + alphas[row] + costs[row] + lengths[row]
                    for cell in range(rows.starts[row], rows.starts[row + 1], _CELLS_PER_LINE):
                        sink[0] += rows.values[cell] + rows.columns[cell]
            row = order[place]
            sign, alpha = signs[row], alphas[row]
            shortfall = 1.0 - sign * (row_dot(rows, row, weights) + intercept + stiffness * balance)
            moved = min(max(alpha + shortfall / (lengths[row] + stiffness), 0.0), costs[row])
            if moved != alpha:
                error = max(error, abs(shortfall))
                row_add(rows, row, (moved - alpha) * sign, weights)
                alphas[row] = moved
                balance += (moved - alpha) * sign
            elif abs(shortfall) > slack:
                continue
            order[place], order[kept] = order[kept], row
            kept += 1
        intercept += stiffness * balance
        slack = error = max(error, stiffness * abs(balance))
        first_error = error if first_error < 0.0 else first_error
        if error < max(tolerance, first_error * _PART_TOLERANCE):
            break
        visits, count = visits - count - 1, kept
    return first_error, intercept
