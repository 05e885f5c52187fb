"""The dual problem for any kernel, solved a working set at a time (Joachims, 1999).

Within a set, SMO moves the pair that promises most (Fan, Chen and Lin, 2005). Rows that have
settled at a bound are set aside and catch up later. Memory grows only with the number of rows.

A row's residual, sign − score, is the intercept that would put it on its margin. At the optimum
no row whose score could rise has a greater residual than a row whose score could fall.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from app.arrays import Design, Integers, Mask, Matrix, Vector
from app.ml.kernel import kernel, vector_kernel
from app.ml.run import Run
from app.ml.svm.machine import Machine
from app.ml.svm.similarity import Similarity
from app.ml.threads import parallel

# Up to this many rows the whole kernel matrix may be kept, for all classes and folds to share.
MOST_ROWS_KEPT = 5000
# One machine on narrow rows works out what it needs faster than that matrix can be filled.
_MOST_ROWS_ALWAYS_KEPT = 2000
_MOST_NARROW_CELLS = 64
_WORKING_SET = 768
_STRIPE_ROWS = 128
_FEWEST_ROWS_FOR_THREADS = 400
_MOST_PAIRS = 10_000
# A part of the problem is solved until its error is this share of the whole's.
_PART_TOLERANCE = 0.1
# The unsettled rows go further, since it is dear to bring all the others up to date.
_SHRUNK_TOLERANCE = 0.01
_SHARE_WORTH_SHRINKING = 0.6
_LEAST_CURVATURE = 1e-12


@dataclass(frozen=True, eq=False)
class Decomposition:
    X: Design
    similarity: Similarity
    whole: Matrix | None

    @classmethod
    def of(cls, X: Design, similarity: Similarity, one_machine: bool, run: Run) -> Self:
        count = X.shape[0]
        cheap = one_machine and isinstance(X, np.ndarray) and X.shape[1] <= _MOST_NARROW_CELLS
        if count > (_MOST_ROWS_ALWAYS_KEPT if cheap else MOST_ROWS_KEPT):
            return cls(X, similarity, None)
        return cls(X, similarity, _all_pairs(X, similarity, run))

    def solve(self, machine: Machine, tolerance: float, iterations: int) -> Iterator[float]:
        search = _Search(self, machine, iterations)
        yield from search.settle(np.arange(len(machine.signs)), self.X, tolerance)
        machine.converged = search.iterations_left > 0

    def among(self, rows: Integers) -> Matrix:
        if self.whole is None:
            return _all_pairs(self.X[rows], self.similarity, Run())
        if len(rows) == len(self.whole):
            return self.whole
        values = np.empty((len(rows), len(rows)), self.whole.dtype)
        _gather(self.whole, rows, values)
        return values

    def effect(self, rows: Integers, X: Design, moved: Integers, changes: Vector) -> Vector:
        """How the scores of `rows`, which are `X`, follow changes in the `moved` coefficients."""
        if self.whole is None:
            others = self.similarity.points(self.X[moved])
            return self.similarity.sums(X, others, changes[:, None].astype(X.dtype))[:, 0]
        effects = np.zeros(len(self.whole))
        _add_lines(self.whole, moved, changes, effects)
        return effects[rows]

    def part(self, X: Design, chosen: Mask) -> Design:
        """The chosen rows of `X`, as far as `effect` has any use for them."""
        return X[chosen] if self.whole is None else X


def _all_pairs(X: Design, similarity: Similarity, run: Run) -> Matrix:
    count = X.shape[0]
    whole = np.empty((count, count), X.dtype)

    def fill(start: int) -> int:
        stripe = slice(start, start + _STRIPE_ROWS)
        values = similarity.between(X[: stripe.stop], similarity.points(X[stripe]))
        whole[: stripe.stop, stripe], whole[stripe, : stripe.stop] = values, values.T
        return start

    starts = range(0, count, _STRIPE_ROWS)
    for start in (parallel if count >= _FEWEST_ROWS_FOR_THREADS else map)(fill, starts):
        run.report((start / count) ** 2)
    return whole


@dataclass(eq=False)
class _Search:
    problem: Decomposition
    machine: Machine
    iterations_left: int

    def settle(self, rows: Integers, X: Design, tolerance: float) -> Iterator[float]:
        """Optimise over `rows` alone, keeping only their scores up to date."""
        machine = self.machine
        rising, falling = np.empty(len(rows)), np.empty(len(rows))
        recent = np.empty(0, np.int64)
        while self.iterations_left:
            state = machine.signs, machine.costs, machine.alphas, machine.scores
            highest, lowest = _residuals(rows, *state, rising, falling)
            error = highest - lowest
            if error < tolerance:
                return
            part_tolerance, before = max(tolerance, error * _PART_TOLERANCE), machine.alphas[rows]
            unsettled = (rising >= lowest) | (falling <= highest)
            if _WORKING_SET < unsettled.sum() < _SHARE_WORTH_SHRINKING * len(rows):
                inner = self.problem.part(X, unsettled)
                inner_tolerance = max(tolerance, error * _SHRUNK_TOLERANCE)
                yield from self.settle(rows[unsettled], inner, inner_tolerance)
                behind = rows[~unsettled], self.problem.part(X, ~unsettled)
            else:
                chosen = _working_set(rising, falling, recent)
                whole_problem = len(chosen) == len(rows)
                self._optimise(rows[chosen], tolerance if whole_problem else part_tolerance)
                alphas = machine.alphas[rows[chosen]]
                free = (alphas > 0) & (alphas < machine.costs[rows[chosen]])
                recent = np.setdiff1d(chosen[free], recent, assume_unique=True)
                behind = rows, X
            changes = (machine.alphas[rows] - before) * machine.signs[rows]
            moved = np.flatnonzero(changes)
            for start in range(0, len(moved), _WORKING_SET):
                some = moved[start : start + _WORKING_SET]
                machine.scores[behind[0]] += self.problem.effect(*behind, rows[some], changes[some])
                yield error

    def _optimise(self, rows: Integers, tolerance: float) -> None:
        machine = self.machine
        signs, costs = machine.signs[rows], machine.costs[rows]
        coefficients = machine.alphas[rows] * signs
        least, most = np.minimum(costs * signs, 0.0), np.maximum(costs * signs, 0.0)
        residuals, similarities = signs - machine.scores[rows], self.problem.among(rows)
        machine.objective -= _smo(similarities, least, most, coefficients, residuals, tolerance)
        machine.alphas[rows] = np.abs(coefficients)
        self.iterations_left -= 1


def _working_set(rising: Vector, falling: Vector, recent: Integers) -> Integers:
    """The worst rows on either side, and some free ones of the last set, against zigzagging."""
    if len(rising) <= _WORKING_SET:
        return np.arange(len(rising))
    kept = recent[: _WORKING_SET // 2]
    side = (_WORKING_SET - len(kept)) // 2
    worst = np.argpartition(-rising, side)[:side], np.argpartition(falling, side)[:side]
    return np.unique(np.concatenate([kept, *worst]))


@kernel
def _residuals(
    rows: Integers,
    signs: Vector,
    costs: Vector,
    alphas: Vector,
    scores: Vector,
    rising: Vector,
    falling: Vector,
) -> tuple[float, float]:
    """Fill in the residuals of rows that can move each way, and return the two extremes."""
    highest, lowest = -np.inf, np.inf
    for place in range(len(rows)):
        row = rows[place]
        residual = signs[row] - scores[row]
        can_grow, can_shrink = alphas[row] < costs[row], alphas[row] > 0.0
        rising[place] = residual if (can_grow if signs[row] > 0 else can_shrink) else -np.inf
        falling[place] = residual if (can_shrink if signs[row] > 0 else can_grow) else np.inf
        highest, lowest = max(highest, rising[place]), min(lowest, falling[place])
    return highest, lowest


@kernel
def _smo(
    similarities: Matrix,
    least: Vector,
    most: Vector,
    coefficients: Vector,
    residuals: Vector,
    tolerance: float,
) -> float:
    """Trade between pairs of coefficients (sign times alpha); return the objective's fall."""
    count, fall = len(residuals), 0.0
    diagonal, merits = np.empty(count), np.empty(count)
    for row in range(count):
        diagonal[row] = similarities[row, row]
    for _ in range(_MOST_PAIRS):
        up, highest = 0, -np.inf
        for row in range(count):
            merits[row] = residuals[row] if coefficients[row] < most[row] else -np.inf
        for row in range(count):
            if merits[row] > highest:
                up, highest = row, merits[row]
        line, own, errors = similarities[up], diagonal[up], 0
        for row in range(count):
            gap = highest - residuals[row] if coefficients[row] > least[row] else 0.0
            errors += gap >= tolerance
            merits[row] = (
                gap * abs(gap) / max(own + diagonal[row] - 2 * line[row], _LEAST_CURVATURE)
            )
        if not errors:
            break
        down, best = 0, -np.inf
        for row in range(count):
            if merits[row] > best:
                down, best = row, merits[row]
        gap = highest - residuals[down]
        curvature = max(own + diagonal[down] - 2 * line[down], _LEAST_CURVATURE)
        headroom, legroom = most[up] - coefficients[up], coefficients[down] - least[down]
        step = min(gap / curvature, headroom, legroom)
        coefficients[up] = most[up] if step == headroom else coefficients[up] + step
        coefficients[down] = least[down] if step == legroom else coefficients[down] - step
        fall += step * (gap - step * curvature / 2)
        other_line = similarities[down]
        for row in range(count):
            residuals[row] -= step * (line[row] - other_line[row])
    return fall


@kernel
def _gather(whole: Matrix, rows: Integers, values: Matrix) -> None:
    for first in range(len(rows)):
        line = whole[rows[first]]
        for second in range(len(rows)):
            values[first, second] = line[np.uint64(rows[second])]


@vector_kernel
def _add_lines(whole: Matrix, rows: Integers, factors: Vector, total: Vector) -> None:
    for place in range(len(rows)):
        line, factor = whole[rows[place]], factors[place]
        for column in range(len(total)):
            total[column] += factor * line[column]
