"""From a linear model's settings to its weights: which penalty, which solver, and from where."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self, TypeVar

import numpy as np

from app.arrays import Design, Matrix, Vector
from app.ml.data import Data
from app.ml.estimator import Estimator
from app.ml.legend import Legend
from app.ml.linear import LinearWeights, by_class
from app.ml.moments import block_moments
from app.ml.optimize.least_squares import LeastSquares
from app.ml.optimize.line_search import State
from app.ml.optimize.losses import SQUARED
from app.ml.optimize.objective import LinearObjective, Penalty, shifted
from app.ml.optimize.penalties import (
    choose_l1,
    choose_l2,
    fit_unless_separable,
    suits_gram,
    why_penalize,
)
from app.ml.optimize.row_span import RowSpan
from app.ml.optimize.second_order import MOST_ITERATIONS, WarmSolver, balanced, newton
from app.ml.optimize.settings import LinearParams
from app.ml.optimize.sgd import fit_by_sgd
from app.ml.optimize.solvers import Solution, Solver, follow, iterates, starting_state
from app.ml.run import Run
from app.ml.stored import Stored

P = TypeVar("P", bound=LinearParams)

_DEFAULT_ITERATIONS = {"gradient_descent": 10_000, "sgd": 200}
_DEFAULT_TOLERANCE, _SGD_TOLERANCE = 1e-12, 1e-4
# The share of the progress that choosing a penalty takes.
_CHOOSING = 0.7


@dataclass(frozen=True, eq=False)
class Outcome(Stored):
    l2: float
    l1: float
    intercept: bool
    cost: float
    gradient: Matrix  # (1 + features, outputs), by the weights in the data's own units
    iterations: int
    converged: bool


@dataclass(frozen=True, eq=False)
class PenalizedLinear(Estimator[P]):
    linear: LinearWeights
    outcome: Outcome

    @classmethod
    @abstractmethod
    def fit_path(cls, data: Data, params_list: Sequence[P], run: Run) -> list[Self]:
        """A model for each of some settings that differ only in `l1` and `l2`, sharing the work."""

    @classmethod
    def fit(cls, data: Data, params: P, run: Run) -> Self:
        return cls.fit_path(data, [params], run)[0]

    def summary(self, legend: Legend) -> dict[str, Any]:
        outcome = self.outcome
        gradients = [
            outcome.gradient[np.append(0, self.linear.shown(output) + 1), output].tolist()
            for output in range(len(self.linear.intercepts))
        ]
        return self.linear.summary(legend) | {
            "cost": outcome.cost,
            "gradient": by_class([each[not outcome.intercept :] for each in gradients], legend),
            "l2": outcome.l2,
            "l1": outcome.l1,
            "nonzero_coefficients": int(np.count_nonzero(self.linear.weights)),
            "iterations": outcome.iterations,
            "converged": outcome.converged,
        }

    def explain(self, X: Design, legend: Legend) -> dict[str, list[Any]]:
        return self.linear.explain(X, legend)


def fit_each(
    data: Data, loss: int, params_list: Sequence[LinearParams], run: Run
) -> list[tuple[LinearWeights, Outcome]]:
    """Strong penalties go first, as each fit starts from the one before."""
    settings, features = params_list[0], data.legend.features
    if not settings.intercept and features.offset.any():
        # Centred columns would bring an intercept back in.
        data = shifted(data, features.offset / features.scale)
    objective = LinearObjective(data, loss, intercept=settings.intercept)
    fitter = _Fitter(objective, settings, _initial_point(objective, settings))
    count = len(params_list)
    order = sorted(range(count), key=lambda at: (params_list[at].l1 or 0, params_list[at].l2 or 0))
    fits = {
        at: fitter.fit(params_list[at], run.part(done / count, (done + 1) / count))
        for done, at in enumerate(reversed(order))
    }
    return [fits[at] for at in range(count)]


@dataclass(eq=False)
class _Fitter:
    objective: LinearObjective  # with no penalty
    settings: LinearParams
    start: Vector

    def fit(self, params: LinearParams, run: Run) -> tuple[LinearWeights, Outcome]:
        penalty, found = self._choose_and_solve(params, run)
        if not found.converged and found.iterations and params.tolerance != 0:
            run.note(
                f"The cost had not settled after {found.iterations:,} iterations. Raise "
                "max_iterations" + ("." if params.solver == "auto" else ', or use solver "auto".')
            )
        features = self.objective.data.legend.features
        linear, gradient = self.objective.weights(found.point), self.objective.table(found.gradient)
        if not params.intercept:
            linear = linear.through_origin(features)
        by_own_units = features.scale[:, None] * gradient[1:] + np.outer(
            features.offset, gradient[0]
        )
        return linear, Outcome(
            *penalty,
            params.intercept,
            float(found.cost),
            np.vstack([gradient[0], by_own_units]),
            found.iterations,
            found.converged,
        )

    def _choose_and_solve(self, params: LinearParams, run: Run) -> tuple[Penalty, Solution]:
        penalty = Penalty(params.l2 or 0.0, params.l1 or 0.0)
        choosing, rest = run.trial(0, _CHOOSING), run.part(_CHOOSING, 1)
        if params.max_iterations == 0:
            return penalty, self._solve(penalty, run)
        if params.l1 is None:
            penalty = Penalty(penalty.l2, choose_l1(self.objective, penalty.l2, choosing))
            run.note(f"l1 = {penalty.l1:g} was chosen by cross-validation.")
            return penalty, self._solve(penalty, rest)
        if params.l2 is not None or params.l1:
            return penalty, self._solve(penalty, run)
        reason = why_penalize(self.objective)
        if not reason and self.objective.loss != SQUARED:
            if found := self._unless_separable(run):
                return penalty, found
            reason = "some classes can be separated, or nearly, so unpenalised weights keep growing"
        if not reason:
            return penalty, self._solve(penalty, run)
        penalty = Penalty(l2=choose_l2(self._within_span.objective, choosing))
        run.note(f"l2 = {penalty.l2:g} was chosen by validation, because {reason}.")
        return penalty, self._solve(penalty, rest)

    def _unless_separable(self, run: Run) -> Solution | None:
        """The fit with no penalty, if it is finite. The test is itself the default fit."""
        trial = run.trial(0, 0)
        found = fit_unless_separable(self.objective, trial)
        if found is None:
            return None
        settings = self.settings
        tuned = (settings.max_iterations, settings.tolerance, settings.initial_weights)
        if settings.solver != "auto" or tuned != (None, None, None):
            return self._solve(Penalty(), run)
        for cost in trial.history.get("cost", []):
            run.report(1.0, cost)
        return found

    def _solve(self, penalty: Penalty, run: Run) -> Solution:
        settings, solver = self.settings, self.settings.solver
        objective = self.objective.penalized(penalty)
        if settings.max_iterations == 0:
            state = starting_state(objective.problem(), self.start)
            run.report(1.0, state.cost)
            return Solution(state.point, state.cost, state.gradient, 0, False)
        if solver == "normal_equation":
            return self._least_squares.fit(penalty, run)
        if solver == "auto":
            return self._fastest(penalty, run)
        return self._iterate(objective, solver, run)

    def _fastest(self, penalty: Penalty, run: Run) -> Solution:
        if not penalty.l1 and self.settings.initial_weights is None and self._span:
            return self._span.widen(self._within_span._fastest(penalty, run))
        if suits_gram(self.objective, penalty.l1 > 0):
            return self._least_squares.fit(penalty, run)
        return self._warm.fit(penalty, run)

    def _iterate(
        self, objective: LinearObjective, solver: Solver | Literal["sgd", "newton"], run: Run
    ) -> Solution:
        settings = self.settings
        most = settings.max_iterations or _DEFAULT_ITERATIONS.get(solver, MOST_ITERATIONS)
        tolerance = settings.tolerance
        if solver == "sgd":
            return fit_by_sgd(
                objective,
                run,
                start=self.start,
                max_iterations=most,
                tolerance=_SGD_TOLERANCE if tolerance is None else tolerance,
                learning_rate=settings.learning_rate,
                batch_size=settings.batch_size or 1,
                schedule=settings.schedule,
            )
        tolerance = _DEFAULT_TOLERANCE if tolerance is None else tolerance
        first = starting_state(objective.problem(), self.start)

        def traced(state: State) -> State:
            objective.trace(state.point, run)
            return state

        traced(first)
        if solver == "newton":
            steps = newton(objective, first)
            found = follow(map(traced, steps), first, run, most, tolerance, patience=1)
            return replace(found, point=balanced(objective, found.point))
        steps = iterates(objective.problem(), first, solver, most, settings.learning_rate)
        return follow(map(traced, steps), first, run, most, tolerance)

    @cached_property
    def _span(self) -> RowSpan | None:
        return RowSpan.of(self.objective)

    @cached_property
    def _within_span(self) -> "_Fitter":
        objective = (self._span or self).objective
        return _Fitter(objective, self.settings, objective.zeros())

    @cached_property
    def _least_squares(self) -> LeastSquares:
        data = self.objective.data
        return LeastSquares(
            data.sum(block_moments, with_target=True), self.settings.intercept, data
        )

    @cached_property
    def _warm(self) -> WarmSolver:
        settings = self.settings
        start = None if settings.initial_weights is None else self.start
        most = settings.max_iterations or MOST_ITERATIONS
        return WarmSolver(self.objective, start, settings.tolerance, most)


def _initial_point(objective: LinearObjective, settings: LinearParams) -> Vector:
    """`initial_weights` as a point on the prepared features."""
    if settings.initial_weights is None:
        return objective.zeros()
    features, outputs = objective.data.legend.features, objective.outputs
    intercept, table = settings.intercept, settings.initial_table(features, outputs)
    weights = table[int(intercept) :]
    with np.errstate(all="ignore"):
        first = table[0] + features.offset @ weights if intercept else np.zeros(outputs)
        return np.vstack([first, weights * features.scale[:, None]]).ravel()
