"""Newton's method, and the default solver: L-BFGS preconditioned by as much curvature as pays.

A long table is first fitted on a sample, whose weights and Hessian leave only a few passes to do.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from app.arrays import Vector
from app.ml.data import Block, Data
from app.ml.optimize.curvature import inverse_curvature, newton_direction
from app.ml.optimize.line_search import State, line_search
from app.ml.optimize.losses import SOFTMAX, SQUARED
from app.ml.optimize.objective import LinearObjective, Penalty, class_factors
from app.ml.optimize.solvers import (
    LBFGS_MEMORY,
    Preconditioner,
    Solution,
    follow,
    lbfgs,
    starting_state,
)
from app.ml.run import Run

MOST_ITERATIONS = 1000
_MOST_NEWTON_WEIGHTS = 40
_MOST_NEWTON_WEIGHTS_WITH_L1 = 300
_WIDEST_MATRIX = 1000
_SAMPLE_ROWS_PER_FEATURE = 400
_FEWEST_SAMPLE_ROWS = 4000
_LARGEST_SAMPLE_SHARE = 0.25
_SAMPLE_TOLERANCE = 1e-4
_SAMPLE_STREAM = 2
# While each step gains less than this share of the one before, the curvature is good enough.
_FAST_CONVERGENCE = 0.05
# At a finite optimum the last step moves no score by nearly this much.
_DRIFT = 0.1
_FEWEST_TO_DRIFT = 5


def newton(objective: LinearObjective, state: State) -> Iterator[State]:
    problem = objective.problem()
    while following := line_search(problem, state, newton_direction(objective, problem.l1, state)):
        yield (state := following)


def balanced(objective: LinearObjective, point: Vector) -> Vector:
    """Of all softmax weights that give the same probabilities, those that sum to 0 over classes."""
    if objective.loss != SOFTMAX:
        return point
    table = objective.table(point).copy()
    free = table[:1] if objective.l1 else table
    free -= free.mean(axis=1, keepdims=True)
    return table.ravel()


@dataclass(eq=False)
class WarmSolver:
    """Fits one objective under one penalty after another, each from the last one's weights."""

    unpenalized: LinearObjective
    point: Vector | None = None
    tolerance: float | None = None
    max_iterations: int = MOST_ITERATIONS
    # Whether the last fit, made with no penalty, found that the classes can be separated.
    separable: bool = False
    _precondition: Preconditioner | None = None

    def fit(self, penalty: Penalty, run: Run, stop_if_separable: bool = False) -> Solution:
        objective = self.unpenalized.penalized(penalty)
        sample = self._sample(run) if self.point is None else None
        if sample:
            self._start_from(sample, penalty, run.trial(0, 0))
        start = objective.zeros() if self.point is None else self.point
        first = starting_state(objective.problem(), balanced(objective, start))
        most = _MOST_NEWTON_WEIGHTS_WITH_L1 if penalty.l1 else _MOST_NEWTON_WEIGHTS
        by_newton = len(start) <= most and (penalty.l1 > 0 or objective.outputs > 1)
        exact = by_newton or (objective.outputs == 1 and not self._diagonal(penalty))
        tolerance = self._default_tolerance(exact) if self.tolerance is None else self.tolerance
        if by_newton:
            steps = newton(objective, first)
        else:
            steps = self._preconditioned(objective, first, tolerance if exact else 0.0)
        if stop_if_separable:
            steps = self._until_separated(steps, first)
        self._latest = (first.point, first.point)
        found = follow(steps, first, run, self.max_iterations, tolerance, 1 if by_newton else 3)
        if stop_if_separable and not self.separable:
            step = objective.table(self._latest[1] - self._latest[0])
            drift = max((sample or objective.data).map(_largest_score, step))
            self.separable = drift > _DRIFT and found.iterations > _FEWEST_TO_DRIFT
        self.point = balanced(objective, found.point)
        return replace(found, point=self.point)

    @cached_property
    def _cells_per_row(self) -> float:
        data = self.unpenalized.data
        X = data.shards[0].block().X if data.sparse else None
        return data.width if X is None else max(X.nnz / X.shape[0], 1.0)

    def _default_tolerance(self, exact: bool) -> float:
        """Small problems are cheap to finish, and their weights are read to more digits."""
        work = self.unpenalized.data.count * self._cells_per_row * self.unpenalized.outputs
        return min(max(work * (1e-16 if exact else 1e-13), 1e-14), 1e-8 if exact else 1e-6)

    def _diagonal(self, penalty: Penalty) -> bool:
        data = self.unpenalized.data
        # Applying a whole matrix must not cost more than a pass over the rows.
        too_wide = data.width**2 > max(data.count * self._cells_per_row, 10_000)
        return penalty.l1 > 0 or data.width > _WIDEST_MATRIX or too_wide

    def _preconditioned(
        self, objective: LinearObjective, state: State, tolerance: float
    ) -> Iterator[State]:
        """Ends early once the curvature foresees a gain of under `tolerance` times the cost."""
        diagonal = self._diagonal(Penalty(objective.l2, objective.l1))
        precondition = self._precondition or inverse_curvature(objective, state.point, diagonal)
        self._precondition = None
        # About as many steps as a refresh costs; more each time where it stays inexact.
        wait = 2.0 if diagonal else 1.0 + self._cells_per_row / (30 * objective.outputs)
        age, gain = 0, np.inf
        steps = lbfgs(objective.problem(), state, LBFGS_MEMORY, lambda each: precondition(each))
        for following in steps:
            yield following
            gradient = following.gradient
            if tolerance and gradient @ precondition(gradient) < 2 * tolerance * following.cost:
                return
            age, earlier, gain, state = age + 1, gain, state.cost - following.cost, following
            if age >= wait and gain > _FAST_CONVERGENCE * earlier and objective.loss != SQUARED:
                precondition = inverse_curvature(objective, state.point, diagonal)
                age, wait = 0, wait if tolerance else 2 * wait

    def _until_separated(self, steps: Iterator[State], first: State) -> Iterator[State]:
        """A row on the wrong side costs at least ln 2, so a lower total proves separation."""
        objective = self.unpenalized
        lightest = min(
            each.weights[each.weights > 0].min(initial=np.inf) for each in objective.data.shards
        )
        for state in steps:
            self._latest = (self._latest[1], state.point)
            yield state
            if state.cost * objective.total_weight < np.log(2) * lightest:
                self.separable = True
                return

    def _sample(self, run: Run) -> Data | None:
        """Equally many rows of each class where it has them, weighted to stand for all rows."""
        data = self.unpenalized.data
        wanted = max(_SAMPLE_ROWS_PER_FEATURE * data.width, _FEWEST_SAMPLE_ROWS)
        if self.unpenalized.loss == SQUARED or wanted > _LARGEST_SAMPLE_SHARE * data.count:
            return None
        classes = data.y.astype(np.intp)
        counts = np.maximum(np.bincount(classes), 1)
        chances = np.minimum(wanted / len(counts) / counts, 1.0)
        draws = run.random(_SAMPLE_STREAM).random(len(classes), np.float32)
        block = data.subset(draws < chances[classes]).collect()
        legend = data.legend
        sample = Data.from_arrays(block.X, block.y, legend.target, legend.features, block.weights)
        return class_factors(sample, 1 / chances)

    def _start_from(self, sample: Data, penalty: Penalty, run: Run) -> None:
        # A tenth of a sampled row's worth of penalty keeps what the sample lacks near zero.
        least = 0.1 * self.unpenalized.total_weight / sample.count
        damped = Penalty(max(penalty.l2, least), penalty.l1)
        objective = replace(self.unpenalized, data=sample).penalized(damped)
        self.point = (
            WarmSolver(objective, objective.zeros(), _SAMPLE_TOLERANCE).fit(damped, run).point
        )
        self._precondition = inverse_curvature(objective, self.point, self._diagonal(penalty))


def _largest_score(block: Block, table: Vector) -> float:
    return float(np.abs(block.X @ table[1:] + table[0]).max())
