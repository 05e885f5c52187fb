"""Collaborative filtering by low-rank factorisation. app/ml/recommend/ holds the two costs."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from app.arrays import Matrix, Vector
from app.ml.data import Data
from app.ml.estimator import Shape
from app.ml.legend import Legend
from app.ml.optimize.solvers import LBFGS_MEMORY, minimize
from app.ml.recommend.catalogue import Scale
from app.ml.recommend.factorisation import (
    Factorisation,
    InterestFactorisation,
    RatingFactorisation,
    noise_level,
)
from app.ml.recommend.fitting import MOST_SWEEPS, SWEEP_TOLERANCE, Factors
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

# Values of `l2`, in units of the data's noise level.
_LADDER = 0.9 * 0.55 ** np.arange(9)
_UNTESTED_L2 = 0.25
_INTEREST_L2 = 0.5
# Popularity orders the list for a stranger, and fades as a user's own interest shows.
_POPULARITY_WEIGHT = 0.02
_RATINGS_FOR_HALF_TRUST = 10
_MOST_STEPS, _STEP_TOLERANCE = 500, 1e-5


class CollaborativeFilteringParams(RecommenderParams):
    """Recommends what people with a similar taste liked, from rows of user, item and rating.

    Without a `target`, each row is an event such as a click or a purchase. Every user and item
    gets a short vector, and their product, added to the mean and two biases, is the predicted
    rating. An item needs ratings before it can be recommended: see `content_based` for new ones.
    """

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"name": "collaborative_filtering", "user": "user", "item": "item"}]
        }
    )
    search_grid: ClassVar[dict[str, list[Any]]] = {"factors": [8, 32, 64]}

    name: Literal["collaborative_filtering"] = "collaborative_filtering"
    factors: int = Field(32, ge=1, le=512, description="The length of each vector.")
    l2: float | None = Field(
        None,
        ge=0,
        le=1e9,
        description="The penalty on the vectors, with ratings scaled to a deviation of 1. Left "
        "out, it is chosen by validation for ratings, and from the table's density for events.",
    )
    bias_l2: float = Field(
        3.0,
        ge=0,
        le=1e9,
        description="The penalty on the biases: each is shrunk as if by this many mean ratings.",
    )
    rank_by: Literal["interest", "rating"] = Field(
        "interest",
        description="What orders a list when there are ratings. `interest` also learns which "
        "items each user picks, which finds far more of what they go on to like. `rating` uses "
        "just the predicted rating, discounted for items with few ratings, and trains faster.",
    )
    solver: Literal["auto", "als", "gradient_descent", "conjugate_gradient", "lbfgs"] = Field(
        "auto",
        description="All minimise the same cost. `auto` is `als`, alternating least squares, "
        "which is much the fastest.",
    )
    learning_rate: float | None = Field(
        None, gt=0, description="For `gradient_descent`. Left out, each step's length is searched."
    )
    max_iterations: int | None = Field(
        None,
        ge=1,
        le=1_000_000,
        description=f"By default {MOST_SWEEPS} sweeps of `als`, or {_MOST_STEPS} other steps.",
    )
    tolerance: float | None = Field(
        None,
        ge=0,
        description="Stop once an iteration changes the cost by less than this share: by default "
        f"{SWEEP_TOLERANCE} for `als`, else {_STEP_TOLERANCE}.",
    )

    @model_validator(mode="after")
    def _rate_suits_solver(self) -> Self:
        if self.learning_rate is not None and self.solver != "gradient_descent":
            raise ValueError('`learning_rate` needs "solver": "gradient_descent"')
        return self

    def working_bytes(self, shape: Shape) -> float:
        # The numbers of users and items are not known yet: suppose one for every four ratings.
        copies = {"auto": 3, "als": 3, "lbfgs": 2 * LBFGS_MEMORY + 12}.get(self.solver, 12)
        return shape.rows * (BYTES_PER_RATING + copies * 8 * self.factors / 4)


@dataclass(frozen=True, eq=False)
class CollaborativeFiltering(Recommender[CollaborativeFilteringParams]):
    @classmethod
    def fit(cls, data: Data, params: CollaborativeFilteringParams, run: Run) -> Self:
        ratings = Ratings.of(data, run)
        scale = rating = interest = None
        if data.legend.target.name is None:
            interest, l2 = _fit_interest(interest_targets(ratings, None), data, params, run)
        else:
            scale = Scale.of(ratings.values)
            split = 0.7 if params.rank_by == "interest" else 1.0
            targets = rating_targets(ratings, scale)
            rating, l2 = _fit_ratings(targets, data, params, run.part(0, split))
            if params.rank_by == "interest":
                defaults = CollaborativeFilteringParams(factors=params.factors)
                targets = interest_targets(ratings, scale)
                interest, _ = _fit_interest(targets, data, defaults, run.trial(split, 1))
        counts = ratings.item_counts
        trust = counts / (counts + _RATINGS_FOR_HALF_TRUST)
        return cls.of(ratings, scale, rating, interest, trust, l2)

    def summary(self, legend: Legend) -> dict[str, Any]:
        factors = max(self.rating_users.shape[1] - 1, self.interest_users.shape[1])
        return super().summary(legend) | {"factors": factors}


def _fit_ratings(
    targets: Ratings, data: Data, params: CollaborativeFilteringParams, run: Run
) -> tuple[Factors, float]:
    problem = RatingFactorisation(targets, data, params.factors, params.bias_l2)
    if params.l2 is not None:
        return _solve(problem, problem.start(run.random()), params.l2, params, run), params.l2
    unit = noise_level(targets, targets.weights)
    l2, start = problem.choose_l2(unit * _LADDER, unit * _UNTESTED_L2, run.part(0, 0.6))
    return _solve(problem, start, l2, params, run.part(0.6, 1)), l2


def _fit_interest(
    targets: Ratings, data: Data, params: CollaborativeFilteringParams, run: Run
) -> tuple[Factors, float]:
    problem = InterestFactorisation(targets, data, params.factors)
    unit = noise_level(targets, targets.values, targets.weights)
    l2 = _INTEREST_L2 * unit if params.l2 is None else params.l2
    factors = _solve(problem, problem.start(run.random()), l2, params, run)
    return with_offsets(factors, _POPULARITY_WEIGHT * popularity(targets)), l2


def _solve(
    problem: Factorisation,
    start: Factors,
    l2: float,
    params: CollaborativeFilteringParams,
    run: Run,
) -> Factors:
    if params.solver == "auto" or params.solver == "als":
        tolerance = SWEEP_TOLERANCE if params.tolerance is None else params.tolerance
        return problem.settle(start, l2, run, params.max_iterations or MOST_SWEEPS, tolerance)

    def sides(point: Vector) -> tuple[Matrix, Matrix]:
        users, items = np.split(point.reshape(-1, problem.width), [len(start.users)])
        return users, items

    def objective(point: Vector) -> tuple[float, Vector]:
        cost, to_users, to_items = problem.gradients(*sides(point), l2)
        return cost, np.concatenate([to_users, to_items]).ravel()

    # A named solver does all the work itself, from small random vectors, as in the textbook.
    # Users and items without a rating start at zero, where nothing then moves them.
    rated = np.append(np.diff(problem.ratings.starts), problem.ratings.item_counts) > 0
    first = problem.random_vectors(len(rated), run.random()) * rated[:, None]
    solution = minimize(
        objective,
        first.astype(np.float64).ravel(),
        params.solver,
        run,
        max_iterations=params.max_iterations or _MOST_STEPS,
        tolerance=_STEP_TOLERANCE if params.tolerance is None else params.tolerance,
        learning_rate=params.learning_rate,
    )
    return problem.assembled(*sides(solution.point.astype(np.float32)), l2)
