"""Fits a machine for each class, and the slope that turns their scores into probabilities."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from app.arrays import Mask, Matrix
from app.ml.calibration import calibration_folds, fit_slope
from app.ml.data import Data
from app.ml.run import Run
from app.ml.svm.machine import Machine, Solver
from app.ml.threads import parallel

# The worst error in a margin when all weights are 0.
_FIRST_ERROR = 2.0
# Held-out scores this close are good enough to fit a slope to.
_TRIAL_TOLERANCE = 0.05
_FEWEST_ROWS_FOR_THREADS = 1000


@dataclass(frozen=True)
class Training:
    solver: Solver
    c: float
    tolerance: float
    iterations: int

    def fit(self, data: Data, linear: bool, run: Run) -> tuple[list[Machine], float]:
        """The fit on all rows carries on from the last fold's, so calibration costs little."""
        target, y, weights = data.legend.target, data.y, data.weights
        classes = [target.positive] if target.binary else range(len(target.classes))
        signs, costs = [np.where(y == each, 1.0, -1.0) for each in classes], self.c * weights
        folds = calibration_folds(data, run.seed, linear)
        trials = [
            [Machine.untrained(each, fold_costs, data.width) for each in signs]
            for fold_costs in [costs * ~held for held in folds] or [costs]
        ]
        stage = len(folds) / (len(folds) + 0.5)
        if folds:
            everything = [machine for trial in trials for machine in trial]
            self._solve(everything, _TRIAL_TOLERANCE, run.trial(0.0, stage))
        scores = [_scores(trial, held) for trial, held in zip(trials, folds, strict=False)]
        machines = trials[-1]
        for machine in machines:
            machine.costs = costs
        self._solve(machines, self.tolerance, run.part(stage, 1.0))
        if not all(machine.converged for machine in machines):
            run.note(
                f"The SVM stopped after {self.iterations} iterations, short of its optimum. "
                "Scale the features, lower c or raise max_iterations."
            )
        scored = np.concatenate([np.flatnonzero(held) for held in folds] or [np.arange(len(y))])
        all_scores = np.concatenate(scores) if folds else _scores(machines, np.full(len(y), True))
        return machines, fit_slope(all_scores, y[scored], weights[scored], target.positive)

    def _solve(self, machines: list[Machine], tolerance: float, run: Run) -> None:
        """Take all machines forward together, so that this thread can report between steps."""
        solving = [self.solver.solve(each, tolerance, self.iterations) for each in machines]
        spread = parallel if len(machines[0].signs) >= _FEWEST_ROWS_FOR_THREADS else map
        done, whole_way = 0.0, math.log(_FIRST_ERROR / tolerance)
        while solving:
            errors = []
            for error in spread(_advance, solving):
                errors.append(error)
                run.report(done)
            solving = [each for each, error in zip(solving, errors, strict=True) if error >= 0]
            done = max(done, math.log(_FIRST_ERROR / max(*errors, tolerance)) / whole_way)
            run.report(done, sum(machine.objective for machine in machines))


def _advance(steps: Iterator[float]) -> float:
    """The error after one more step, or −1 if the solver has ended."""
    return next(steps, -1.0)


def _scores(machines: list[Machine], rows: Mask) -> Matrix:
    return np.column_stack([machine.scores[rows] + machine.intercept() for machine in machines])
