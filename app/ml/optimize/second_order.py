"""Newton's method, and the default solver: L-BFGS preconditioned by as much curvature as pays.

A long table is first fitted on a sample, whose weights and Hessian leave only a few passes to do.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from app.arrays import Vector
from app.ml.data import Block, Data, add_partials, joined
from app.ml.optimize.curvature import inverse_curvature, newton_direction
from app.ml.optimize.line_search import State, line_search
from app.ml.optimize.losses import SOFTMAX, SQUARED
from app.ml.optimize.objective import LinearObjective, Penalty
from app.ml.optimize.solvers import (
    LBFGS_MEMORY,
    Preconditioner,
    Solution,
    follow,
    lbfgs,
    starting_state,
)
from app.ml.run import Run

Steps = Iterator[State]

MOST_ITERATIONS = 1000
# The default tolerance for each multiplication in a pass, and the most it may come to.
_EXACT_TOLERANCE, _INEXACT_TOLERANCE = (1e-16, 1e-8), (1e-13, 1e-6)
_TIGHTEST_TOLERANCE = 1e-14
_TRIAL_SLACK = 100
_ROWS_PER_FEATURE_TO_REUSE = 1000
_MOST_NEWTON_WEIGHTS = 40
_MOST_NEWTON_WEIGHTS_WITH_L1 = 300
_ALWAYS_NARROW, _WIDEST_MATRIX = 100, 1000
_SAMPLE_ROWS_PER_FEATURE = 100
_FEWEST_SAMPLE_ROWS = 2000
_SAMPLE_SHARE = 0.04
_MOST_SAMPLE_CELLS = 2**21
_LARGEST_SAMPLE_SHARE = 0.25
_SAMPLE_TOLERANCE = 1e-4
_SAMPLE_STREAM = 2
# While each step gains less than this share of the one before, the curvature is good enough.
_FAST_CONVERGENCE = 0.05


def newton(objective: LinearObjective, state: State) -> Steps:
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
    # For a fit that is only compared with others, and needs fewer digits.
    trial: bool = False
    _precondition: Preconditioner | None = None
    # The unpenalised cost and gradient at `point`, which spare the next fit its first pass.
    _loss: tuple[float, Vector] | None = None

    def fit(self, penalty: Penalty, run: Run, watch: Callable[[Steps], Steps] = iter) -> Solution:
        """`watch` sees each step, and may end them."""
        objective = self.unpenalized.penalized(penalty)
        if self.point is None and (sample := self._sample(objective, run)):
            rough = WarmSolver(sample, sample.zeros(), _SAMPLE_TOLERANCE)
            self.point = rough.fit(Penalty(sample.l2, sample.l1), run.trial(0, 0)).point
            self._precondition = inverse_curvature(sample, self.point, self._diagonal(objective))
        first = self._first_state(objective)
        most = _MOST_NEWTON_WEIGHTS_WITH_L1 if penalty.l1 else _MOST_NEWTON_WEIGHTS
        by_newton = len(first.point) <= most and (penalty.l1 > 0 or objective.outputs > 1)
        exact = by_newton or (objective.outputs == 1 and not self._diagonal(objective))
        tolerance = self._default_tolerance(exact) if self.tolerance is None else self.tolerance
        if by_newton:
            steps = newton(objective, first)
        else:
            steps = self._preconditioned(objective, first, tolerance * exact)
        patience = 1 if by_newton else 3
        found = follow(watch(steps), first, run, self.max_iterations, tolerance, patience)
        self.point = balanced(objective, found.point)
        cost, gradient = objective.l2_term(found.point)
        self._loss = None if penalty.l1 else (found.cost - cost, found.gradient - gradient)
        # Only on a long table does the curvature outlast a change of l2.
        if penalty.l1 or objective.data.count < _ROWS_PER_FEATURE_TO_REUSE * objective.data.width:
            self._precondition = None
        return replace(found, point=self.point)

    def _first_state(self, objective: LinearObjective) -> State:
        start = balanced(objective, objective.zeros() if self.point is None else self.point)
        problem = objective.problem()
        if loss := self._loss:
            problem = replace(
                problem, objective=lambda at: add_partials(loss, objective.l2_term(at))
            )
        return starting_state(problem, start)

    @property
    def work(self) -> float:
        """The multiplications that scoring every row takes."""
        return self.unpenalized.data.count * self._cells_per_row * self.unpenalized.outputs

    @cached_property
    def _cells_per_row(self) -> float:
        data = self.unpenalized.data
        X = data.shards[0].block().X if data.sparse else None
        return data.width if X is None else max(X.size / X.shape[0], 1.0)

    def _default_tolerance(self, exact: bool) -> float:
        """Small problems are cheap to finish, and their weights are read to more digits."""
        per_product, loosest = _EXACT_TOLERANCE if exact else _INEXACT_TOLERANCE
        if self.trial:
            return _TRIAL_SLACK * loosest
        return min(max(self.work * per_product, _TIGHTEST_TOLERANCE), loosest)

    def _diagonal(self, objective: LinearObjective) -> bool:
        data = objective.data
        # Applying a whole matrix must not cost more than a pass over the rows.
        widest = max((data.count * self._cells_per_row) ** 0.5, _ALWAYS_NARROW)
        return objective.l1 > 0 or data.width > min(widest, _WIDEST_MATRIX)

    def _preconditioned(self, objective: LinearObjective, state: State, tolerance: float) -> Steps:
        """L-BFGS, begun anew with fresh curvature whenever it has slowed down.

        Exact curvature foresees what is left to gain, and under `tolerance` ends the steps.
        """
        diagonal = self._diagonal(objective)
        # About as many steps as fresh curvature costs.
        wait = 2.0 if diagonal else 1 + self._cells_per_row / (15 + 10 * objective.outputs)
        while True:
            precondition = self._precondition or inverse_curvature(objective, state.point, diagonal)
            self._precondition = precondition
            steps, gain = lbfgs(objective.problem(), state, LBFGS_MEMORY, precondition), np.inf
            for age, following in enumerate(steps, 1):
                earlier, gain, state = gain, state.cost - following.cost, following
                yield state
                gradient = state.gradient
                if tolerance and gradient @ precondition(gradient) < 2 * tolerance * state.cost:
                    return
                if age >= wait and gain > _FAST_CONVERGENCE * earlier and objective.loss != SQUARED:
                    break
            else:
                return
            # Inexact curvature leans on what L-BFGS has learned, so it is renewed ever less often.
            self._precondition, wait = None, wait if tolerance else 3 * wait

    @staticmethod
    def _sample(objective: LinearObjective, run: Run) -> LinearObjective | None:
        """Equally many rows of each class where it has them, weighted to stand for all rows."""
        data, legend = objective.data, objective.data.legend
        share = min(_SAMPLE_SHARE * data.count, _MOST_SAMPLE_CELLS / (data.width + 3))
        wanted = max(_SAMPLE_ROWS_PER_FEATURE * data.width, _FEWEST_SAMPLE_ROWS, share)
        if objective.loss == SQUARED or wanted > _LARGEST_SAMPLE_SHARE * data.count:
            return None
        counts = np.maximum(data.totals.class_rows, 1)
        chances = np.minimum(wanted / len(counts) / counts, 1.0)
        block = joined(list(data.map(_drawn, chances, run.seed)))
        weights = block.weights / chances[block.y.astype(np.intp)]
        if not weights.any():
            return None
        sample = Data.from_arrays(block.X, block.y, legend.target, legend.features, weights)
        # A tenth of a sampled row's worth of penalty keeps what the sample lacks near zero.
        return replace(objective, data=sample, l2=max(objective.l2, 0.1 * float(weights.mean())))


def _drawn(block: Block, chances: Vector, seed: int) -> Block:
    random = np.random.default_rng([seed, _SAMPLE_STREAM, block.rows[0]])
    draws = random.random(len(block.y), np.float32)
    return block.take(np.flatnonzero(draws < chances[block.y.astype(np.intp)]))
