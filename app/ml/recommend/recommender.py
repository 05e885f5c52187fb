"""The settings and the fitted value that both recommenders build on."""

from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
from pydantic import Field, model_validator

from app.arrays import Array, Design, Integers, Mask, Matrix32, Vector
from app.ml.data import Data
from app.ml.estimator import Estimator, Needs, Params, Prediction
from app.ml.legend import Legend
from app.ml.recommend.catalogue import NO_ITEMS, Catalogue, Scale, Taste, as_interest
from app.ml.recommend.fitting import Factors, pair_products
from app.ml.recommend.ranking import LIST_LENGTH, codes_of, liked_pairs, ranking_metrics
from app.ml.recommend.ratings import Ratings
from app.ml.spill import release
from app.ml.stored import readable
from app.tables.table import Column, Label

# The sorted copies of the ratings that a fit holds at once, where it has room for them.
BYTES_PER_RATING = 200


class RecommenderParams(Params):
    tasks = ("recommendation",)

    user: str = Field("user", description="The column of user ids: numbers or text.")
    item: str = Field("item", description="The column of item ids: numbers or text.")

    @model_validator(mode="after")
    def _two_columns(self) -> Self:
        if self.user == self.item:
            raise ValueError("`user` and `item` must name two different columns")
        return self

    def needs(self) -> Needs:
        return Needs(scale=False, sparse=False, ids=(self.user, self.item))


P = TypeVar("P", bound=RecommenderParams)


def rating_targets(ratings: Ratings, scale: Scale) -> Ratings:
    return ratings.with_values(scale.standard)


def interest_targets(ratings: Ratings, scale: Scale | None) -> Ratings:
    weighted = ratings.with_weights(lambda values, given: as_interest(values, scale)[1] * given)
    return weighted.with_values(lambda values: as_interest(values, scale)[0])


def popularity(interest: Ratings) -> Vector:
    """The share of users who took to each item, never quite 0."""
    shares: Vector = (interest.per_item(interest.values) + 1) / (interest.user_count + 2)
    return shares


def with_offsets(factors: Factors, offsets: Vector) -> Factors:
    return replace(factors, space=replace(factors.space, offsets=offsets.astype(np.float32)))


@dataclass(frozen=True, eq=False)
class Recommender(Estimator[P]):
    left_on_disk = ("items", "values")

    catalogue: Catalogue
    # A row for each user, with no columns where the catalogue lacks that space.
    rating_users: Matrix32
    interest_users: Matrix32
    # What user u gave is at `starts[u]:starts[u + 1]` of `items` and `values`.
    starts: Integers
    items: Array
    values: Vector
    item_counts: Integers
    l2: float

    @classmethod
    def of(
        cls,
        ratings: Ratings,
        scale: Scale | None,
        rating: Factors | None,
        interest: Factors | None,
        trust: Vector,
        l2: float,
        **more: Any,
    ) -> Self:
        absent = np.empty((ratings.user_count, 0), np.float32)
        rating_space, interest_space = (each.space if each else None for each in (rating, interest))
        return cls(
            Catalogue(scale, rating_space, interest_space, trust.astype(np.float32)),
            rating.users if rating else absent,
            interest.users if interest else absent,
            ratings.starts,
            ratings.items,
            ratings.values,
            ratings.item_counts,
            l2,
            **more,
        )

    def __getstate__(self) -> dict[str, Any]:
        """A cluster's workers only predict, which takes no ratings."""
        return {name: each for name, each in vars(self).items() if name not in self.left_on_disk}

    def taste_at(self, user: int) -> Taste:
        own = slice(self.starts[user], self.starts[user + 1])
        items, values = readable(self.items)[own], readable(self.values)[own]
        vectors = (self.rating_users[user], self.interest_users[user])
        taste = Taste(items.astype(np.int64), values.copy(), *vectors)
        release(items, values)
        return taste

    def predict(self, X: Design) -> Prediction:
        """What is unknown adds nothing: the mean and the known side's bias remain."""
        users, items = codes_of(X)
        scale, space = self.catalogue.scale, self.catalogue.rating or self.catalogue.interest
        assert space is not None
        vectors = self.rating_users if scale else self.interest_users
        scores = pair_products(vectors, users, space.vectors, items)
        if X.size and min(users.min(), items.min()) < 0:
            scores[items < 0] = vectors[users[items < 0], space.factors :].sum(axis=1)
            scores[users < 0] = 0
        scores += space.offsets[items] * (items >= 0)
        return Prediction(scale.rating(scores) if scale else scores.astype(np.float64))

    def details(self, X: Design, legend: Legend) -> dict[str, list[Any]]:
        users, items = codes_of(X)
        known: Mask = (users >= 0) & (self.starts[users + 1] > self.starts[users])
        known &= (items >= 0) & (self.catalogue.trust[items] > 0)
        return {"cold_start": (~known).tolist()}

    def metrics(self, data: Data, held_out: bool) -> dict[str, Any]:
        if not held_out:
            return {}
        users, items = liked_pairs(data, self.catalogue.scale, len(self.starts) - 1)
        return ranking_metrics(self.catalogue, self.taste_at, self.item_counts, users, items)

    def summary(self, legend: Legend) -> dict[str, Any]:
        scale = self.catalogue.scale
        stranger = self.catalogue.fold_in(NO_ITEMS, np.empty(0))
        starters = self.catalogue.top(stranger, LIST_LENGTH)[0]
        return {
            "feedback": "ratings" if scale else "implicit",
            "users": int(np.count_nonzero(np.diff(self.starts))),
            "items": int(np.count_nonzero(self.catalogue.trust)),
            "pairs": len(self.items),
            **({"mean_rating": scale.mean} if scale else {}),
            "l2": self.l2,
            "top_for_a_new_user": [legend.features.levels[1][code] for code in starters.tolist()],
        }


@dataclass(frozen=True)
class Named:
    """A trained recommender that speaks in ids. It satisfies `Recommends`."""

    recommender: Recommender[Any]
    users: Column
    items: Column

    @property
    def catalogue(self) -> Catalogue:
        return self.recommender.catalogue

    def taste_of(self, user: Label) -> Taste | None:
        code = self.users.code_of(user)
        taste = None if code is None else self.recommender.taste_at(code)
        return taste if taste and len(taste.items) else None

    def item_code(self, item: Label) -> int | None:
        code = self.items.code_of(item)
        return code if code is not None and self.catalogue.trust[code] > 0 else None

    def item_id(self, code: int) -> Label:
        return self.items.levels[code]
