"""Scoring, ranking and folding in, over plain arrays. Items are codes here, never ids.

A list is ordered by the chance that a user picks an item times the chance that they then like
it. Ratings alone tell only the second, and so would fill a list with well-liked obscurities.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from app.arrays import Array, Integers, Matrix32, Vector
from app.ml.stored import Stored
from app.tables.table import Label

# Makes the logistic curve about the chance of a rating above the mean, given an error of 0.8.
_LIKING_SLOPE = 1.7 / 0.8
# In deviations from the mean. A later rating beyond this would overflow float32.
_FARTHEST = 1e6
# Gives a vector with fewer ratings than entries one answer, even with no penalty.
LEAST_PENALTY = 1e-6
NO_ITEMS: Integers = np.empty(0, np.int64)
_TINY = np.float32(1e-30)


@dataclass(frozen=True, eq=False)
class Scale(Stored):
    """Ratings are fitted in standard units, so float32 and the defaults suit any scale."""

    mean: float
    spread: float
    lowest: float
    highest: float

    @classmethod
    def of(cls, ratings: Vector) -> Self:
        lowest, highest = float(ratings.min()), float(ratings.max())
        if lowest == highest:
            return cls(lowest, 1.0, lowest, highest)
        size = max(-lowest, highest)
        small = ratings / size  # squares of the ratings themselves might overflow
        return cls(float(small.mean()) * size, float(small.std()) * size, lowest, highest)

    def standard(self, ratings: Vector) -> Vector:
        reach = _FARTHEST * self.spread
        return (np.clip(ratings, self.mean - reach, self.mean + reach) - self.mean) / self.spread

    def rating(self, standard: Array) -> Vector:
        ratings = self.mean + self.spread * standard.astype(np.float64)
        return np.minimum(np.maximum(ratings, self.lowest), self.highest)


def as_interest(values: Vector, scale: Scale | None) -> tuple[Vector, Vector]:
    """Targets and weights: 1 for a rating from the mean up, or for events, surer with repeats."""
    if scale is None:
        return np.ones(len(values)), np.log2(1 + values)
    return (values >= scale.mean).astype(np.float64), np.ones(len(values))


@dataclass(frozen=True, eq=False)
class Space(Stored):
    """Items as vectors. A user is a vector too, and scores `offsets + vectors @ user`."""

    vectors: Matrix32  # (items, width); columns after the first `factors` are all ones
    offsets: Array  # (items,), float32
    penalty: Vector  # (width,), on the square of each entry of a user's vector
    factors: int

    def fold_in(self, items: Integers, targets: Vector, weights: Vector) -> Array:
        """The user who fits these targets best: a ridge regression on the items' vectors."""
        vectors = self.vectors[items].astype(np.float64)
        weighted = vectors.T * weights
        curvature = weighted @ vectors + np.diag(self.penalty + LEAST_PENALTY)
        user = np.linalg.solve(curvature, weighted @ (targets - self.offsets[items]))
        return user.astype(np.float32)

    def scores(self, user: Array, items: Integers | slice) -> Array:
        scores: Array = self.vectors[items] @ user
        scores += self.offsets[items]
        return scores

    def cosines(self, item: int) -> Array:
        direction = self.vectors[item, : self.factors] * self._inverse_lengths[item]
        cosines: Array = (self.vectors[:, : self.factors] @ direction) * self._inverse_lengths
        return cosines

    @cached_property
    def _inverse_lengths(self) -> Array:
        factors = self.vectors[:, : self.factors]
        inverses: Array = 1 / np.sqrt(np.einsum("ij,ij->i", factors, factors) + _TINY)
        return inverses


@dataclass(frozen=True, eq=False)
class Taste:
    """One user: what they gave, and their vector in each space that the catalogue has."""

    items: Integers
    values: Vector  # ratings in their own units, or numbers of events
    rating: Array
    interest: Array


@dataclass(frozen=True, eq=False)
class Catalogue(Stored):
    """All that is known of the items. It has at least one of the two spaces."""

    scale: Scale | None  # None for implicit feedback, and then so is `rating`
    rating: Space | None  # scores are ratings in standard units
    interest: Space | None  # scores are near 1 for what the user would pick, else near 0
    trust: Array  # (items,), float32, 0 to 1: how well an item is known. At 0 it is never listed

    def fold_in(self, items: Integers, values: Vector) -> Taste:
        """The taste of someone who gave these values to these distinct items, if to any."""
        rating = interest = np.empty(0, np.float32)
        if self.rating and self.scale:
            rating = self.rating.fold_in(items, self.scale.standard(values), np.ones(len(items)))
        if self.interest:
            interest = self.interest.fold_in(items, *as_interest(values, self.scale))
        return Taste(items, values, rating, interest)

    def top(
        self,
        taste: Taste,
        count: int,
        excluded: Integers = NO_ITEMS,
        candidates: Integers | None = None,
    ) -> tuple[Integers, Array]:
        """Items and their scores, best first, without those that the user already has."""
        picking = self._picking(taste)
        picking[taste.items] = picking[excluded] = -np.inf
        if candidates is None:
            # Liking is at most 1, so the likeliest picks set a bar that few others could reach.
            likeliest = best_of(picking, count)
            bar = (picking[likeliest] * self._liking(taste, likeliest)).min(initial=np.inf)
            candidates = np.flatnonzero(picking >= bar)
        scores = picking[candidates] * self._liking(taste, candidates)
        best = best_of(scores, count)
        return candidates[best], scores[best]

    def similar(self, item: int, count: int) -> tuple[Integers, Array]:
        """The nearest items by cosine, discounted where an item is little known."""
        spaces = [space for space in (self.rating, self.interest) if space]
        scores = sum(space.cosines(item) for space in spaces) * self.trust / len(spaces)
        scores[self._unlisted] = scores[item] = -np.inf
        best = best_of(scores, count)
        return best, scores[best]

    def _picking(self, taste: Taste) -> Array:
        if self.interest is None:
            picking = self.trust.copy()
        else:
            picking = self.interest.scores(taste.interest, slice(None))
            if self.rating:
                # A negative factor would turn the order of liking upside down.
                np.maximum(picking, self.interest.offsets, out=picking)
        picking[self._unlisted] = -np.inf
        return picking

    def _liking(self, taste: Taste, items: Integers) -> Array:
        if self.rating is None:
            return np.ones(len(items), np.float32)
        # Gathering many rows is slower than scoring them all.
        if len(items) > len(self.trust) // 8:
            standard = self.rating.scores(taste.rating, slice(None))[items]
        else:
            standard = self.rating.scores(taste.rating, items)
        liking: Array = 1 / (1 + np.exp(np.minimum(-_LIKING_SLOPE * standard, 60)))
        return liking

    @cached_property
    def _unlisted(self) -> Integers:
        return np.flatnonzero(self.trust == 0)


def best_of(scores: Array, count: int) -> Integers:
    """Positions of the highest finite scores, best first; of equals, the earliest."""
    # The maxima of `count` stretches are a bar that leaves little to sort.
    stretches = min(max(count, 64), len(scores))
    bar = np.finfo(scores.dtype).min
    if count <= stretches:
        peaks = np.maximum.reduceat(scores, np.arange(stretches) * len(scores) // stretches)
        bar = max(bar, np.sort(peaks)[-count])
    above = np.flatnonzero(scores >= bar)
    return above[np.argsort(-scores[above], kind="stable")[:count]]


class Recommends(Protocol):
    """What the endpoints need of a model, be it trained or live."""

    @property
    def catalogue(self) -> Catalogue: ...

    def taste_of(self, user: Label) -> Taste | None:
        """None for a user of whom nothing is known."""

    def item_code(self, item: Label) -> int | None:
        """None for an item of which nothing is known."""

    def item_id(self, code: int) -> Label: ...
