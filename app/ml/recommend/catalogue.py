"""Scoring, ranking and folding in, over plain arrays. Items are codes here, never ids.

A list is ordered by the chance that a user picks an item times the chance that they then like
it. Ratings alone tell only the second, and so would fill a list with well-liked obscurities.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from app.arrays import Array, Integers, Mask, Matrix32, Vector
from app.ml.spill import pieces
from app.ml.stored import Stored
from app.tables.table import Label

# Makes the logistic curve about the chance of a rating above the mean, given an error of 0.8.
_LIKING_SLOPE = 1.7 / 0.8
# In deviations from the mean. A later rating beyond this would overflow float32.
_FARTHEST = 1e6
# Gives a vector with fewer ratings than entries one answer, even with no penalty.
LEAST_PENALTY = 1e-6
# The same, where vectors are so long that rounding would swallow that.
_ROUNDING_SHARE = 1e-12
NO_ITEMS: Integers = np.empty(0, np.int64)
_ITEMS_PER_LEADER = 64
_GREATEST_EXPONENT = 60
_ROUNDING_ROOM = 1.0001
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
        ends = np.array([(own.min(), own.max()) for (own,) in pieces(ratings)])
        lowest, highest = float(ends.min()), float(ends.max())
        if lowest == highest:
            return cls(lowest, 1.0, lowest, highest)
        size = max(-lowest, highest)  # squares of the ratings themselves might overflow
        mean = sum(float((own / size).sum()) for (own,) in pieces(ratings)) / len(ratings)
        squares = sum(float(np.square(own / size - mean).sum()) for (own,) in pieces(ratings))
        return cls(mean * size, (squares / len(ratings)) ** 0.5 * size, lowest, highest)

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
        gram = weighted @ vectors
        curvature = gram + np.diag(self.penalty + LEAST_PENALTY + _ROUNDING_SHARE * gram.diagonal())
        user = np.linalg.solve(curvature, weighted @ (targets - self.offsets[items]))
        return user.astype(np.float32)

    def scores(self, user: Array, items: Integers) -> Array:
        # Gathering many rows is slower than scoring them all.
        many = len(items) > len(self.vectors) // 4
        products = (self.vectors @ user)[items] if many else self.vectors[items] @ user
        scores: Array = products + self.offsets[items]
        return scores

    def ceilings(self, user: Array) -> Array:
        """For each item, a score that it cannot pass, by Cauchy and Schwarz."""
        factors, biases = user[: self.factors], user[self.factors :]
        ceilings: Array = self._lengths * (np.linalg.norm(factors) * _ROUNDING_ROOM)
        ceilings += self.offsets
        ceilings += np.abs(biases).sum() * _ROUNDING_ROOM
        return ceilings

    def cosines(self, item: int) -> Array:
        factors = self.vectors[:, : self.factors]
        cosines: Array = factors @ (factors[item] / self._lengths[item]) / self._lengths
        return cosines

    @cached_property
    def longest(self) -> Integers:
        return np.argsort(-self._lengths)

    @cached_property
    def _lengths(self) -> Array:
        factors = self.vectors[:, : self.factors]
        lengths: Array = np.sqrt(np.einsum("ij,ij->i", factors, factors) + _TINY)
        return lengths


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
        allowed = self.trust > 0
        allowed[taste.items] = allowed[excluded] = False
        if candidates is None:
            candidates = np.flatnonzero(self._within_reach(taste, count, allowed))
        else:
            candidates = candidates[allowed[candidates]]
        scores = self._scores(taste, candidates)
        best = best_of(scores, count)
        return candidates[best], scores[best]

    def similar(self, item: int, count: int) -> tuple[Integers, Array]:
        """The nearest items by cosine, discounted where an item is little known."""
        spaces = [space for space in (self.rating, self.interest) if space]
        scores = sum(space.cosines(item) for space in spaces) * self.trust / len(spaces)
        scores[self.trust == 0] = scores[item] = -np.inf
        best = best_of(scores, count)
        return best, scores[best]

    def _within_reach(self, taste: Taste, count: int, allowed: Mask) -> Mask:
        """The longest vectors set a bar that the long tail of short ones cannot reach."""
        if self.interest is None:
            return allowed
        leaders = self.interest.longest[: count + len(allowed) // _ITEMS_PER_LEADER]
        leaders = leaders[allowed[leaders]]
        if len(leaders) < count:
            return allowed
        bar = np.partition(self._scores(taste, leaders), -count)[-count]
        reaching: Mask = allowed & (self.interest.ceilings(taste.interest) >= bar)
        return reaching

    def _scores(self, taste: Taste, items: Integers) -> Array:
        scores = self.interest.scores(taste.interest, items) if self.interest else self.trust[items]
        if self.rating:
            if self.interest:
                # A negative factor would turn the order of liking upside down.
                scores = np.maximum(scores, self.interest.offsets[items])
            standard = self.rating.scores(taste.rating, items)
            scores /= 1 + np.exp(np.minimum(-_LIKING_SLOPE * standard, _GREATEST_EXPONENT))
        return scores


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
