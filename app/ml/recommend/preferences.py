"""Content-based ratings: the items' vectors x are given, and each user's preferences p are learned.

    ½ Σ_rated weight·(rating − (g + p)·x − a − b)² + l2/2·‖p‖² + penalties on g, a and b

g is the preference that all users share, and so what a stranger starts from. a and b are the
biases of user and item; an item that nobody has rated has none, and is judged by x alone.
"""

from dataclasses import dataclass

import numpy as np

from app.arrays import Matrix32, Vector
from app.ml.data import Data
from app.ml.recommend.catalogue import LEAST_PENALTY, Space
from app.ml.recommend.factorisation import BACKGROUND, column_squares
from app.ml.recommend.fitting import Alternation, Factors, biased_penalty, residuals
from app.ml.recommend.ratings import Ratings
from app.ml.recommend.sweep import half_sweep, sharded

_USER_BIAS_L2 = 3.0
# Heavy, so that a few rave ratings do not lift an item above the well known and the new.
_ITEM_BIAS_L2 = 10.0
_MOST_SHARED_L2 = 1.0
_STEPS = 6


@dataclass(frozen=True, eq=False)
class Preferences(Alternation):
    vectors: Matrix32  # for each item its features, then a 1

    def start(self, random: np.random.Generator) -> Factors:
        users = np.zeros((self.ratings.user_count, self.vectors.shape[1]), np.float32)
        return Factors(self._space(np.zeros(len(self.vectors)), 1.0), users)

    def sweep(self, factors: Factors, l2: float) -> tuple[Factors, float]:
        # Were g dearer than p, every user would keep a copy of it and strangers would get none.
        offsets, penalty = self._offsets(factors, min(l2 + LEAST_PENALTY, _MOST_SHARED_L2))
        factors, cost = self.solve_users(self._space(offsets, l2), factors.users, _STEPS)
        return factors, cost + penalty

    def _space(self, offsets: Vector, l2: float) -> Space:
        features = self.vectors.shape[1] - 1
        penalty = biased_penalty(features, l2, _USER_BIAS_L2)
        return Space(self.vectors, offsets.astype(np.float32), penalty, features)

    def _offsets(self, factors: Factors, shared_l2: float) -> tuple[Vector, float]:
        """The best g·x + b for each item, and the penalty on g and b."""
        ratings, vectors = self.ratings, self.vectors
        counts = ratings.per_item(ratings.weights)
        sums = ratings.per_item(ratings.weights * residuals(factors, ratings))
        sums += counts * factors.space.offsets
        # With each b at its best for a given g, what is left is a weighted ridge regression.
        left_over = _ITEM_BIAS_L2 / (counts + _ITEM_BIAS_L2)
        curvature = (vectors.T * (counts * left_over)) @ vectors
        curvature += shared_l2 * np.eye(len(curvature))
        shared = np.linalg.solve(curvature, (sums * left_over) @ vectors)
        explained = vectors @ shared
        biases = (sums - counts * explained) / (counts + _ITEM_BIAS_L2)
        penalty = (shared_l2 * shared @ shared + _ITEM_BIAS_L2 * biases @ biases) / 2
        return explained + biases, float(penalty)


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
