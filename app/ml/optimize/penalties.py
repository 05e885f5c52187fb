"""Whether a penalty is needed, and how much: cross-validation from strong to weak, warm-started."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import takewhile
from operator import add

import numpy as np

from app.arrays import Integers, Matrix
from app.ml.data import Block, Data
from app.ml.evaluate.splits import inner_folds
from app.ml.legend import Kind
from app.ml.moments import Moments, block_moments
from app.ml.optimize.least_squares import LeastSquares
from app.ml.optimize.line_search import Objective, State
from app.ml.optimize.losses import SQUARED
from app.ml.optimize.objective import LinearObjective, Penalty
from app.ml.optimize.second_order import Steps, WarmSolver
from app.ml.optimize.solvers import Solution, overflow
from app.ml.run import Run

_FOLDS = 5
# Further folds of a large table would cost time and hardly change the choice.
_ENOUGH_HELD_ROWS = 3000
_ENOUGH_WORK = 1e7
_TRIAL_ITERATIONS = 100
# As multiples of a row's mean squared length.
_L2_GRID = np.geomspace(30, 1e-4, 12)
# As shares of the least l1 that makes every weight zero.
_L1_GRID = np.geomspace(1, 1e-4, 41)
# A weaker penalty must gain this share of the held-out loss, or of all that was gained if less.
_NEGLIGIBLE_GAIN = 0.002
# The walk ends after this many penalties that are no better.
_L2_PATIENCE, _L1_PATIENCE = 1, 6
# A fit that takes more steps is taken to have no end; sooner where there are few rows per weight.
_ENDLESS_STEPS, _ENDLESS_STEPS_IF_FEW_ROWS = 200, 40
_FEWEST_TO_DRIFT = 6
# In log odds: a step's move of one score, and that score's standard error.
_DRIFT, _ENDLESS_ERROR = 0.1, 100.0
_WIDEST_GRAM = 2000
_ALWAYS_NARROW = 300
_WIDEST_SPARSE = 1000
_FEWEST_MANY_VALUES = 30
_ROWS_PER_WEIGHT = 10


def suits_gram(objective: LinearObjective, with_l1: bool) -> bool:
    """Whether XᵀX is a quicker way to the optimum than passes over the rows."""
    data = objective.data
    widest = _WIDEST_SPARSE if data.sparse else _WIDEST_GRAM
    long_enough = with_l1 or data.width <= max(data.count, _ALWAYS_NARROW)
    return objective.loss == SQUARED and data.width <= widest and long_enough


def why_penalize(objective: LinearObjective) -> str | None:
    """What can be seen, before any fit, to leave an unpenalised model without one good answer."""
    data = objective.data
    kinds = data.legend.features.kinds
    indicators = kinds == Kind.INDICATOR
    if (kinds == Kind.WORD).any():
        return "the features include text"
    if (
        data.width + objective.intercept > data.count
        or (data.sparse and data.width > _WIDEST_SPARSE)
        or indicators.sum() > max(data.count / _ROWS_PER_WEIGHT, _FEWEST_MANY_VALUES)
    ):
        return "there are many features for so few rows"
    if objective.loss != SQUARED and indicators.any():
        counts = data.sum(_sums_by_class, len(data.legend.target.classes))[indicators]
        if ((counts == 0).any(axis=1) & counts.any(axis=1)).any():
            return "some value of a category rules a class out"
    return None


def _sums_by_class(block: Block, classes: int) -> Matrix:
    sums: Matrix = block.X.T @ ((block.y[:, None] == np.arange(classes)) * block.weights[:, None])
    return sums


def fit_unless_separable(objective: LinearObjective, run: Run) -> Solution | None:
    """The fit with no penalty, or None if some weights would grow without end."""
    count = objective.data.count
    # A row on the wrong side costs at least ln 2, so a lower total proves separation.
    proof = np.log(2) * objective.data.totals.lightest / objective.total_weight
    latest: deque[State] = deque(maxlen=2)

    def watch(steps: Steps) -> Steps:
        for state in takewhile(lambda _: not latest or latest[-1].cost >= proof, steps):
            latest.append(state)
            yield state

    few_rows = count < _ROWS_PER_WEIGHT * len(objective.zeros())
    most = _ENDLESS_STEPS_IF_FEW_ROWS if few_rows else _ENDLESS_STEPS
    found = WarmSolver(objective, max_iterations=most).fit(Penalty(), run, watch)
    if found.cost < proof or not found.converged:
        return None
    if found.iterations < _FEWEST_TO_DRIFT:
        return found
    # Where only some rows separate, their scores keep moving while the cost stands still. The
    # move over the root of twice the gain in likelihood is a floor on a score's standard error.
    before, after = latest
    move = max(objective.data.map(_largest_score, objective.table(after.point - before.point)))
    gain = (before.cost - after.cost) * count
    return None if move > max(_DRIFT, _ENDLESS_ERROR * np.sqrt(2 * gain)) else found


def _largest_score(block: Block, table: Matrix) -> float:
    return float(np.abs(block.X @ table[1:] + table[0]).max())


def choose_l2(objective: LinearObjective, run: Run) -> float:
    with np.errstate(all="ignore"):
        length = objective.data.sum(_squared_spread) / objective.data.count
    if not np.isfinite(length):
        raise overflow()
    unit = length * objective.total_weight / objective.data.count if length > 0 else 1.0
    candidates = [Penalty(l2=_rounded(l2)) for l2 in unit * _L2_GRID]
    return _best(objective, candidates, _L2_PATIENCE, run).l2


def choose_l1(objective: LinearObjective, l2: float, run: Run) -> float:
    flat = objective.zeros()
    flat[0] = objective.data.totals.target / objective.total_weight * objective.intercept
    strongest = np.abs(objective(flat)[1][1:]).max(initial=0.0) * objective.total_weight
    if not np.isfinite(strongest):
        raise overflow()
    candidates = [Penalty(l2, _rounded(l1)) for l1 in (strongest or 1.0) * 1.01 * _L1_GRID]
    return _best(objective, candidates, _L1_PATIENCE, run).l1


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def _squared_spread(block: Block) -> float:
    X = block.X
    values = (X - X.mean(axis=0)).ravel() if isinstance(X, np.ndarray) else X.data
    return float(np.vdot(values, values))


@dataclass(frozen=True)
class _Fold:
    solver: LeastSquares | WarmSolver
    held: Objective
    held_weight: float

    def loss(self, penalty: Penalty, total_weight: float, run: Run) -> float:
        # The same l1 per row keeps the same features.
        scaled = Penalty(penalty.l2, penalty.l1 * (1 - self.held_weight / total_weight))
        return self.held(self.solver.fit(scaled, run).point)[0] * self.held_weight


def _best(
    objective: LinearObjective, candidates: Sequence[Penalty], patience: int, run: Run
) -> Penalty:
    folds = _folds(objective, candidates[0].l1 > 0, run.seed)
    if not folds:
        return candidates[len(candidates) // 2]
    losses: list[float] = []
    for index, penalty in enumerate(candidates):
        trial = run.trial(index / len(candidates), (index + 1) / len(candidates))
        losses.append(sum(fold.loss(penalty, objective.total_weight, trial) for fold in folds))
        least = min(losses)
        good_enough = least + _NEGLIGIBLE_GAIN * min(least, losses[0] - least)
        best = next(at for at, loss in enumerate(losses) if not loss > good_enough)
        # Strong penalties all give nearly the same flat model, so an early rise means little.
        if index - best >= patience and index >= len(candidates) // 3:
            break
    return candidates[best]


def _folds(objective: LinearObjective, with_l1: bool, seed: int) -> list[_Fold]:
    data = objective.data
    numbers = inner_folds(data, _FOLDS, seed)
    counted = numbers[data.per_row(lambda block: block.weights > 0)]
    usable = [fold for fold in range(_FOLDS) if 0 < np.sum(counted == fold) < len(counted)]
    if suits_gram(objective, with_l1):
        parts = [_moments_of(data, numbers, fold) for fold in usable]
        return [
            _Fold(
                LeastSquares(reduce(add, parts[:index] + parts[index + 1 :]), objective.intercept),
                LeastSquares(held, objective.intercept),
                held.weight,
            )
            for index, held in enumerate(parts)
        ]
    folds = []
    enough = min(_ENOUGH_HELD_ROWS * _FOLDS / data.count, _ENOUGH_WORK / WarmSolver(objective).work)
    for fold in usable[: int(np.ceil(enough))]:
        training = replace(objective, data=data.counting_only(numbers != fold))
        solver = WarmSolver(training, max_iterations=_TRIAL_ITERATIONS, trial=True)
        held = replace(objective, data=data.subset(numbers == fold))
        folds.append(_Fold(solver, held, held.total_weight))
    return folds


def _moments_of(data: Data, numbers: Integers, fold: int) -> Moments:
    return data.subset(numbers == fold).sum(block_moments, with_target=True)
