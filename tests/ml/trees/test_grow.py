import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeRegressor

from app.ml.algorithms.decision_tree import DecisionTree, DecisionTreeParams
from app.ml.data import Data
from app.ml.legend import Features, Kind, Target
from app.ml.run import Run

ANY_NUMBER = st.floats(allow_nan=False, allow_infinity=False)


def fit(X, y, weights=None, features=None, **settings):
    data = Data.from_arrays(X, y, Target("regression"), features, weights)
    return DecisionTree.fit(data, DecisionTreeParams(**settings), Run())


@given(st.lists(ANY_NUMBER, min_size=2, max_size=30, unique=True), st.booleans())
def test_a_full_tree_tells_any_distinct_values_apart(values, with_missing):
    with np.errstate(over="ignore"):
        neighbours = np.nextafter(values, 0)
    X = np.append(np.union1d(values, neighbours), [np.nan] * with_missing)[:, None]
    y = np.random.default_rng(0).permutation(len(X)).astype(float)
    assert fit(X, y, pruning=0).predict(X).values == pytest.approx(y)


@given(st.integers(0, 1000), st.integers(2, 7))
def test_the_subset_of_levels_is_the_best_of_all(seed, count):
    random = np.random.default_rng(seed)
    codes, y = random.integers(count + 1, size=50), random.normal(size=50)
    X = np.where(codes == count, np.nan, codes)[:, None]
    plain = vars(Features.plain(1))
    features = Features(**plain | {"kinds": np.array([Kind.CODE]), "levels": {0: [*range(count)]}})
    error = np.square(fit(X, y, features=features, max_depth=1).predict(X).values - y).sum()
    sides = [(subset >> codes) & 1 == 1 for subset in range(2**count)]
    errors = [sum(part.var() * len(part) for part in (y[s], y[~s]) if len(part)) for s in sides]
    assert error == pytest.approx(min(errors))


@given(st.integers(0, 1000))
def test_a_weight_counts_as_repeated_rows(seed):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(60, 1)), random.normal(size=60)
    weights = random.integers(4, size=60)
    weighted = fit(X, y, weights.astype(float), max_depth=3)
    repeated = fit(X.repeat(weights, axis=0), y.repeat(weights), max_depth=3)
    assert weighted.predict(X).values == pytest.approx(repeated.predict(X).values)


@pytest.mark.parametrize("limit", [{"max_depth": 7}, {"max_leaves": 150}])
def test_subtracted_histograms_give_scikit_learns_tree_on_a_large_table(limit):
    random = np.random.default_rng(0)
    X = random.integers(-20, 20, size=(45_000, 25)).astype(float)
    y = np.sin(X[:, :8] / 6).sum(axis=1) + random.normal(size=len(X))
    peer = DecisionTreeRegressor(
        max_depth=limit.get("max_depth"), max_leaf_nodes=limit.get("max_leaves")
    ).fit(X, y)
    np.testing.assert_allclose(fit(X, y, **limit).predict(X).values, peer.predict(X), 0, 1e-9)


def test_sparse_rows_give_the_same_tree_as_dense_ones():
    random = np.random.default_rng(0)
    X = random.normal(size=(500, 20)) * (random.random((500, 20)) < 0.2)
    y, sparse = X.sum(axis=1), scipy.sparse.csr_array(X)
    np.testing.assert_array_equal(
        fit(sparse, y).predict(sparse).values, fit(X, y).predict(X).values
    )


def test_few_bins_still_find_a_thin_tail():
    X = np.random.default_rng(0).lognormal(size=(150_000, 1))
    y = (X[:, 0] > 30).astype(float)
    assert y.mean() < 1 / 2000
    assert fit(X, y, max_depth=1, max_bins=255).predict(X).values[y == 1].mean() > 0.7
