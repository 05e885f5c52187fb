"""The two costs of collaborative filtering, each with its ALS sweep and its gradient.

Ratings (Koren, Bell and Volinsky, 2009), with p and q the vectors and a and b the biases:

    ½ Σ_rated weight·(rating − p·q − a − b)² + l2/2·(‖p‖² + ‖q‖²) + bias_l2/2·(‖a‖² + ‖b‖²)

Interest (Hu, Koren and Volinsky, 2008), where every pair is also weak evidence of none:

    ½ Σ_seen weight·(target − p·q)² + BACKGROUND/2·Σ_all (p·q)² + l2/2·(‖p‖² + ‖q‖²)
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from math import hypot, prod

import numpy as np
import scipy

from app.arrays import Array, Matrix, Matrix32, Sparse, Vector
from app.ml.data import Block, Data
from app.ml.recommend.catalogue import Space
from app.ml.recommend.fitting import (
    Alternation,
    Factors,
    biased_penalty,
    pair_products,
    with_last_column,
)
from app.ml.recommend.ratings import Ratings
from app.ml.recommend.sweep import half_sweep, sharded
from app.ml.spill import pieces, release

BACKGROUND = 0.5
_STEPS = 2
_START_SPREAD = 0.1


def noise_level(ratings: Ratings, *sizes: Vector) -> float:
    """About the largest singular value of a random matrix whose entries are as large as the
    products of these.

    A penalty of `l2` removes every direction weaker than `l2`, so this is its natural unit.
    """
    users, items = np.count_nonzero(np.diff(ratings.starts)), np.count_nonzero(ratings.item_counts)
    length = hypot(*(np.linalg.norm(prod(own)) for own in pieces(*sizes)))
    return float(length * (users**-0.5 + items**-0.5))


@dataclass(frozen=True, eq=False)
class Factorisation(Alternation):
    """Both sides are learned. As parameters they are matrices with a row for each user or item."""

    factors: int

    @cached_property
    def by_item(self) -> Data:
        return sharded(self.ratings.transposed(), self.like)

    @property
    @abstractmethod
    def width(self) -> int: ...

    @abstractmethod
    def assembled(self, users: Array, items: Array, l2: float) -> Factors: ...

    @abstractmethod
    def gradients(self, users: Matrix, items: Matrix, l2: float) -> tuple[float, Matrix, Matrix]:
        """The cost, and its gradient in the users and in the items."""

    def random_vectors(self, count: int, random: np.random.Generator) -> Matrix32:
        vectors = _START_SPREAD * random.standard_normal((count, self.width), np.float32)
        vectors[:, self.factors :] = 0
        return vectors

    def start(self, random: np.random.Generator) -> Factors:
        items = np.zeros((self.ratings.item_count, self.width), np.float32)
        return self.assembled(self.random_vectors(self.ratings.user_count, random), items, 1.0)

    def revived(self, factors: Factors, random: np.random.Generator) -> Factors:
        # A direction that a large penalty has shrunk to nothing would hardly grow back.
        noise = self.random_vectors(len(factors.users), random)
        return replace(factors, users=factors.users + noise * np.float32(0.5))


@dataclass(frozen=True, eq=False)
class RatingFactorisation(Factorisation):
    """The last column holds a row's bias, which meets a column of ones on the other side."""

    bias_l2: float

    @property
    def width(self) -> int:
        return self.factors + 1

    def assembled(self, users: Array, items: Array, l2: float) -> Factors:
        penalty = biased_penalty(self.factors, l2, self.bias_l2)
        space = Space(with_last_column(items, 1), items[:, -1].copy(), penalty, self.factors)
        return Factors(space, users)

    def sweep(self, factors: Factors, l2: float) -> tuple[Factors, float]:
        users, penalty = factors.users, biased_penalty(self.factors, l2, self.bias_l2)
        items = with_last_column(factors.space.vectors, factors.space.offsets)
        fixed = (with_last_column(users, 1), users[:, -1].copy())
        items, _ = half_sweep(self.by_item, items, *fixed, penalty, _STEPS)
        factors, cost = self.solve_users(self.assembled(users, items, l2).space, users, _STEPS)
        return factors, cost + float(column_squares(items) @ penalty) / 2

    def gradients(self, users: Matrix, items: Matrix, l2: float) -> tuple[float, Matrix, Matrix]:
        # With [p, a, 1]·[q, 1, b] the biases are two more factors, whose ones stay fixed.
        left = np.insert(users, self.width, 1, axis=1)
        right = np.insert(items, self.factors, 1, axis=1)
        cost, to_left, to_right = _error_gradients(self.by_user, left, right)
        penalty = biased_penalty(self.factors, l2, self.bias_l2)
        return (
            cost + float((column_squares(users) + column_squares(items)) @ penalty) / 2,
            to_left[:, : self.width] + penalty * users,
            np.delete(to_right, self.factors, axis=1) + penalty * items,
        )


@dataclass(frozen=True, eq=False)
class InterestFactorisation(Factorisation):
    """Turning both sides alike changes no score, and makes the background a plain penalty."""

    @property
    def width(self) -> int:
        return self.factors

    def assembled(self, users: Array, items: Array, l2: float) -> Factors:
        strengths, axes = np.linalg.eigh(items.T @ items)
        penalty = BACKGROUND * np.maximum(strengths, 0).astype(np.float64) + l2
        space = Space(items @ axes, np.zeros(len(items), np.float32), penalty, self.factors)
        return Factors(space, users @ axes)

    def sweep(self, factors: Factors, l2: float) -> tuple[Factors, float]:
        mirrored = self.assembled(factors.space.vectors, factors.users, l2)
        users = mirrored.space
        fixed = (users.vectors, users.offsets, users.penalty)
        items, _ = half_sweep(self.by_item, mirrored.users, *fixed, _STEPS)
        turned = self.assembled(users.vectors, items, l2)
        factors, cost = self.solve_users(turned.space, turned.users, _STEPS)
        return factors, cost + l2 * column_squares(items).sum() / 2

    def gradients(self, users: Matrix, items: Matrix, l2: float) -> tuple[float, Matrix, Matrix]:
        cost, to_users, to_items = _error_gradients(self.by_user, users, items)
        user_gram, item_gram = users.T @ users, items.T @ items
        cost += BACKGROUND / 2 * np.vdot(user_gram, item_gram)
        return (
            cost + l2 / 2 * (user_gram.trace() + item_gram.trace()),
            to_users + BACKGROUND * users @ item_gram + l2 * users,
            to_items + BACKGROUND * items @ user_gram + l2 * items,
        )


def column_squares(vectors: Array) -> Vector:
    sums: Vector = np.einsum("ij,ij->j", vectors, vectors, dtype=np.float64)
    return sums


def _error_gradients(by_user: Data, users: Matrix, items: Matrix) -> tuple[float, Matrix, Matrix]:
    """½ Σ weight·(target − user·item)², and its gradients."""
    cost, to_users, to_items = 0.0, [], np.zeros_like(items)
    for own_cost, to_own_users, to_all_items in by_user.map(_block_gradients, users, items):
        cost += own_cost
        to_users.append(to_own_users)
        to_items += to_all_items
    return cost, np.concatenate(to_users), to_items


def _block_gradients(block: Block, users: Matrix, items: Matrix) -> tuple[float, Matrix, Matrix]:
    X: Sparse = block.X
    # A trial step may overflow; the solver then shortens or refuses it.
    with np.errstate(all="ignore"):
        owners = np.repeat(block.rows, np.diff(X.indptr))
        errors = pair_products(users, owners, items, X.indices) - block.y
        slopes = scipy.sparse.csr_array((block.weights * errors, X.indices, X.indptr), X.shape)
        found = float(slopes.data @ errors) / 2, slopes @ items, slopes.T @ users[block.rows]
    release(X.indices, block.y, block.weights)
    return found
