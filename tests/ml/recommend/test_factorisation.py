from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.ml.algorithms.collaborative_filtering import (
    CollaborativeFiltering,
    CollaborativeFilteringParams,
)
from app.ml.recommend.factorisation import BACKGROUND, InterestFactorisation, RatingFactorisation
from app.ml.recommend.ratings import Ratings
from app.ml.run import Run
from tests.support.executors import forgetful
from tests.support.ratings import as_data, clicks, taste_groups
from tests.support.saving import dump

L2, BIAS_L2, FACTORS = 1.5, 0.7, 3


def fit(data, run=None, **settings):
    return CollaborativeFiltering.fit(data, CollaborativeFilteringParams(**settings), run or Run())


def rating_cost(table, weights, users, items):
    p, q = users[table.user], items[table.item]
    errors = table.rating - (p[:, :-1] * q[:, :-1]).sum(axis=1) - p[:, -1] - q[:, -1]
    both = np.vstack([users, items]) ** 2
    return (weights @ errors**2 + L2 * both[:, :-1].sum() + BIAS_L2 * both[:, -1].sum()) / 2


def interest_cost(table, weights, users, items):
    scores = users @ items.T
    errors = table.rating - scores[table.user, table.item]
    penalty = L2 * (np.vstack([users, items]) ** 2).sum()
    return (weights @ errors**2 + BACKGROUND * (scores**2).sum() + penalty) / 2


@pytest.fixture(params=["rating", "interest"])
def weighted_problem(request):
    """A problem, and its cost written out in full."""
    table = taste_groups(users=12, items=9, density=0.6)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(table))
    data = as_data(table, weights)
    ratings = Ratings.of(data, Run())
    if request.param == "rating":
        problem, cost = RatingFactorisation(ratings, data, FACTORS, BIAS_L2), rating_cost
    else:
        problem, cost = InterestFactorisation(ratings, data, FACTORS), interest_cost
    return problem, lambda users, items: cost(table, weights, users, items)


def test_gradient_matches_finite_differences_of_the_stated_cost(weighted_problem):
    problem, cost = weighted_problem
    point, direction = np.random.default_rng(0).normal(size=(2, 12 + 9, problem.width))
    value, *gradients = problem.gradients(*np.split(point, [12]), L2)
    above, below = (cost(*np.split(point + step * direction, [12])) for step in (1e-6, -1e-6))
    assert value == pytest.approx(cost(*np.split(point, [12])))
    assert np.vdot(np.vstack(gradients), direction) == pytest.approx((above - below) / 2e-6)


def test_every_sweep_lowers_the_stated_cost_and_reports_it(weighted_problem):
    problem, cost = weighted_problem
    factors, previous = problem.start(np.random.default_rng(0)), np.inf
    for _ in range(5):
        factors, reported = problem.sweep(factors, L2)
        items = factors.space.vectors.copy()
        items[:, FACTORS:] = factors.space.offsets[:, None]
        assert reported == pytest.approx(cost(factors.users, items), rel=1e-4)
        assert reported < previous
        previous = reported


@pytest.mark.parametrize("table", [taste_groups(), clicks()], ids=["ratings", "events"])
@pytest.mark.parametrize("solver", ["gradient_descent", "conjugate_gradient", "lbfgs"])
def test_solvers_reach_the_optimum_of_als(table, solver):
    data, runs = as_data(table), (Run(), Run())
    settings = {"factors": 3, "l2": 3, "tolerance": 1e-8, "max_iterations": 1000}
    als, other = fit(data, runs[0], **settings), fit(data, runs[1], solver=solver, **settings)
    assert runs[1].history["cost"][-1] == pytest.approx(runs[0].history["cost"][-1], rel=1e-4)
    X = data.collect().X
    np.testing.assert_allclose(other.predict(X).values, als.predict(X).values, atol=0.02)


def test_folding_in_a_known_user_gives_their_fitted_vector():
    model = fit(as_data(taste_groups()), factors=4, l2=2, tolerance=1e-7)
    stored = model.taste_at(5)
    folded = model.catalogue.fold_in(stored.items, stored.values)
    np.testing.assert_allclose(folded.rating, stored.rating, atol=2e-3)
    np.testing.assert_allclose(folded.interest, stored.interest, atol=0.03)


@pytest.mark.parametrize("solver", ["als", "lbfgs"])
def test_an_executor_that_keeps_nothing_gives_the_same_model(solver):
    data = as_data(taste_groups(users=300, items=100))
    settings = {"solver": solver, "factors": 4, "max_iterations": 5}
    assert len(data.shards) > 1
    local, remote = fit(data, **settings), fit(replace(data, executor=forgetful), **settings)
    np.testing.assert_array_equal(local.rating_users, remote.rating_users)
    np.testing.assert_array_equal(local.interest_users, remote.interest_users)


def test_the_default_penalty_follows_the_noise():
    clean = taste_groups(users=200)
    noise = np.random.default_rng(0).normal(0, 3, len(clean))
    noisy = clean.assign(rating=clean.rating + noise)
    assert fit(as_data(noisy)).l2 > 2.5 * fit(as_data(clean)).l2


@pytest.mark.parametrize("unit", [1e-300, 20, 1e300])
def test_the_scale_of_ratings_changes_nothing(unit):
    table = taste_groups()
    data, scaled = as_data(table), as_data(table.assign(rating=table.rating * unit))
    X = data.collect().X
    expected = fit(data).predict(X).values
    np.testing.assert_allclose(fit(scaled).predict(X).values / unit, expected, atol=1e-3)


def test_size_follows_the_ratings_and_never_users_by_items():
    count = 100_000
    pairs = {"user": np.arange(count), "item": np.arange(count)[::-1]}
    data = as_data(pd.DataFrame(pairs | {"rating": np.arange(count) % 5.0}))
    model = fit(data, factors=4, l2=1, max_iterations=2)
    assert len(model.catalogue.similar(0, 10)[0]) == 10
    assert len(dump(model)) < 200 * count


rows = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(1, 5)), min_size=1)


def pairs_of(ratings):
    pairs = zip(ratings.users, ratings.items, strict=True)
    return dict(zip(pairs, ratings.values, strict=True))


@given(rows, st.booleans(), st.sampled_from([1, 3, 1000]))
def test_the_last_rating_counts_and_events_add_up(rows, events, piece):
    table = pd.DataFrame(rows, columns=["user", "item", "rating"])
    by_pair = table.groupby(["user", "item"]).rating
    with patch("app.ml.spill._PIECE_ENTRIES", piece), patch("app.ml.data.MOST_SHARD_CELLS", 8):
        ratings = Ratings.of(as_data(table[["user", "item"]] if events else table), Run())
        by_item, (rest, held) = (
            ratings.transposed(),
            ratings.split(np.arange(0, len(ratings.items), 2)),
        )
    found = pairs_of(ratings)
    assert found == (by_pair.size() if events else by_pair.last()).to_dict()
    assert pairs_of(by_item) == {pair[::-1]: value for pair, value in found.items()}
    listed = list(found.items())
    assert (pairs_of(held), pairs_of(rest)) == (dict(listed[::2]), dict(listed[1::2]))
    for each in (ratings, by_item, rest, held):
        np.testing.assert_array_equal(each.item_counts, each.per_item(np.ones(len(each.items))))


@given(rows, st.sampled_from([None, 0, 1e9]))
def test_any_small_table_predicts_within_its_range(rows, l2):
    table = pd.DataFrame(rows, columns=["user", "item", "rating"])
    model = fit(as_data(table), l2=l2, bias_l2=l2 or 0, factors=4)
    X = np.vstack([table[["user", "item"]], [[np.nan, 0], [0, np.nan], [np.nan, np.nan]]])
    predicted = model.predict(X).values
    assert table.rating.min() <= predicted.min() <= predicted.max() <= table.rating.max()
