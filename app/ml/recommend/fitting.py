"""What every alternating fit shares: sweeping until the cost settles, and choosing `l2`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from app.arrays import Array, Matrix32, Vector
from app.ml.data import Data
from app.ml.recommend.catalogue import Space
from app.ml.recommend.ratings import Ratings
from app.ml.recommend.sweep import half_sweep, sharded
from app.ml.run import Run

MOST_SWEEPS = 50
SWEEP_TOLERANCE = 1e-3
_PAIRS_AT_ONCE = 4096
_FEWEST_TO_VALIDATE = 200
_HELD_SHARE, _FEWEST_HELD, _MOST_HELD = 0.1, 50, 100_000
_SWEEPS_PER_RUNG = 3
_WORTHWHILE_GAIN = 1e-3


@dataclass(frozen=True, eq=False)
class Factors:
    """Items and users in one space."""

    space: Space
    users: Matrix32


def pair_products(left: Array, left_rows: Array, right: Array, right_rows: Array) -> Array:
    """The inner product of each pair of rows, in pieces that stay in cache."""
    products = np.empty(len(left_rows), left.dtype)
    for start in range(0, len(products), _PAIRS_AT_ONCE):
        piece = slice(start, start + _PAIRS_AT_ONCE)
        products[piece] = np.vecdot(left[left_rows[piece]], right[right_rows[piece]])
    return products


def with_last_column(vectors: Array, column: Array | float) -> Array:
    changed = vectors.copy()
    changed[:, -1] = column
    return changed


def biased_penalty(factors: int, l2: float, bias_l2: float) -> Vector:
    return np.append(np.full(factors, l2), bias_l2)


@dataclass(frozen=True, eq=False)
class Alternation(ABC):
    """A cost that is least squares in the users given the items, and the other way round."""

    ratings: Ratings  # whose values are the targets
    like: Data  # lends its executor

    @cached_property
    def by_user(self) -> Data:
        return sharded(self.ratings, self.like)

    @abstractmethod
    def start(self, random: np.random.Generator) -> Factors: ...

    @abstractmethod
    def sweep(self, factors: Factors, l2: float) -> tuple[Factors, float]:
        """Improve the items, then the users; give the cost that this reaches."""

    def revived(self, factors: Factors, random: np.random.Generator) -> Factors:
        """A start for a smaller `l2` than `factors` were fitted with."""
        return factors

    def solve_users(self, space: Space, users: Matrix32, steps: int) -> tuple[Factors, float]:
        arguments = (users, space.vectors, space.offsets, space.penalty, steps)
        users, cost = half_sweep(self.by_user, *arguments)
        return Factors(space, users), cost

    def settle(
        self,
        factors: Factors,
        l2: float,
        run: Run,
        most_sweeps: int = MOST_SWEEPS,
        tolerance: float = SWEEP_TOLERANCE,
    ) -> Factors:
        previous = np.inf
        for sweep in range(1, most_sweeps + 1):
            factors, cost = self.sweep(factors, l2)
            # Most fits end after a few sweeps, long before the limit.
            run.report(max(sweep / most_sweeps, sweep / (sweep + 4)), cost)
            if abs(previous - cost) <= tolerance * cost and tolerance > 0:
                break
            previous = cost
        return factors

    def choose_l2(self, ladder: Vector, untested: float, run: Run) -> tuple[float, Factors]:
        """Go down the ladder while held-out ratings gain by it. Also gives a start for the fit."""
        count, random = len(self.ratings.values), run.random()
        if count < _FEWEST_TO_VALIDATE:
            run.note(f"There are too few ratings to choose l2 by validation: it is {untested:.3g}.")
            return untested, self.start(random)
        held = min(max(round(count * _HELD_SHARE), _FEWEST_HELD), _MOST_HELD)
        rest, validation = self.ratings.split(np.sort(random.choice(count, held, replace=False)))
        trial = replace(self, ratings=rest)
        least_error, best = np.inf, (untested, self.start(random))
        for l2, factors in trial._path(best[1], ladder, run):
            error = _squared_error(factors, validation)
            if error >= least_error * (1 - _WORTHWHILE_GAIN):
                break
            least_error, best = error, (l2, factors)
        run.note(f"l2 = {best[0]:.3g} was chosen by validation.")
        return best

    def _path(self, factors: Factors, ladder: Vector, run: Run) -> Iterable[tuple[float, Factors]]:
        random = run.random(1)
        for rung, l2 in enumerate(ladder.tolist()):
            stage = run.trial(rung / len(ladder), (rung + 1) / len(ladder))
            factors = self.settle(self.revived(factors, random), l2, stage, _SWEEPS_PER_RUNG)
            yield l2, factors


def residuals(factors: Factors, ratings: Ratings) -> Vector:
    space = factors.space
    products = pair_products(factors.users, ratings.users, space.vectors, ratings.items)
    errors: Vector = ratings.values - products - space.offsets[ratings.items]
    return errors


def _squared_error(factors: Factors, ratings: Ratings) -> float:
    return float(ratings.weights @ residuals(factors, ratings) ** 2)
