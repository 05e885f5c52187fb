"""Recommenders against implicit, scikit-learn and cmfrec."""

from dataclasses import replace

import numpy as np
import scipy

from app.ml.algorithms.collaborative_filtering import (
    CollaborativeFiltering,
    CollaborativeFilteringParams,
)
from app.ml.algorithms.content_based import ContentBased, ContentBasedParams
from app.ml.data import Data
from app.ml.legend import Features, Target
from app.ml.run import Run
from app.tables.combine import table_of
from app.tables.table import Column
from benchmarks.harness import OURS, Case, Contender
from benchmarks.ratings import FACTORS, fit_implicit, made_up, movielens, split

SCORED_USERS = 1000


def prepared(data, ratings):
    levels = {side: list(range(count)) for side, count in enumerate(data.shape)}
    target = Target("recommendation", None if ratings is None else "rating")
    return Data.from_arrays(data.X, ratings, target, replace(Features.plain(2), levels=levels))


def fit(data, ratings, **settings):
    params = CollaborativeFilteringParams(factors=FACTORS, **settings)
    return CollaborativeFiltering.fit(prepared(data, ratings), params, Run())


def rmse(predicted, data):
    predicted = np.clip(predicted, data.ratings.min(), data.ratings.max())
    return float(np.sqrt(np.mean((predicted - data.held_ratings) ** 2)))


def our_error(model, data):
    return rmse(model.predict(data.held_pairs.astype(np.float64)).values, data)


def rating_case(name, make_data, l2, sweeps):
    """Both get the same cost, a good penalty, and as many sweeps as the error needs to settle."""

    def ours(data):
        return fit(data, data.ratings, l2=l2, max_iterations=sweeps, rank_by="rating")

    def cmfrec(data):
        from cmfrec import CMF

        penalties = np.array([3, 3, *[l2 * data.ratings.std()] * 4])
        model = CMF(
            k=FACTORS, lambda_=penalties, niter=sweeps, finalize_chol=False, verbose=False,
            precompute_for_predictions=False,
        )  # fmt: skip
        return model.fit(scipy.sparse.coo_matrix((data.ratings, data.pairs.T), data.shape))

    def cmfrec_error(model, data):
        # It leaves an item without ratings a bias of 1, which would count against it unfairly.
        model.item_bias_[~model.B_.any(axis=1)] = 0
        users, items = data.held_pairs.T
        biases = model.glob_mean_ + model.user_bias_[users] + model.item_bias_[items]
        return rmse(biases + np.vecdot(model.A_[users], model.B_[items]), data)

    contenders = {
        OURS: Contender(ours, our_error),
        "cmfrec": Contender(cmfrec, cmfrec_error, "cmfrec"),
    }
    return Case(name, make_data, "RMSE", contenders)


def our_lists(model):
    users = range(min(SCORED_USERS, len(model.interest_users)))
    return [model.catalogue.top(model.taste_at(user), 10)[0] for user in users]


def implicit_lists(fitted):
    model, seen = fitted
    users = range(min(SCORED_USERS, seen.shape[0]))
    return [model.recommend(user, seen[user], N=10)[0] for user in users]


def precision(lists, data):
    held = set(map(tuple, data.held_pairs[data.held_pairs[:, 0] < len(lists)].tolist()))
    return np.mean([(user, item) in held for user, row in enumerate(lists) for item in row])


def events_case(name, make_data, peer_l2, sweeps):
    ours = Contender(
        lambda data: fit(data, None, max_iterations=sweeps),
        lambda model, data: precision(our_lists(model), data),
    )
    peer = Contender(
        lambda data: fit_implicit(data, peer_l2, sweeps),
        lambda fitted, data: precision(implicit_lists(fitted), data),
        "implicit.als",
    )
    return Case(name, make_data, "precision@10", {OURS: ours, "implicit": peer})


def described_items(count=1_000_000, user_count=10_000, item_count=5_000, width=20):
    random = np.random.default_rng(0)
    features = random.standard_normal((item_count, width))
    preferences = random.normal(0.1, 0.2, (user_count, width))
    users, items = random.integers(user_count, size=count), random.integers(item_count, size=count)
    data = split(users, items, random.normal(np.vecdot(preferences[users], features[items]), 0.5))
    data.features = features
    return data


def our_preferences(data):
    ids = Column(name="item", type="number"), np.arange(len(data.features), dtype=np.float64)
    vectors = Column(name="x", type="vector", width=data.features.shape[1]), data.features
    side_tables = {"item_features": table_of([ids, vectors])}
    rows = replace(prepared(data, data.ratings), side_tables=side_tables)
    return ContentBased.fit(rows, ContentBasedParams(item_features="items", l2=0.3), Run())


def ridge_for_each_user(data):
    from sklearn import config_context
    from sklearn.linear_model import ridge_regression

    users, items = data.pairs.T
    groups = np.split(np.argsort(users), np.cumsum(np.bincount(users))[:-1])
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return np.array(
            [
                ridge_regression(
                    data.features[items[rows]], data.ratings[rows], 5.0, check_input=False
                )
                for rows in groups
            ]
        )


def ridge_error(preferences, data):
    users, items = data.held_pairs.T
    return rmse(np.vecdot(preferences[users], data.features[items]), data)


def large():
    return made_up(5_600_000, 40_000, 20_000)


CASES = [
    rating_case("ALS, MovieLens", movielens, l2=13, sweeps=6),
    rating_case("ALS, 4M ratings", large, l2=8, sweeps=6),
    events_case("implicit ALS, MovieLens", movielens, peer_l2=20, sweeps=6),
    events_case("implicit ALS, 4M events", large, peer_l2=30, sweeps=4),
    Case(
        "content-based, 800,000 ratings",
        described_items,
        "RMSE",
        {
            OURS: Contender(our_preferences, our_error),
            "scikit-learn": Contender(ridge_for_each_user, ridge_error, "sklearn.linear_model"),
        },
    ),
]
