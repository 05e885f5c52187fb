"""Content-based recommendation: for each user, a ridge regression on the items' features."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field

from app.arrays import Matrix32
from app.ml.data import Data
from app.ml.estimator import Shape
from app.ml.legend import Legend
from app.ml.recommend.catalogue import Scale
from app.ml.recommend.fitting import Factors
from app.ml.recommend.item_features import item_vectors, with_described_items
from app.ml.recommend.preferences import Preferences, fit_interests
from app.ml.recommend.ratings import Ratings
from app.ml.recommend.recommender import (
    BYTES_PER_RATING,
    Recommender,
    RecommenderParams,
    interest_targets,
    popularity,
    rating_targets,
    with_offsets,
)
from app.ml.run import Run
from app.tables.table import Table

_LADDER = 30 * 0.35 ** np.arange(9)
_UNTESTED_L2 = 0.3
# Just enough to order a stranger's list and to break ties, so that new items are not buried.
_POPULARITY_WEIGHT = 0.001


class ContentBasedParams(RecommenderParams):
    """Recommends items like those that a user liked, including items that nobody has rated yet.

    It trains on rows of user, item and rating (or without a `target`, on events such as clicks),
    and learns each user's preferences over a second dataset that describes the items. It sees no
    likeness that those features do not show: `collaborative_filtering` does better on items with
    many ratings.
    """

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"name": "content_based", "user": "user", "item": "item", "item_features": "items"}
            ]
        }
    )
    search_grid: ClassVar[dict[str, list[Any]]] = {"l2": [0.03, 0.3, 3, 30]}

    name: Literal["content_based"] = "content_based"
    item_features: str = Field(
        description="A dataset with a row for each item: its id, in the column named by `item` or "
        "else the first, and any numbers, categories, dates, text or vectors."
    )
    factors: int = Field(
        100, ge=1, le=512, description="More features than this are reduced to as many directions."
    )
    l2: float | None = Field(
        None,
        ge=0,
        le=1e9,
        description="The penalty on a user's departure from the preferences that all share. Left "
        f"out, it is chosen by validation for ratings, and is {_UNTESTED_L2} for events.",
    )

    def side_datasets(self) -> dict[str, str]:
        return {"item_features": self.item_features}

    def complete(self, table: Table, side_tables: Mapping[str, Table]) -> Table:
        return with_described_items(table, self.item, side_tables["item_features"])

    def working_bytes(self, shape: Shape) -> float:
        return shape.rows * (BYTES_PER_RATING + 3 * self.factors)


@dataclass(frozen=True, eq=False)
class ContentBased(Recommender[ContentBasedParams]):
    item_columns: list[str]

    @classmethod
    def fit(cls, data: Data, params: ContentBasedParams, run: Run) -> Self:
        ratings = Ratings.of(data, run)
        table, levels = data.side_tables["item_features"], data.legend.features.levels[1]
        early, run = run.part(0, 0.2), run.part(0.2, 1)
        vectors, described, columns = item_vectors(
            table, params.item, levels, params.factors, early
        )
        scale = rating = interest = None
        if data.legend.target.name is None:
            l2 = _UNTESTED_L2 if params.l2 is None else params.l2
            interest = _fit_events(interest_targets(ratings, None), data, vectors, l2, run)
        else:
            scale = Scale.of(ratings.values)
            problem = Preferences(rating_targets(ratings, scale), data, vectors)
            if params.l2 is None:
                l2, start = problem.choose_l2(_LADDER, _UNTESTED_L2, run.part(0, 0.6))
            else:
                l2, start = params.l2, problem.start(run.random())
            rating = problem.settle(start, l2, run.part(0.6, 1))
        trust = (described | (ratings.item_counts > 0)).astype(np.float64)
        return cls.of(ratings, scale, rating, interest, trust, l2, item_columns=columns)

    def summary(self, legend: Legend) -> dict[str, Any]:
        unrated = (self.item_counts == 0) & (self.catalogue.trust > 0)
        own = {"unrated_items": int(unrated.sum()), "item_features": self.item_columns}
        return super().summary(legend) | own


def _fit_events(targets: Ratings, data: Data, vectors: Matrix32, l2: float, run: Run) -> Factors:
    factors, cost = fit_interests(targets, data, vectors, l2)
    run.report(1, cost)
    shares, new = popularity(targets), targets.item_counts == 0
    shares[new] = shares[~new].mean()
    return with_offsets(factors, _POPULARITY_WEIGHT * shares)
