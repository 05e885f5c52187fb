"""Ratings and events for timing recommenders, and implicit's fit to them."""

from types import SimpleNamespace

import numpy as np
import scipy

from benchmarks.harness import SHARED_DATA, scaled

FACTORS = 40


def split(users, items, ratings):
    """The standard split: every fifth row is held out."""
    held = np.arange(len(users)) % 5 == 4
    shape = (users.max() + 1, items.max() + 1)
    pairs = np.column_stack([users, items])
    return SimpleNamespace(
        shape=shape,
        pairs=pairs[~held],
        X=pairs[~held].astype(np.float64),
        ratings=ratings[~held],
        held_pairs=pairs[held],
        held_ratings=ratings[held],
    )


def movielens():
    path = SHARED_DATA / "ratings" / "ml-latest-small-ratings.csv.gz"
    users, items, ratings, _ = np.loadtxt(path, delimiter=",", skiprows=1).T
    return split(*(np.unique(ids, return_inverse=True)[1] for ids in (users, items)), ratings)


def made_up(count, user_count, item_count, groups=50, rank=10):
    """Users mostly pick from their own group's items, and a few items are far the most popular."""
    random, count = np.random.default_rng(0), scaled(count)
    users = random.integers(user_count, size=count)
    group = np.where(random.random(count) < 0.6, users, random.integers(groups, size=count))
    places = (random.random(count) ** 2 * (item_count // groups)).astype(np.int64)
    pairs = np.sort(users * item_count + places * groups + group % groups)
    pairs = random.permutation(pairs[np.diff(pairs, prepend=-1) > 0])
    users, items = np.divmod(pairs, item_count)
    ratings = 3.5 + 0.5 * random.standard_normal(len(pairs))
    for _ in range(rank):
        ratings += (
            random.normal(0, 0.5, user_count)[users] * random.normal(0, 0.5, item_count)[items]
        )
    ratings += random.normal(0, 0.3, user_count)[users] + random.normal(0, 0.3, item_count)[items]
    return split(users, items, ratings)


def events_matrix(data):
    ones = np.ones(len(data.pairs), np.float32)
    return scipy.sparse.csr_matrix((ones, data.pairs.T.astype(np.int32)), data.shape)


def fit_implicit(data, l2, sweeps):
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(FACTORS, l2, alpha=3, iterations=sweeps, random_state=0)
        seen = events_matrix(data)
        model.fit(seen, show_progress=False)
    return model, seen
