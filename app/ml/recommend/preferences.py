"""Content-based ratings: the items' vectors x are given, and each user's preferences p are learned.

    ½ Σ_rated weight·(rating − (g + p)·x − a − b)² + l2/2·‖p‖² + penalties on g, a and b

g is the preference that all users share, and so what a stranger starts from. a and b are the
biases of user and item; an item that nobody has rated has none, and is judged by x alone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.arrays import Array, Matrix32, Vector
from app.ml.data import Data
from app.ml.recommend.catalogue import LEAST_PENALTY, Space
from app.ml.recommend.factorisation import BACKGROUND, column_squares
from app.ml.recommend.fitting import Alternation, Factors, biased_penalty, residuals
from app.ml.recommend.ratings import Ratings
from app.ml.recommend.sweep import half_sweep, sharded

_LEAST_USER_BIAS_L2 = 3.0
# Heavy, so that a few rave ratings do not lift an item above the well known and the new.
_LEAST_ITEM_BIAS_L2 = 10.0
_MOST_SHARED_L2 = 1.0
_STEPS = 6


@dataclass(frozen=True, eq=False)
class Preferences(Alternation):
    vectors: Matrix32  # for each item its features, then a 1

    def start(self, random: np.random.Generator) -> Factors:
        users = np.zeros((self.ratings.user_count, self.vectors.shape[1]), np.float32)
        space = self._space(np.zeros(len(self.vectors)), 1.0, _LEAST_USER_BIAS_L2)
        return Factors(space, users)

    def sweep(self, factors: Factors, l2: float) -> tuple[Factors, float]:
        errors = residuals(factors, self.ratings)
        # A bias's penalty is the variance of the noise over that of such biases.
        noise = float(self.ratings.weights @ errors**2 / (self._counts.sum() or 1.0))
        user_l2 = max(noise / self._user_variance, _LEAST_USER_BIAS_L2)
        item_l2 = max(noise / self._item_variance, _LEAST_ITEM_BIAS_L2)
        # Were g dearer than p, every user would keep a copy of it and strangers would get none.
        shared_l2 = min(l2 + LEAST_PENALTY, _MOST_SHARED_L2)
        offsets, penalty = self._offsets(factors.space.offsets, errors, shared_l2, item_l2)
        factors, cost = self.solve_users(self._space(offsets, l2, user_l2), factors.users, _STEPS)
        return factors, cost + penalty

    @cached_property
    def _user_variance(self) -> float:
        return variance_of_means(self.ratings.users, self.ratings.values, self.ratings.weights)

    @cached_property
    def _item_variance(self) -> float:
        """Of what the items' features leave unexplained."""
        ratings = self.ratings
        sums = ratings.per_item(ratings.weights * ratings.values)
        shared = self._shared(sums, _MOST_SHARED_L2, _LEAST_ITEM_BIAS_L2)
        left = ratings.values - (self.vectors @ shared)[ratings.items]
        return variance_of_means(ratings.items, left, ratings.weights)

    @cached_property
    def _counts(self) -> Vector:
        return self.ratings.per_item(self.ratings.weights)

    def _space(self, offsets: Vector, l2: float, bias_l2: float) -> Space:
        features = self.vectors.shape[1] - 1
        penalty = biased_penalty(features, l2, bias_l2)
        return Space(self.vectors, offsets.astype(np.float32), penalty, features)

    def _offsets(
        self, before: Array, errors: Vector, shared_l2: float, bias_l2: float
    ) -> tuple[Vector, float]:
        """The best g·x + b for each item, and the penalty on g and b."""
        ratings, counts = self.ratings, self._counts
        sums = ratings.per_item(ratings.weights * errors) + counts * before
        shared = self._shared(sums, shared_l2, bias_l2)
        explained = self.vectors @ shared
        biases = (sums - counts * explained) / (counts + bias_l2)
        penalty = (shared_l2 * shared @ shared + bias_l2 * biases @ biases) / 2
        return explained + biases, float(penalty)

    def _shared(self, sums: Vector, shared_l2: float, bias_l2: float) -> Vector:
        """With each b at its best for a given g, what is left is a weighted ridge regression."""
        vectors, left_over = self.vectors, bias_l2 / (self._counts + bias_l2)
        curvature = (vectors.T * (self._counts * left_over)) @ vectors
        curvature += shared_l2 * np.eye(len(curvature))
        return np.linalg.solve(curvature, (sums * left_over) @ vectors).astype(np.float64)


def variance_of_means(groups: Array, values: Vector, weights: Vector) -> float:
    """Of the groups' true means about 0, by analysis of variance; infinite if it cannot be told."""
    counts, sums = np.bincount(groups, weights), np.bincount(groups, weights * values)
    counts, sums = counts[counts > 0], sums[counts > 0]
    between, freedom = sums @ (sums / counts), np.count_nonzero(weights) - len(counts)
    within = weights @ values**2 - between
    if not (freedom and within > 0):
        return np.inf
    chance = within / freedom
    # One standard error more, so that a few groups never rule biases out.
    excess = max(between / len(counts) - chance, 0.0) + chance * (2 / len(counts)) ** 0.5
    return float(excess / counts.mean())


def fit_interests(
    targets: Ratings, like: Data, vectors: Matrix32, l2: float
) -> tuple[Factors, float]:
    """For events: the cost of interest in factorisation.py, with the items' vectors fixed.

    Their columns are at right angles, so the background is already a plain penalty.
    """
    penalty = BACKGROUND * column_squares(vectors) + l2
    space = Space(vectors, np.zeros(len(vectors), np.float32), penalty, len(penalty) - 1)
    start = np.zeros((targets.user_count, len(penalty)), np.float32)
    fixed = (vectors, space.offsets, penalty)
    users, cost = half_sweep(sharded(targets, like), start, *fixed, 2 * _STEPS)
    return Factors(space, users), cost
