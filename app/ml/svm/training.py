"""Fits the machines, and the slope that turns their scores into probabilities."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np
import scipy

from app.arrays import Array, Design, Mask, Matrix, Vector, dense
from app.ml.calibration import calibration_folds, fit_offsets, fit_slope
from app.ml.data import Block, Data
from app.ml.kernel import kernel
from app.ml.linear import LinearWeights
from app.ml.pairwise import Points
from app.ml.run import Run
from app.ml.svm.coordinates import CoordinateDescent
from app.ml.svm.decomposition import Decomposition
from app.ml.svm.expansion import Expansion
from app.ml.svm.joint import Joint
from app.ml.svm.machine import Machine, Solver
from app.ml.svm.newton import Newton, with_ones
from app.ml.svm.similarity import Similarity, SimilarityName
from app.ml.threads import parallel

# The worst error in a margin when all weights are 0.
_FIRST_ERROR = 2.0
_FEWEST_STEPS, _ROWS_PER_STEP = 50, 500
# Held-out scores this close are good enough to fit a slope to.
_TRIAL_TOLERANCE = 0.25
_FEWEST_ROWS_FOR_THREADS = 1000
_MOST_FEATURES_FOR_NEWTON = 300
_MOST_FEATURES_FOR_RELAY = 1200
# The joint fit costs the cube of its weights, and gains most where classes outnumber features.
_MOST_JOINT_WEIGHTS, _MOST_IF_CROWDED = 500, 2000
_FIRST_LEG = 20
# The last digits cost Newton's method only a few steps, so it goes further than asked.
_NEWTON_ACCURACY = 1e-3
_FINEST_TOLERANCE = 1e-9
_MOST_FILLED_FOR_SPARSE = 0.15


@dataclass(frozen=True)
class Trained:
    machines: list[Machine]
    slope: float
    offsets: Vector | None

    def intercepts(self) -> Vector:
        return np.array([machine.intercept() for machine in self.machines])


@dataclass(frozen=True)
class _AgainstRest:
    """A machine for each class, or for the positive one of two."""

    data: Data

    def untrained(self, costs: Vector) -> list[Machine]:
        target, y = self.data.legend.target, self.data.y
        classes = [target.positive] if target.binary else range(len(target.classes))
        signs = (np.where(y == each, 1.0, -1.0) for each in classes)
        return [Machine.untrained(each, costs, self.data.width) for each in signs]

    def scores(self, machines: list[Machine], rows: Mask) -> Matrix:
        return np.column_stack([machine.scores[rows] + machine.intercept() for machine in machines])


@dataclass(frozen=True)
class Training:
    c: float
    tolerance: float
    iterations: int

    def fit(self, solver: Solver, data: Data, run: Run) -> Trained:
        """The fit on all rows carries on from the last fold's, so calibration costs little."""
        target, y, weights = data.legend.target, data.y, data.weights
        scheme = solver if isinstance(solver, Joint) else _AgainstRest(data)
        costs = self.c * weights
        folds = calibration_folds(data, run.seed, linear=isinstance(solver, Newton))
        trials = [scheme.untrained(each) for each in [costs * ~held for held in folds] or [costs]]
        stage = len(folds) / (len(folds) + 0.5)
        if folds:
            everything = [machine for trial in trials for machine in trial]
            self._solve(solver, everything, _TRIAL_TOLERANCE, run.trial(0.0, stage))
        scores = [scheme.scores(trial, held) for trial, held in zip(trials, folds, strict=False)]
        machines = trials[-1]
        for machine, on_all_rows in zip(machines, scheme.untrained(costs), strict=True):
            machine.costs = on_all_rows.costs
        self._solve(solver, machines, self.tolerance, run.part(stage, 1.0))
        if not all(machine.converged for machine in machines):
            run.note(
                f"The SVM stopped after {self.iterations} iterations, short of its optimum. "
                "Scale the features, lower c or raise max_iterations."
            )
        scored = np.concatenate([np.flatnonzero(held) for held in folds] or [np.arange(len(y))])
        all_scores = np.concatenate(scores or [scheme.scores(machines, np.full(len(y), True))])
        evidence = all_scores, y[scored], weights[scored]
        slope = fit_slope(*evidence, target.positive)
        if target.binary or not weights[scored].any():
            return Trained(machines, slope, None)
        return Trained(machines, *fit_offsets(*evidence, slope))

    def _solve(self, solver: Solver, machines: list[Machine], tolerance: float, run: Run) -> None:
        """Take all machines forward together, so that this thread can report between steps."""
        solving = [solver.solve(each, tolerance, self.iterations) for each in machines]
        count = len(machines[0].signs)
        spread = parallel if count >= _FEWEST_ROWS_FOR_THREADS else map
        done, whole_way = 0.0, math.log(_FIRST_ERROR / tolerance)
        while solving:
            errors = []
            for error in spread(_advance, solving):
                errors.append(error)
                run.report(done)
            solving = [each for each, error in zip(solving, errors, strict=True) if error >= 0]
            # The error only starts to fall once most support vectors are found.
            creep = (1 - done) / (_FEWEST_STEPS + count / _ROWS_PER_STEP)
            done = max(done + creep, math.log(_FIRST_ERROR / max(*errors, tolerance)) / whole_way)
            run.report(done, sum(machine.objective for machine in machines))


@dataclass(frozen=True, eq=False)
class _Relay:
    """Coordinate descent is the faster on easy problems. Newton's method finishes the hard ones."""

    descent: CoordinateDescent

    @cached_property
    def _newton(self) -> Newton:
        return Newton.of(self.descent.points.X)

    def solve(self, machine: Machine, tolerance: float, iterations: int) -> Iterator[float]:
        yield from self.descent.solve(machine, tolerance, min(iterations, _FIRST_LEG))
        if not machine.converged and iterations > _FIRST_LEG:
            yield from self._newton.solve(machine, tolerance, iterations - _FIRST_LEG)


def fit_weights(
    X: Design, data: Data, training: Training, run: Run
) -> tuple[LinearWeights, Trained]:
    """`X` is a copy of the data's rows, which this may change."""
    centre = _centre(X)
    if data.width <= _MOST_FEATURES_FOR_NEWTON:
        tolerance = max(training.tolerance * _NEWTON_ACCURACY, _FINEST_TOLERANCE)
        training = replace(training, tolerance=tolerance)
    solver = _linear_solver(X, data, run)
    trained = training.fit(solver, data, run)
    if isinstance(solver, Joint):
        table = solver.table(trained.machines[0].weights)
        weights, intercepts = table[:-1], table[-1] - table[-1].mean()
    else:
        weights = np.column_stack([machine.weights for machine in trained.machines])
        intercepts = trained.intercepts()
    shift = 0.0 if centre is None else centre @ weights
    return LinearWeights(weights, intercepts - shift), trained


def _linear_solver(X: Design, data: Data, run: Run) -> Solver:
    if data.width > _MOST_FEATURES_FOR_NEWTON:
        descent = CoordinateDescent(Points(X), run)
        return _Relay(descent) if data.width <= _MOST_FEATURES_FOR_RELAY else descent
    classes = len(data.legend.target.classes)
    most = _MOST_IF_CROWDED if classes > data.width else _MOST_JOINT_WEIGHTS
    if classes > 2 and classes * (data.width + 1) <= most:
        return Joint(with_ones(X), classes, data.y.astype(np.int64))
    return Newton.of(X)


def fit_expansion(
    X: Design,
    data: Data,
    name: SimilarityName,
    sigma: float | None,
    degree: int,
    training: Training,
    run: Run,
) -> tuple[Expansion, Trained]:
    """`X` is a copy of the data's rows, which this may change."""
    centre = _centre(X) if name == "gaussian" else None
    similarity = Similarity.suited_to(X, name, sigma, degree)
    # A score sums up to one term for each row, and their errors add as random ones do.
    allowed_error = training.tolerance / (training.c * float(np.linalg.norm(data.weights)))
    problem = similarity.coarsened(X, allowed_error)
    solver = Decomposition.of(*problem, data.legend.target.binary, run.part(0.0, 0.1))
    trained = training.fit(solver, data, run.part(0.1, 1.0))
    signed = np.column_stack([machine.alphas * machine.signs for machine in trained.machines])
    used = signed.any(axis=1)
    expansion = Expansion(similarity, centre, X[used], signed[used], trained.intercepts())
    return expansion, trained


def _centre(X: Design) -> Vector | None:
    """Take the mean from dense rows, in place, and return it."""
    if not isinstance(X, np.ndarray):
        return None
    mean: Vector = X.mean(axis=0)
    X -= mean
    return mean


def rows_for_weights(data: Data) -> Design:
    """A copy of all rows, which is sparse if they are wide and mostly zero."""
    if not data.sparse and data.width > _MOST_FEATURES_FOR_NEWTON:
        parts = list(takewhile(lambda part: part is not None, data.map(_sparse_if_mostly_zero)))
        if len(parts) == len(data.shards):
            return scipy.sparse.vstack(parts, format="csr")
    return data.collect().X


def _sparse_if_mostly_zero(block: Block) -> Any:
    X = dense(block.X)
    room = int(_MOST_FILLED_FOR_SPARSE * X.size) + X.shape[1]
    parts = np.empty(room), np.empty(room, np.int32), np.zeros(len(X) + 1, np.int32)
    return scipy.sparse.csr_array(parts, shape=X.shape) if _compress(X, *parts) else None


@kernel
def _compress(X: Matrix, values: Vector, columns: Array, starts: Array) -> bool:
    """Fill in a CSR matrix, several times faster than SciPy, unless a row might not fit."""
    count = 0
    for row in range(len(X)):
        if count + X.shape[1] > len(values):
            return False
        for column in range(X.shape[1]):
            # A zero is overwritten by the next cell, which costs less than a branch.
            values[np.uint64(count)], columns[np.uint64(count)] = X[row, column], column
            count += X[row, column] != 0
        starts[row + 1] = count
    return True


def _advance(steps: Iterator[float]) -> float:
    """The error after one more step, or −1 if the solver has ended."""
    return next(steps, -1.0)
