"""Stochastic and mini-batch gradient descent on a linear objective, for any loss.

L2 shrinks one shared factor, and the first rate comes from trials on a sample (Bottou, 2012). L1
is Tsuruoka's cumulative penalty (2009). So a step costs only as much as its rows hold values.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from app.arrays import Integers, Matrix, Vector
from app.ml.data import Block, Data
from app.ml.kernel import kernel
from app.ml.optimize.losses import row_loss
from app.ml.optimize.objective import LinearObjective
from app.ml.optimize.rows import Deck, Rows, column_of, row_add, row_dot, rows_of
from app.ml.optimize.solvers import RUNAWAY, Solution, diverged, starting_state
from app.ml.run import Run

Schedule = Literal["adaptive", "constant", "decaying"]

_PATIENCE = 6
# The jitter of a working rate stays within this factor of the cost.
_NOISE = 2.0
_TRIAL_ROWS = 1000
_TRIAL_RATES = 4.0 ** np.arange(-4, 4)
_FEWEST_EPOCH_STEPS = 2000
_SMALLEST_FACTOR = 1e-9
# Rows between two chances to cancel.
_STRETCH = 2**18


def fit_by_sgd(
    objective: LinearObjective,
    run: Run,
    *,
    start: Vector | None = None,
    max_iterations: int = 200,
    tolerance: float = 1e-4,
    learning_rate: float | None = None,
    batch_size: int = 1,
    schedule: Schedule | None = None,
) -> Solution:
    """An iteration is one pass over shuffled rows. `objective.weights` reads the solution.

    The `adaptive` schedule, the default without a rate, halves the rate after any pass that fails
    to lower the cost and returns to the best weights. A given rate is by default constant.
    """
    schedule = schedule or ("adaptive" if learning_rate is None else "constant")
    problem, random = objective.problem(), run.random()
    first = best = state = starting_state(problem, objective.zeros() if start is None else start)
    deck = Deck.of(objective.data, random)
    stepper = _Stepper(objective, deck.block, min(batch_size, objective.data.count))
    rate = learning_rate or stepper.working_rate(first.point, random)
    # On a small table one pass says too little about a rate.
    passes = 1 if learning_rate else math.ceil(_FEWEST_EPOCH_STEPS / objective.data.count)
    epoch = calm = 0
    objective.trace(first.point, run)
    with np.errstate(all="ignore"):
        while epoch < max_iterations and calm < _PATIENCE:
            order = np.concatenate([deck.order(random) for _ in range(passes)])
            now, point = (
                rate / math.sqrt(1 + epoch) if schedule == "decaying" else rate,
                state.point,
            )
            for stretch in np.split(order, range(stepper.stretch, len(order), stepper.stretch)):
                run.report(epoch / max_iterations)
                point = stepper.step(point, stretch, now)
            state, epoch = problem.at(point), epoch + 1
            calm = 0 if state.cost < best.cost * (1 - tolerance) or not tolerance else calm + 1
            if state.cost < best.cost:
                best = state
            elif schedule == "adaptive" or not (learning_rate or state.cost < first.cost):
                calm = calm if state.cost < _NOISE * best.cost else 0
                state, rate = best, rate / 2
            elif not state.cost <= RUNAWAY * first.cost:
                break
            objective.trace(state.point, run)
            run.report(epoch / max_iterations, state.cost)
    if not state.cost <= _NOISE * first.cost:
        raise diverged(rate, stepper.working_rate(first.point, random) / 2)
    return Solution(state.point, state.cost, state.gradient, epoch, calm == _PATIENCE)


@dataclass(frozen=True)
class _Stepper:
    objective: LinearObjective
    block: Block
    batch_size: int

    @property
    def count(self) -> int:
        return len(self.block.y)

    @property
    def stretch(self) -> int:
        return math.ceil(_STRETCH / self.batch_size) * self.batch_size

    def step(self, point: Vector, order: Integers, rate: float) -> Vector:
        objective, block = self.objective, self.block
        table, total = objective.table(point), objective.total_weight
        weights, intercepts = table[1:].T.copy(), table[0].copy()
        _descend(
            rows_of(block.X),
            block.y,
            block.weights * (self.count / total),
            order,
            self.batch_size,
            objective.loss,
            objective.positive,
            float(rate),
            rate * objective.l2 / total,
            rate * objective.l1 / total,
            objective.intercept,
            weights,
            intercepts,
        )
        return np.vstack([intercepts, weights.T]).ravel()

    def working_rate(self, start: Vector, random: np.random.Generator) -> float:
        """The rate that leaves a sample with the lowest cost after one pass."""
        objective = self.objective
        chosen = random.permutation(self.count)[: max(_TRIAL_ROWS, 4 * self.batch_size)]
        sample, share = self.block.take(chosen), len(chosen) / self.count
        legend = objective.data.legend
        data = Data.from_arrays(sample.X, sample.y, legend.target, legend.features, sample.weights)
        problem = replace(objective, data=data, l2=objective.l2 * share, l1=objective.l1 * share)
        trial = _Stepper(problem, sample, self.batch_size)
        values, order = rows_of(sample.X).values, np.arange(len(chosen))
        with np.errstate(all="ignore"):
            rates = _TRIAL_RATES / (1 + values @ values / len(chosen))
            costs = [problem.problem().at(trial.step(start, order, rate)).cost for rate in rates]
        # The best constant rate falls with the root of the number of steps.
        return float(rates[np.argmin(np.nan_to_num(costs, nan=np.inf))]) * math.sqrt(share)


@kernel
def _descend(
    rows: Rows,
    y: Vector,
    row_weights: Vector,
    order: Integers,
    batch_size: int,
    loss: int,
    positive: int,
    rate: float,
    l2_step: float,
    l1_step: float,
    intercept: bool,
    weights: Matrix,
    intercepts: Vector,
) -> None:
    """Step through `order`. Meanwhile the model's weights are `factor` times `weights`."""
    outputs = len(intercepts)
    slopes = np.empty((batch_size, outputs))
    paid = np.zeros(weights.shape)
    factor, owed = 1.0, 0.0
    for first in range(0, len(order), batch_size):
        size = min(batch_size, len(order) - first)
        for place in range(size):
            row = order[first + place]
            for output in range(outputs):
                product = row_dot(rows, row, weights[output])
                slopes[place, output] = factor * product + intercepts[output]
            row_loss(loss, y[row], positive, slopes[place])
        factor *= max(1.0 - l2_step, _SMALLEST_FACTOR)
        owed += l1_step / factor
        for place in range(size):
            row = order[first + place]
            for output in range(outputs):
                step = -rate * row_weights[row] * slopes[place, output] / size
                if step != 0.0:
                    row_add(rows, row, step / factor, weights[output])
                    intercepts[output] += step * intercept
        for place in range(size if l1_step else 0):
            row = order[first + place]
            for cell in range(rows.starts[row], rows.starts[row + 1]):
                _pay_l1(weights, paid, column_of(rows, row, cell), owed)
        if factor < _SMALLEST_FACTOR or first + size == len(order):
            for column in range(weights.shape[1]):
                _pay_l1(weights, paid, column, owed)
                for output in range(outputs):
                    weights[output, column] *= factor
                    paid[output, column] = 0.0
            factor, owed = 1.0, 0.0


@kernel
def _pay_l1(weights: Matrix, paid: Matrix, column: int, owed: float) -> None:
    """Move a column's weights towards zero by as much of the penalty as they have not yet paid."""
    for output in range(len(weights)):
        before = weights[output, column]
        if before > 0.0:
            weights[output, column] = max(0.0, before - (owed + paid[output, column]))
        elif before < 0.0:
            weights[output, column] = min(0.0, before + (owed - paid[output, column]))
        paid[output, column] += weights[output, column] - before
